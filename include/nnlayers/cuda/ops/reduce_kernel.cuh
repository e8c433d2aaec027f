#pragma once

#include <cub/block/block_reduce.cuh>

#include <nnlayers/cuda/ops/walk.cuh>

// A reduction of a whole matrix. Blocks leave partial results that one last block combines, so the order is
// fixed and no atomics are needed.

namespace nnlayers::detail::ops {

inline constexpr int reduce_threads = 512;

// Right in thread 0. All threads call it.
template <class Reduction, class Partial>
__device__ __forceinline__ Partial combine_block(const Reduction& reduction, Partial own) {
  using Reduce = cub::BlockReduce<Partial, reduce_threads>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Reduce(own,
                                [&](Partial a, Partial b) -> Partial { return reduction.combine(a, b); });
}

// Block b writes partials[b]; with no `partials`, the only block finishes the result.
template <class Walk, class Reduction, class Partial, class Out, class T, int Count>
__global__ __launch_bounds__(reduce_threads) void reduce_kernel(Reduction reduction,
                                                                StridedInputs<T, Count> x, Walk walk,
                                                                Partial* partials, Out* result) {
  await_earlier_kernels();
  Partial own = reduction.identity;
#pragma unroll 1
  for (Index turn = grid_thread(); turn < walk.turns(); turn += grid_threads()) {
    walk.template take<Real<T>>(turn, x, [&](const auto& runs, bool counts) {
      const Partial more = runs.fold(own, reduction.map, reduction.combine, x.positions);
      if (counts) own = more;
    });
  }
  const Partial total = combine_block(reduction, own);
  if (threadIdx.x != 0) return;
  if (partials != nullptr) {
    partials[blockIdx.x] = total;
  } else {
    *result = to_element<Out>(reduction.finish(total));
  }
}

// One block.
template <class Reduction, class Partial, class Out>
__global__ __launch_bounds__(reduce_threads) void finish_reduce_kernel(Reduction reduction,
                                                                       const Partial* partials,
                                                                       unsigned count, Out* result) {
  await_earlier_kernels();
  Partial own = reduction.identity;
  for (unsigned i = threadIdx.x; i < count; i += reduce_threads) own = reduction.combine(own, partials[i]);
  const Partial total = combine_block(reduction, own);
  if (threadIdx.x == 0) *result = to_element<Out>(reduction.finish(total));
}

template <class Reduction, class Out, class T, int Count>
void run_reduce(const Cuda& device, const Reduction& reduction, Out* result,
                const StridedInputs<T, Count>& x) {
  using Partial = decltype(Reduction::identity);
  constexpr int full = full_length<T>;
  // Up to this many elements, a second launch costs more than more blocks save.
  constexpr Index most_for_one_block = 16 * reduce_threads;
  // Whole waves, whether a multiprocessor holds two, three or four blocks.
  const Index most_blocks = 12 * device.context().card().multiprocessors;
  const Index size = x.positions.size();
  const bool alone = size > 0 && size <= most_for_one_block;
  // The full runs and the elements left over each have blocks of their own.
  const Allocation scratch = device.pool().scratch(alone ? 0 : 2 * sizeof(Partial) * most_blocks);
  Partial* const partials = scratch.as<Partial>();
  unsigned count = 0;
  constexpr int singles = Count <= 2 ? std::min(2 * full, 8) : 2;
  split_into_walks<full, singles>(x, true, [&]<class Walk>(const Walk& walk) {
    const auto blocks =
        static_cast<unsigned>(alone ? 1 : std::min(ceil_div(walk.turns(), reduce_threads), most_blocks));
    launch(device, reduce_kernel<Walk, Reduction, Partial, Out, T, Count>, {blocks, reduce_threads},
           reduction, x, walk, partials + count, result);
    count += blocks;
  });
  if (!alone)
    launch(device, finish_reduce_kernel<Reduction, Partial, Out>, {1, reduce_threads}, reduction, partials,
           count, result);
}

}  // namespace nnlayers::detail::ops
