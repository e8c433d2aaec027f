#pragma once

#include <nnlayers/cuda/ops/matmul.hpp>
#include <nnlayers/cuda/ops/reduce_kernel.cuh>
#include <nnlayers/cuda/ops/reduce_rows_kernel.cuh>
#include <nnlayers/cuda/ops/row_kernel.cuh>

namespace nnlayers::detail::ops {

// Requires: y is apart from the inputs, or is one of them exactly.
template <class Walk, class F, class Out, class T, int Count>
__global__ void transform_kernel(F f, Strided<Out> y, StridedInputs<T, Count> x, Walk walk) {
  await_earlier_kernels();
  if (grid_thread() >= walk.turns()) return;
  walk.template take<WiderReal<Out, T>>(grid_thread(), x, [&](const auto& runs, bool counts) {
    if (!counts) return;
    ElementRun<Out, Walk::length>::store(runs.spot.in(y),
                                         [&](int i) { return runs.apply(f, x.positions, i); });
  });
}

template <class F>
__global__ void for_each_kernel(F f, Index count) {
  await_earlier_kernels();
  for (Index i = grid_thread(); i < count; i += grid_threads()) f(i);
}

// The members of Kernels<Cuda> that operations are made of.
struct OperationKernels {
  template <class F, class Out, class T, int Count>
  static void transform(const Cuda& device, const F& f, Strided<Out> y, const StridedInputs<T, Count>& x) {
    constexpr int full = full_length<Out, T>;
    // As many single elements as a full run has, unless the inputs would then overfill the registers.
    constexpr int singles = Count - row_inputs_of<F> <= 3 ? full : 2;
    split_into_walks<full, singles, row_inputs_of<F>>(
        x, allows_runs<full>(y), [&]<class Walk>(const Walk& walk) {
          // A thread for each turn, rather than a few that loop: the card then ends them all together.
          // Small blocks spread a small job over more multiprocessors.
          const int block_threads =
              walk.turns() <= few_threads * device.context().card().multiprocessors ? few_threads : threads;
          const Index blocks = ceil_div(walk.turns(), block_threads);
          launch(device, transform_kernel<Walk, F, Out, T, Count>,
                 {static_cast<unsigned>(blocks), block_threads}, f, y, x, walk);
        });
  }

  template <class F, class T>
  static void transform_rows(const Cuda& device, const F& formula, Strided<T> y,
                             const StridedInputs<T, F::inputs>& x) {
    run_rows(device, formula, y, x);
  }

  template <class Reduction, class Out, class T, int Count>
  static void reduce(const Cuda& device, const Reduction& reduction, Out* result,
                     const StridedInputs<T, Count>& x) {
    run_reduce(device, reduction, result, x);
  }

  template <class Reduction, class Out, class T, int Count>
  static void reduce_rows(const Cuda& device, const Reduction& reduction, Strided<Out> y,
                          const StridedInputs<T, Count>& x) {
    run_reduce_rows(device, reduction, y, x);
  }

  template <class T>
  static bool has_matmul(const Cuda& device, Strided<const T> a, Strided<const T> b) {
    return Matmul<T>::serves(device, a, b);
  }

  template <class T>
  static void matmul(const Cuda& device, Strided<const T> a, Strided<const T> b, Strided<T> y) {
    Matmul<T>::run(device, a, b, y);
  }

  template <class F>
  static void for_each(const Cuda& device, Index count, const F& f) {
    if (count > 0)
      launch(device, for_each_kernel<F>, {blocks_for(device, count, threads), threads}, f, count);
  }

 private:
  static constexpr int threads = 256;
  static constexpr int few_threads = 64;
};

}  // namespace nnlayers::detail::ops
