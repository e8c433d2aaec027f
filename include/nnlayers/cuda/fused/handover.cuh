#pragma once

#include <nnlayers/cuda/tiles/half_operands.cuh>
#include <nnlayers/cuda/tiles/runs.cuh>

namespace nnlayers::detail {

// The global memory in which one sweep leaves each tile's gradient for the next. A tile has its scale, then
// in register order the gradients of any skips and its fragments: a thread reads what the same thread of some
// group wrote, and may then overwrite it.
struct Handover {
  using Blocks = Run<Pair, 4>;
  static constexpr int scale_size = block_bytes / sizeof(Blocks);

  Blocks* data;
  int tile_size;

  // For the gradient at layer L's sums.
  template <class T, class L>
  static constexpr int tile_size_for = scale_size + (L::at + part_count<T> * L::out / 16) * group_threads;

  __device__ float& scale(int tile) const { return *reinterpret_cast<float*>(of(tile)); }

  template <class L, class T, class Stack>
  __device__ __forceinline__ void store(int tile, const Fragment<T, L::out>& fragment, const Stack& stack,
                                        float its_scale) const {
    NNL_UNROLL
    for (int block = 0; block < L::at; ++block) {
      const float (&v)[4] = stack.values.at[block];
      own(tile, block) = {
          {__float_as_uint(v[0]), __float_as_uint(v[1]), __float_as_uint(v[2]), __float_as_uint(v[3])}};
    }
    fragment.each_step(fragment, [&](const Pair(&blocks)[4], int position) {
      own(tile, L::at + position) = {{blocks[0], blocks[1], blocks[2], blocks[3]}};
    });
    if (thread_in_group() == 0) scale(tile) = its_scale;
  }

  template <class T, class L, class Stack>
  __device__ __forceinline__ Fragment<T, L::out> load(int tile, Stack& stack) const {
    NNL_UNROLL
    for (int block = 0; block < L::at; ++block) {
      const Blocks loaded = own(tile, block);
      NNL_UNROLL
      for (int i = 0; i < 4; ++i) stack.values.at[block][i] = __uint_as_float(loaded.at[i]);
    }
    Fragment<T, L::out> fragment;
    fragment.each_step(fragment, [&](Pair(&blocks)[4], int position) {
      const Blocks loaded = own(tile, L::at + position);
      NNL_UNROLL
      for (int i = 0; i < 4; ++i) blocks[i] = loaded.at[i];
    });
    return fragment;
  }

  template <class T, class L>
  __device__ void prefetch(int tile) const {
    prefetch_bytes(of(tile), tile_size_for<T, L> * sizeof(Blocks));
  }

 private:
  __device__ Blocks* of(int tile) const { return data + tile * tile_size; }
  __device__ Blocks& own(int tile, int position) const {
    return of(tile)[scale_size + position * group_threads + thread_in_group()];
  }
};

}  // namespace nnlayers::detail
