#include "support/reference.hpp"

namespace network_test {
namespace {

using Model = nn::Sequential<nn::Linear<3, 4>, nn::Tanh, nn::Mlp<nn::Relu, 4, 5, 2>>;
static_assert(Model::inputs == 3 && Model::outputs == 2 && Model::parameter_count == 16 + 25 + 12);
static_assert(
    std::is_same_v<nn::Mlp<nn::Relu, 1, 2, 3>, nn::Sequential<nn::Linear<1, 2>, nn::Relu, nn::Linear<2, 3>>>);
static_assert(!std::is_copy_constructible_v<nn::Network<Model, nn::Cpu>>);

template <int Width, class Device>
auto random_batch(const Device& device, Index rows, unsigned seed = 1) {
  return nn::upload<Width, float>(device, uniform_values(rows * Width, seed));
}

}  // namespace

DEVICE_TEST("a seed fixes the initial parameters, which fill PyTorch's range") {
  using Wide = nn::Sequential<nn::Linear<100, 50>>;
  const std::size_t seed = 1;
  const Values parameters = values_of(nn::build<Wide>(device, {.seed = seed}).parameters());
  CHECK(parameters == values_of(nn::build<Wide>(device, {.seed = 1}).parameters()));
  CHECK(parameters != values_of(nn::build<Wide>(device, {.seed = 2}).parameters()));
  const auto [lowest, highest] = std::minmax_element(parameters.begin(), parameters.end());
  CHECK((*lowest >= -0.1 && *lowest < -0.099 && *highest > 0.099 && *highest <= 0.1));
}

DEVICE_TEST("weight and bias name their part of the flat parameters") {
  auto net = nn::build<Model>(device);
  const Values all = uniform_values(Model::parameter_count, 1);
  net.set_parameters(all);
  const auto part = [&](Index first, Index end) { return Values(all.begin() + first, all.begin() + end); };
  CHECK(values_of(nn::weight<0>(net)) == part(0, 12));
  CHECK(values_of(nn::bias<0>(net)) == part(12, 16));
  CHECK(values_of(nn::weight<2, 2>(net)) == part(41, 51));
  CHECK(values_of(nn::bias<2, 2>(net)) == part(51, 53));
  CHECK(mentions(error_of([&] { net.set_parameters(Values(52)); }), {"set_parameters", "52", "53"}));
  CHECK(values_of(net.parameters()) == all);
}

DEVICE_TEST("a clone is independent, and lerp moves one network towards another") {
  const auto source = nn::build<Model>(device, {.seed = 1});
  auto target = source.clone();
  const Values far = values_of(source.parameters());
  CHECK(values_of(target.parameters()) == far);

  target.set_parameters(Values(far.size()));
  nn::lerp(target, source, 0.5);
  CHECK(reference::plus(values_of(target.parameters()), values_of(target.parameters())) == far);
  nn::lerp(target, source, 1);
  const auto x = random_batch<3>(device, 9);
  CHECK(values_of(target(x)) == values_of(source(x)));
}

PLAN_TEST("several passes may be alive, and their gradients add up") {
  auto net = nn::build<Model>(device);
  const reference::Network want(net);
  const Values x = want.inputs_clear_of_corners(30, 3);
  const Values dy = uniform_values(30 * 2, 2);
  const auto device_x = nn::upload<3, float>(device, x);
  const auto device_dy = nn::upload<2, float>(device, dy);
  const auto first = net.forward(device_x.slice(0, 10));
  const auto second = net.forward(device_x.slice(10, 20));

  (void)net.input_gradient(first, device_dy.slice(0, 10));
  CHECK(values_of(net.gradients()) == Values(Model::parameter_count));
  net.accumulate_gradients(second, device_dy.slice(10, 20));
  net.backward(first, device_dy.slice(0, 10));
  CHECK(relative_error(values_of(net.gradients()), want.backward(x, dy).parameters) <= full_accuracy<float>);

  nn::Optimizer optimizer(net, nn::Sgd{.learning_rate = 1});
  const Values gradients = values_of(net.gradients());
  optimizer.step();
  CHECK(relative_error(reference::plus(values_of(net.parameters()), gradients), want.parameters) <=
        full_accuracy<float>);
}

DEVICE_TEST("a stale, foreign or mismatched pass is refused") {
  auto net = nn::build<Model>(device);
  auto other = net.clone();
  const auto dy = random_batch<2>(device, 5);
  const auto pass = net.forward(random_batch<3>(device, 5));
  CHECK(mentions(error_of([&] { other.backward(pass, dy); }), {"backward", "not one of this network's"}));
  CHECK(mentions(error_of([&] { net.backward(pass, dy.slice(0, 4)); }), {"backward", "5", "4"}));
  nn::Optimizer(net, nn::Adam{}).step();
  CHECK(mentions(error_of([&] { net.backward(pass, dy); }), {"backward", "changed"}));
  CHECK(values_of(net.gradients()) == Values(Model::parameter_count));
}

DEVICE_TEST("an optimizer skips and counts gradients that are not finite") {
  auto net = nn::build<Model>(device);
  nn::Optimizer optimizer(net, nn::Adam{});
  const Values before = values_of(net.parameters());
  net.backward(net.forward(random_batch<3>(device, 1)), nn::upload<2, float>(device, Values{1, infinity}));
  optimizer.step();
  net.zero_gradients();
  optimizer.step();  // Adam must not divide 0 by 0
  CHECK(values_of(net.parameters()) == before);
  CHECK((optimizer.steps() == 1 && optimizer.skipped_steps() == 1));
}

DEVICE_TEST("predict refuses unequal rows, and a moved-from network says so") {
  auto net = nn::build<Model>(device);
  const auto x = random_batch<3>(device, 5);
  CHECK(mentions(error_of([&] { net.predict(x, nn::zeros<2>(device, 4)); }), {"predict", "5", "4"}));
  const auto moved = std::move(net);
  CHECK(moved(x).rows() == 5);
  // NOLINTNEXTLINE(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  CHECK(mentions(error_of([&] { (void)net(x); }), {"moved from"}));
}

DEVICE_TEST("a network's trainer goes on with the weights that are assigned to it") {
  auto net = nn::build<Model>(device);
  auto other = nn::build<Model>(device, {.seed = 1});
  nn::freeze<0>(net);
  nn::freeze<0>(other);
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{});
  nn::Trainer others_trainer(other, nn::Mse{}, nn::Sgd{});
  const auto x = random_batch<3>(device, 5);
  const auto targets = random_batch<2>(device, 5);
  const auto step_both = [&] {
    trainer.step(x, targets);
    others_trainer.step(x, targets);
  };
  net = other.clone();
  step_both();
  CHECK(values_of(net.parameters()) == values_of(other.parameters()));

  const Values before = values_of(net.parameters());
  std::swap(net, other);
  others_trainer.step(x, targets);
  CHECK(values_of(net.parameters()) != before);
  CHECK(values_of(other.parameters()) == before);

  other = std::move(net);
  CHECK(mentions(error_of(step_both), {"step", "assigned over"}));
  const Values moved = values_of(other.parameters());
  others_trainer.step(x, targets);
  CHECK(values_of(other.parameters()) != moved);
}

DEVICE_TEST("an assigned clone thaws nothing, and a container's networks keep their own frozen layers") {
  const auto x = random_batch<3>(device, 5);
  const auto targets = random_batch<2>(device, 5);
  const auto is_frozen = [&](auto& net) {
    const Values before = values_of(nn::weight<0>(net));
    nn::Trainer(net, nn::Mse{}, nn::Sgd{}).step(x, targets);
    return values_of(nn::weight<0>(net)) == before;
  };
  const auto pretrained = nn::build<Model>(device, {.seed = 1});
  for (const bool has_evaluator : {false, true}) {
    std::vector<decltype(pretrained.clone())> nets;
    nets.push_back(pretrained.clone());
    nets.push_back(pretrained.clone());
    CHECK(!is_frozen(nets[1]));
    nn::freeze<0>(nets[0]);
    if (has_evaluator) (void)nets[0].evaluator();
    nets[0] = pretrained.clone();
    CHECK(is_frozen(nets[0]));
    auto kept = nn::build<Model>(device);
    kept = pretrained.clone();
    nets[0] = std::move(kept);
    CHECK(is_frozen(nets[0]));
    nets.erase(nets.begin());
    CHECK(!is_frozen(nets[0]));
  }

  // A pass does not count as a trainer.
  auto net = nn::build<Model>(device);
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{});
  auto best = pretrained.clone();
  const auto pass = best.forward(x);
  net = std::move(best);
  CHECK(error_of([&] { trainer.step(x, targets); }).empty());
}

DEVICE_TEST("a view of a temporary pass's output keeps it alive") {
  auto net = nn::build<nn::Linear<1, 1>>(device);
  const auto x = nn::upload<1, float>(device, Values{1, 2});
  const auto whole = net.forward(x).output().slice(0, 2);
  const auto later = nn::zeros<1>(device, 2);
  CHECK(values_of(whole) == values_of(net(x)));

  auto pass = net.forward(x);
  const auto taken = std::move(pass).output();
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): the mistake under test
  CHECK(mentions(error_of([&] { net.backward(pass, taken); }), {"not one of this network's"}));
}

DEVICE_TEST("a view of a temporary batch keeps it alive, and no longer") {
  const auto counted = [&] { return nn::upload<2, float>(device, Values{1, 2, 3, 4}); };
  const auto in_use = [&] { return device.pool().statistics().bytes_in_use; };
  const auto net = nn::build<nn::Linear<1, 1>>(device);
  const std::size_t before = in_use();
  {
    const auto corner = nn::columns<1, 1>(counted().slice(1, 1));
    const nn::View<const float, 2, Device> whole = counted();
    const auto turned = nn::transposed(counted());
    const auto repeated = nn::broadcast(nn::columns<0, 1>(counted()), 2, 2);
    const auto pass = net.forward(nn::columns<0, 1>(counted()));
    CHECK(in_use() >= before + 5 * 4 * sizeof(float));
    const auto later = nn::zeros<2>(device, 2);
    CHECK(values_of(corner) == Values{4});
    CHECK(values_of(whole) == Values{1, 2, 3, 4});
    CHECK(nn::download(nn::add(turned, repeated)) == std::vector<float>{2, 4, 5, 7});
  }
  CHECK(in_use() == before);
}

TEST_CASE("an evaluator follows its network through assignments") {
  const nn::Cpu device;
  const auto source = nn::build<Model>(device, {.seed = 1});
  const auto output_of = [](const auto& evaluate) {
    std::array<float, 2> out{};
    evaluate(std::array<float, 3>{0.5F, -1, 2}, out);
    return out;
  };
  auto net = nn::build<Model>(device);
  const auto evaluate = net.evaluator();
  net = source.clone();
  CHECK(output_of(evaluate) == output_of(source.evaluator()));

  auto holder = nn::build<Model>(device);
  holder = std::move(net);
  holder.set_parameters(Values(Model::parameter_count, 0.0));
  CHECK(output_of(evaluate) == std::array<float, 2>{});
}

DEVICE_TEST("batches made by another device object may be used") {
  const auto net = nn::build<Model>(device);
  CHECK(values_of(net(random_batch<3>(Device{}, 50000))) == values_of(net(random_batch<3>(device, 50000))));
}

TEST_CASE("the CPU's evaluator equals predict and sees later updates") {
  const nn::Cpu device;
  auto net = nn::build<Model>(device);
  const auto evaluate = net.evaluator();
  static_assert(std::is_trivially_copyable_v<decltype(evaluate)>);
  const std::array<float, 3> in = {0.5F, -1, 2};
  std::array<float, 2> out{};
  static_assert(noexcept(evaluate(in, out)));
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{.learning_rate = 0.1});
  for (int step = 0; step < 3; ++step) {
    evaluate(in, out);
    CHECK(relative_error({out[0], out[1]}, values_of(net(nn::upload<3>(device, in)))) <=
          full_accuracy<float>);
    trainer.step(random_batch<3>(device, 9), random_batch<2>(device, 9));
  }
}

}  // namespace network_test
