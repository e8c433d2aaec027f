// Times a network inside a user's kernel, a thread or a warp at a time, beside `predict` on the same rows.

#include <cstdio>

#include "timing.cuh"

namespace {

template <class Model, class Evaluator, class R>
__global__ void user_kernel(Evaluator evaluate, const R* x, R* y) {
  constexpr int length = 16 / sizeof(R);
  const Index row = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  R in[Model::inputs];
  for (int i = 0; i < Model::inputs; i += length) {
    const auto run = *reinterpret_cast<const nn::detail::Run<R, length>*>(x + row * Model::inputs + i);
    for (int k = 0; k < length; ++k) in[i + k] = run.at[k];
  }
  evaluate(in, y + row * Model::outputs);
}

template <class Model, class T>
void compare(const nn::Cuda& device, const char* name) {
  constexpr unsigned threads = 128;
  constexpr unsigned blocks = 8192;
  const auto net = nn::build<Model, T>(device);
  const auto x = nn::convert<nn::Real<T>>(random_batch<Model::inputs>(device, blocks * threads, 1));
  auto y = net(x);
  const std::vector<float> predicted = nn::download(nn::convert<float>(y));
  const auto time = [&](auto evaluator) {
    nn::fill(y, 0);
    const double microseconds = time_calls(device, [&](int) {
      user_kernel<Model><<<blocks, threads, 0, device.stream()>>>(evaluator, x.data(), y.data());
    });
    require_agreement(name, nn::download(nn::convert<float>(y)), predicted, nn::Half<T> ? 1e-2 : 1e-5);
    return microseconds;
  };
  const double alone = time(net.evaluator());
  const double together = time(net.warp_evaluator());
  std::printf("| %s | %.0f | %.0f | %.0f |\n", name, alone, together,
              time_calls(device, [&](int) { net.predict(x, y); }));
}

}  // namespace

int main() try {
  const nn::Cuda device;
  std::printf(
      "\nMicroseconds for 1,048,576 samples\n\n| Network | By thread | By warp | predict "
      "|\n|---|--:|--:|--:|\n");
  compare<nn::Mlp<nn::Silu, 8, 32, 32, 4>, nn::f16>(device, "8-32-32-4, f16");
  compare<nn::Mlp<nn::Relu, 32, 64, 64, 3>, nn::f16>(device, "32-64-64-3, f16");
  compare<nn::Mlp<nn::Relu, 32, 64, 64, 3>, nn::bf16>(device, "32-64-64-3, bf16");
  compare<nn::Mlp<nn::Relu, 32, 64, 64, 3>, nn::f32>(device, "32-64-64-3, f32");
  compare<nn::Mlp<nn::Relu, 32, 64, 64, 3>, nn::f64>(device, "32-64-64-3, f64");
} catch (const nn::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
