#include "support/parity.hpp"

namespace evaluator_test {
namespace {

// Only some lanes call the evaluator, and from two places.
template <class Model, class Evaluator, class R>
__global__ void diverging_kernel(Evaluator evaluate, const R* x, R* y) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  R out[Model::outputs];
  if (row % 3 == 0) {
    evaluate(x + row * Model::inputs, y + row * Model::outputs);
    return;
  }
  evaluate(x + row * Model::inputs, out);
  for (int i = 0; i < Model::outputs; ++i) y[row * Model::outputs + i] = out[i];
}

template <class Model, class Evaluator, class R>
__global__ void warp_kernel(Evaluator evaluate, const R* x, R* y) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  evaluate(x + row * Model::inputs, y + row * Model::outputs);
}

template <class Model, class T>
void check_evaluators() {
  using R = nn::Real<T>;
  const nn::Cuda device;
  auto net = nn::build<Model, T>(device);
  const auto alone = net.evaluator();
  const auto together = net.warp_evaluator();
  static_assert(std::is_trivially_copyable_v<decltype(alone)> &&
                std::is_trivially_copyable_v<decltype(together)>);
  net.set_parameters(uniform_values(Model::parameter_count, 3, -0.3F, 0.3F));  // which they must see

  const Values inputs = uniform_values(128 * Model::inputs, 1);
  const Values want = reference::Network(net)(inputs);
  const auto x = nn::upload<Model::inputs, R>(device, inputs);
  auto first = nn::zeros<Model::outputs, R>(device, 128);
  auto second = nn::zeros<Model::outputs, R>(device, 128);
  diverging_kernel<Model><<<2, 64, 0, device.stream()>>>(alone, x.data(), first.data());
  warp_kernel<Model><<<2, 64, 0, device.stream()>>>(together, x.data(), second.data());
  CHECK(relative_error(values_of(first), want) <= network_accuracy<T>);
  CHECK(relative_error(values_of(second), want) <= network_accuracy<T>);
}

}  // namespace

GPU_TEST("evaluators run in the user's kernel, alone or by the warp, and see later updates") {
  using Unusual = nn::Sequential<nn::Silu, nn::Mlp<Squareplus, 5, 19, 9>, nn::Exp,
                                 nn::Linear<9, 11, nn::no_bias>, nn::Sigmoid>;
  check_evaluators<nn::Mlp<nn::Relu, 16, 32, 3>, nn::f16>();
  check_evaluators<Unusual, nn::bf16>();
  check_evaluators<Unusual, float>();
  check_evaluators<nn::Mlp<nn::Tanh, 3, 5, 2>, double>();
}

}  // namespace evaluator_test
