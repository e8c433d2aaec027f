// Times Linear's three products beside cuBLAS, and the column sums beside CUB and cuBLAS, all in f32.

#include <cublas_v2.h>
#include <thrust/fill.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/device/device_segmented_reduce.cuh>

#include <cstdio>

#include "timing.cuh"

namespace {

struct Scaled {
  Index factor;
  __host__ __device__ Index operator()(Index i) const { return i * factor; }
};

struct ByColumn {
  const float* x;
  Index rows, columns;
  __device__ float operator()(Index i) const { return x[i % rows * columns + i / rows]; }
};

class Bench {
 public:
  Bench() {
    check(cublasCreate(&blas_));
    check(cublasSetStream(blas_, device_.stream()));
    check(cublasSetWorkspace(blas_, workspace_.data(), static_cast<std::size_t>(workspace_.size())));
    std::printf("%s; microseconds per call in a replayed graph\n\n", device_.name().c_str());
    std::printf(
        "| Kernel | Rows | Shape | Ours | cuBLAS | CUB | Speed-up |\n|---|--:|---|--:|--:|--:|--:|\n");
  }
  ~Bench() { cublasDestroy(blas_); }

  template <int In, int Out>
  void linear(int rows) {
    const auto xs = random_batch<In>(device_, Index{rotation} * rows, 1);
    const auto dys = random_batch<Out>(device_, Index{rotation} * rows, 2);
    const auto weight = random_batch<In>(device_, Out, 3);
    const auto bias = nn::zeros<Out>(device_, 1);  // ours adds it; cuBLAS is spared that
    const auto x = [&](int turn) { return xs.slice(Index{turn} * rows, rows); };
    const auto dy = [&](int turn) { return dys.slice(Index{turn} * rows, rows); };
    auto y = nn::zeros<Out>(device_, rows);
    auto dx = nn::zeros<In>(device_, rows);
    auto dweight = nn::zeros<In>(device_, Out);
    const auto report = [&](const char* kernel, auto& result, auto ours, auto blas) {
      const double our_time = time_replays(device_, ours);
      const double blas_time = time_peer(kernel, result, blas);
      std::printf("| %s | %d | %d to %d | %.2f | %.2f | | %.2f |\n", kernel, rows, In, Out, our_time,
                  blas_time, blas_time / our_time);
    };
    // cuBLAS is column-major, so it sees each matrix transposed.
    report(
        "forward", y, [&](int i) { nn::linear_forward(x(i), weight, bias, y); },
        [&](int i) { gemm(CUBLAS_OP_T, weight, CUBLAS_OP_N, x(i), y, In); });
    report(
        "backward", dx, [&](int i) { nn::linear_backward(dy(i), weight, dx); },
        [&](int i) { gemm(CUBLAS_OP_N, weight, CUBLAS_OP_N, dy(i), dx, Out); });
    report(
        "weight gradient", dweight, [&](int i) { nn::linear_weight_gradient(dy(0), x(i), dweight); },
        [&](int i) { gemm(CUBLAS_OP_N, x(i), CUBLAS_OP_T, dy(0), dweight, rows); });
  }

  template <int Width>
  void column_sums(int rows) {
    const auto xs = random_batch<Width>(device_, Index{rotation} * rows, 1);
    const auto x = [&](int turn) { return xs.slice(Index{turn} * rows, rows); };
    const auto ones = nn::upload<1>(device_, std::vector<float>(static_cast<std::size_t>(rows), 1));
    auto sums = nn::zeros<Width>(device_, 1);

    const double ours = time_replays(device_, [&](int i) { nn::column_sums(x(i), sums); });
    const double blas = time_peer("cuBLAS column sums", sums, [&](int i) {
      check(cublasSgemv(blas_, CUBLAS_OP_N, Width, rows, &one_, x(i).data(), Width, ones.data(), 1, &zero_,
                        sums.data(), 1));
    });
    const double cub = time_peer("CUB column sums", sums, [&](int i) {
      const thrust::counting_iterator<Index> count(0);
      const thrust::transform_iterator starts(count, Scaled{rows});
      auto bytes = static_cast<std::size_t>(workspace_.size());
      nn::detail::check(
          cub::DeviceSegmentedReduce::Sum(
              workspace_.data(), bytes, thrust::transform_iterator(count, ByColumn{x(i).data(), rows, Width}),
              sums.data(), Width, starts, starts + 1, device_.stream()),
          "CUB");
    });
    std::printf("| column sums | %d | %d | %.2f | %.2f | %.2f | %.2f |\n", rows, Width, ours, blas, cub,
                std::min(blas, cub) / ours);
  }

 private:
  static void check(cublasStatus_t status) {
    nn::detail::require(status == CUBLAS_STATUS_SUCCESS, "cuBLAS", cublasGetStatusString(status));
  }

  template <class A, class B, class C>
  void gemm(cublasOperation_t a_form, const A& a, cublasOperation_t b_form, const B& b, C& c, int depth) {
    check(cublasSgemm(blas_, a_form, b_form, C::width, static_cast<int>(c.rows()), depth, &one_, a.data(),
                      A::width, b.data(), B::width, &zero_, c.data(), C::width));
  }

  // `result` holds our answer, which the peer's must match. The bound is for the peers' long f32 sums.
  template <class Result, class Call>
  double time_peer(const char* what, Result& result, Call call) {
    const std::vector<float> ours = nn::download(result);
    nn::copy(result, nn::zeros<Result::width>(device_, result.rows()));
    const double time = time_replays(device_, call);
    require_agreement(what, ours, nn::download(result), 1e-4);
    return time;
  }

  const nn::Cuda device_;
  nn::Batch<std::byte, 1, nn::Cuda> workspace_{device_, 32 << 20};  // as cuBLAS recommends for Hopper
  cublasHandle_t blas_ = nullptr;
  const float one_ = 1;
  const float zero_ = 0;
};

}  // namespace

int main() try {
  Bench bench;
  bench.linear<500, 600>(400);
  bench.column_sums<1000>(1200);
  bench.column_sums<64>(1048576);
  // The kernels were not tuned on these, but for tile sizes that were added for 301 to 203 and 48 to 96.
  bench.linear<96, 48>(512);
  bench.linear<384, 384>(640);
  bench.linear<301, 203>(1500);
  bench.linear<640, 320>(6000);
  bench.linear<768, 1536>(12000);
  bench.linear<48, 96>(300000);
  bench.column_sums<300>(5000);
  bench.column_sums<7>(400000);
  bench.column_sums<2048>(30000);
} catch (const nn::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
