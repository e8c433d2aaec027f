#include "support/parity.hpp"

namespace parity_test {
namespace {

using Odd = nn::Mlp<nn::Tanh, 17, 45, 23, 6>;
// Activations first, doubled and last; a nested Sequential; a layer with no bias; a user's activation.
using Unusual = nn::Sequential<nn::Silu, nn::Mlp<Squareplus, 5, 12, 9>, nn::Gelu, nn::Sine,
                               nn::Linear<9, 4, nn::no_bias>, nn::Sigmoid>;

}  // namespace

PLAN_TEST("an MLP matches the reference at any row count") {
  check_parity<Odd>(device, {0, 1, 3, 17, 4099});
  check_parity<Odd, double>(device, {0, 1, 300});
}

PLAN_TEST("a wide MLP matches the reference") {
  check_parity<nn::Mlp<nn::Relu, 300, 260, 130, 10>>(device, {1, 128, 1100});
}

PLAN_TEST("degenerate and unusual models match the reference") {
  check_parity<nn::Sequential<nn::Linear<1, 8>>>(device, {1, 70});
  check_parity<nn::Sequential<nn::Linear<8, 1>>>(device, {1, 70});
  check_parity<Unusual>(device, {1, 70});
  check_parity<Unusual, double>(device, {70});
}

DEVICE_TEST("gradients match finite differences of the device's own loss") {
  auto net = nn::build<Unusual, double>(device, {.seed = 3});
  nn::Trainer trainer(net, nn::CrossEntropy{}, nn::Sgd{.learning_rate = 0});
  const auto x = nn::upload<5>(device, uniform_values(11 * 5, 1));
  const auto labels = nn::upload<1>(device, random_labels(11, 4, 2));
  trainer.step(x, labels);
  const Values gradients = values_of(net.gradients());
  const Values parameters = values_of(net.parameters());

  constexpr double h = 1e-5;  // the difference is then good to about h * h + 1e-16 / h
  Values differences;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto loss_at = [&](double shift) {
      Values moved = parameters;
      moved[i] += shift;
      net.set_parameters(moved);
      return trainer.evaluate(x, labels);
    };
    differences.push_back((loss_at(h) - loss_at(-h)) / (2 * h));
  }
  CHECK(absolute_error(gradients, differences) <= 1e-9);
}

PLAN_TEST("a NaN input reaches its own row's outputs and no other") {
  const auto net = nn::build<nn::Mlp<nn::Relu, 300, 260, 130, 10>>(device);
  Values x = uniform_values(40 * 300, 1);
  x[17 * 300 + 5] = not_a_number;
  const Values y = values_of(net(nn::upload<300, float>(device, x)));
  for (std::size_t i = 0; i < y.size(); ++i) CHECK(std::isnan(y[i]) == (i / 10 == 17));
}

#ifdef GPU_TEST
GPU_TEST("the GPU starts from the CPU's weights and trains to the same ones") {
  const auto train = [](const auto& device) {
    auto net = nn::build<Odd>(device, {.seed = 5});
    const Values start = values_of(net.parameters());
    nn::Trainer trainer(net, nn::CrossEntropy{}, nn::Sgd{.learning_rate = 0.1, .momentum = 0.5});
    trainer.fit(nn::upload<17, float>(device, uniform_values(1000 * 17, 1)),
                nn::upload<1>(device, random_labels(1000, 6, 2)), {.epochs = 2, .batch_size = 96, .seed = 4});
    return std::pair{start, values_of(net.parameters())};
  };
  const auto [cpu_start, cpu_end] = train(nn::Cpu{});
  const auto [gpu_start, gpu_end] = train(nn::Cuda{});
  CHECK(gpu_start == cpu_start);
  CHECK(relative_error(gpu_end, cpu_end) <= full_accuracy<float>);
}
#endif

}  // namespace parity_test
