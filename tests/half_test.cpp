#include "support/faults.hpp"

namespace half_test {
namespace {

using Field = nn::Mlp<nn::Relu, 32, 64, 64, 3>;

template <class T, class Device>
auto one_path(const Device& device, double first_weight, double second_weight) {
  auto net = nn::build<Field, T>(device);
  Values parameters(Field::parameter_count);
  constexpr std::size_t second_at = 33 * 64;
  constexpr std::size_t third_at = second_at + 65 * 64;
  parameters[0] = first_weight;
  parameters[second_at] = second_weight;
  parameters[second_at + 64 * 64] = parameters[third_at] = 1;
  net.set_parameters(parameters);
  return net;
}

}  // namespace

PLAN_TEST("an f16 network matches the reference") {
  check_parity<Field, nn::f16>(device, {0, 1, 65, 700});
  check_long_batch<Field, nn::f16>(device, 48 * 400);
}

PLAN_TEST("an f16 network has none of the common faults") {
  CommonFaults<Field, nn::f16, Device>(device).check_all();
}

PLAN_TEST("a user's own rule takes its steps") { check_plan_applies<Field, nn::f16>(device, Optimistic{}); }

#ifdef GPU_TEST
GPU_TEST("the fused plan's working memory does not grow with the rows") {
  const auto held_for = [](Index rows) {
    const nn::Cuda device = test_gpu();
    auto net = nn::build<Field, nn::f16>(device);
    nn::Trainer(net, nn::Mse{}, nn::Adam{}).reserve(rows);
    return device.pool().statistics().bytes_held;
  };
  if (nn::detail::capability_of<Field>(test_gpu()) >= 80) CHECK(held_for(100'000) == held_for(1'000'000'000));
}
#endif

PLAN_TEST("an f16 network too wide for registers matches the reference") {
  using Wide = nn::Mlp<nn::Silu, 70, 500, 3>;
  check_parity<Wide, nn::f16>(device, {1, 130});
  check_long_batch<Wide, nn::f16>(device, 48 * 150);
}

PLAN_TEST("a bf16 network that takes several sweeps matches the reference") {
  check_parity<nn::Mlp<nn::Gelu, 21, 120, 128, 5>, nn::bf16>(device, {1, 300});
}

PLAN_TEST("an f16 overflow shows in its own row, even behind Relu, and skips the step") {
  auto net = one_path<nn::f16>(device, 700, -1e-5);
  Values inputs(3 * 32);
  inputs[32] = 100;
  const auto x = nn::upload<32, float>(device, inputs);
  const Values y = values_of(net(x));
  CHECK((y[0] == 1 && !std::isfinite(y[3]) && y[6] == 1));

  const Values before = values_of(net.parameters());
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{});
  trainer.step(x, nn::zeros<3>(device, 3));
  CHECK(trainer.skipped_steps() == 1);
  CHECK(values_of(net.parameters()) == before);
}

PLAN_TEST("f16 gradients keep their digits, however small or large, in any order") {
  auto net = nn::build<Field, nn::f16>(device);
  const reference::Network want(net);
  constexpr Index rows = 200;
  const Values x = want.inputs_clear_of_corners(rows, 32);
  const auto device_x = nn::upload<32, float>(device, x);
  for (const double first_scale : {0x1p-60, 0x1p-30, 0x1p40}) {
    Values dy = uniform_values(rows * 3, 2, 0.5F, 1.5F);
    for (std::size_t i = 0; i < dy.size(); ++i) dy[i] *= i < dy.size() / 2 ? first_scale : 0x1p-35;
    net.zero_gradients();
    net.accumulate_gradients(net.forward(device_x), nn::upload<3, float>(device, dy));
    CHECK(relative_error(values_of(net.gradients()), want.backward(x, dy).parameters) <=
          network_accuracy<nn::f16>);
  }
}

PLAN_TEST("a clipped unit passes no gradient, though 16 bits round its ceiling down") {
  auto net = nn::build<nn::Mlp<nn::ClippedReluWith<std::ratio<9, 10>>, 1, 1, 1>, nn::bf16>(device);
  net.set_parameters(Values{1, 0, 1, 0});
  const auto pass = net.forward(nn::upload<1, float>(device, Values{-1, 0.5, 2}));
  CHECK(values_of(net.input_gradient(pass, nn::upload<1, float>(device, Values{1, 1, 1}))) ==
        Values{0, 1, 0});
}

PLAN_TEST("a hidden Silu in 16 bits is right for inputs of every size") {
  auto net = nn::build<nn::Mlp<nn::Silu, 1, 1, 1>, nn::bf16>(device);
  net.set_parameters(Values{1, 0, 1, 0});
  Values x;
  for (int exponent = -10; exponent < 100; ++exponent) {
    for (int digits = -255; digits < 256; digits += 6) x.push_back(std::ldexp(digits, exponent - 8));
  }
  const auto pass = net.forward(nn::upload<1, float>(device, x));
  const Values y = values_of(pass.output());
  const Values slopes =
      values_of(net.input_gradient(pass, nn::upload<1, float>(device, Values(x.size(), 1))));
  const auto is_close = [](double found, double wanted) {
    return std::abs(found - wanted) <= 0x1p-7 * std::max(std::abs(wanted), 0.125);
  };
  Index wrong = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double gate = 1 / (1 + std::exp(-x[i]));
    wrong += !is_close(y[i], x[i] * gate) || !is_close(slopes[i], gate + x[i] * gate * (1 - gate));
  }
  CHECK(wrong == 0);

  const Values ends = values_of(net(nn::upload<1, float>(device, Values{INFINITY, -INFINITY, NAN})));
  CHECK(ends[0] == INFINITY);
  CHECK(ends[1] == 0);
  CHECK(std::isnan(ends[2]));
}

PLAN_TEST("two runs of f16 training give the same bits") {
  const auto x = nn::upload<32, float>(device, uniform_values(1500 * 32, 1));
  const auto t = nn::upload<3, float>(device, uniform_values(1500 * 3, 2));
  const auto trained = [&] {
    auto net = nn::build<Field, nn::f16>(device);
    nn::Trainer(net, nn::Mse{}, nn::Sgd{.learning_rate = 0.1}).fit(x, t, {.batch_size = 600});
    return values_of(net.parameters());
  };
  CHECK(trained() == trained());
}

DEVICE_TEST("16-bit batches give what their f32 copies give") {
  auto net = nn::build<Field, nn::f16>(device);
  const auto x = nn::upload<32, nn::f16>(device, uniform_values(90 * 32, 1));
  const auto t = nn::upload<3, nn::f16>(device, uniform_values(90 * 3, 2));
  const auto wide_x = nn::convert<float>(x);
  const auto wide_t = nn::convert<float>(t);
  auto y = nn::zeros<3, nn::f16>(device, 90);
  net.predict(x, y);
  CHECK(values_of(y) == values_of(nn::convert<nn::f16>(net(wide_x))));
  CHECK(values_of(net.backward(net.forward(x), t)) == values_of(net.backward(net.forward(wide_x), wide_t)));

  const auto trained = [&](const auto& inputs, const auto& targets) {
    auto copy = net.clone();
    const nn::History history =
        nn::Trainer(copy, nn::Mse{}, nn::Sgd{})
            .fit(inputs, targets, {.batch_size = 40, .validation = {inputs, targets}});
    return std::pair{values_of(copy.parameters()), history[0].validation_loss};
  };
  CHECK(trained(x, t) == trained(wide_x, wide_t));
}

PLAN_TEST("a network whose first layer is too large for the chip predicts like the reference") {
  const auto net = nn::build<nn::Mlp<nn::Tanh, 601, 200, 7>, nn::f16>(device);
  const Values x = uniform_values(130 * 601, 1);
  CHECK(relative_error(values_of(net(nn::upload<601, float>(device, x))), reference::Network(net)(x)) <=
        network_accuracy<nn::f16>);

  // A card's warpgroups meet a second and a third tile, for which the weights pass through again.
  if constexpr (!std::is_same_v<Device, nn::Cpu>) {
    const Values once = values_of(net(nn::upload<601, float>(device, x)));
    Values many, wanted;
    for (int copy = 0; copy < 290; ++copy) {
      many.insert(many.end(), x.begin(), x.end());
      wanted.insert(wanted.end(), once.begin(), once.end());
    }
    CHECK(relative_error(values_of(net(nn::upload<601, float>(device, many))), wanted) <=
          network_accuracy<nn::f16>);
  }
}

}  // namespace half_test
