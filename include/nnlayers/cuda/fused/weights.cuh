#pragma once

#include <nnlayers/cuda/fused/layers.cuh>
#include <nnlayers/cuda/tiles/runs.cuh>

namespace nnlayers::detail {

// Four neighbouring positions of a weight's row, with zeros for padding.
template <class L, bool Whole>
__device__ __forceinline__ Run<float, 4> load_terms(Matrix<const float> weight, int row, int position) {
  if constexpr (L::In::span == L::inputs) {
    return load_run_at<Whole>(weight, L::Out::at(row), position);
  } else {
    Run<float, 4> run;
    NNL_UNROLL
    for (int i = 0; i < 4; ++i)
      run.at[i] = load_run_at<false, 1>(weight, L::Out::at(row), L::In::at(position + i)).at[0];
    return run;
  }
}

template <class Net, int I, int Threads, bool Aligned>
__device__ __forceinline__ void load_weight(const float* parameters) {
  using T = typename Net::T;
  using L = typename Net::template Layer<I>;
  using Tile = SharedTile<T, L::in>;
  constexpr bool whole_runs = Aligned && L::weight_at % 4 == 0 && L::inputs % 4 == 0;
  constexpr int warps = Threads / warp_size;
  constexpr int across = L::in / 16;
  constexpr int pieces = L::out / 8 * across;  // of 8 rows by 16 columns
  constexpr int turns = ceil_div(pieces, warps);
  const Matrix<const float> weight{parameters + L::weight_at, L::outputs, L::inputs};
  unsigned char* tile = dynamic_shared<unsigned char>() + L::shape.weight_at;
  // No branches, so that many loads are in flight at once: a warp with no piece left loads zeros.
#pragma unroll(turns < 8 ? turns : 8)
  for (int turn = 0; turn < turns; ++turn) {
    const int piece = turn * warps + static_cast<int>(threadIdx.x / warp_size);
    const int row = piece / across * 8 + quad();
    const int first = piece % across * 16;
    const Run<float, 4> run = load_terms<L, whole_runs>(weight, row, first + 4 * quad_lane());
    NNL_UNROLL
    for (int pair = 0; pair < 2; ++pair) {
      const int position = first + (L::is_permuted ? 8 * pair + 2 * quad_lane() : 4 * quad_lane() + 2 * pair);
      const auto parts = Parts<T>::of(run.at[2 * pair], run.at[2 * pair + 1]);
      Pair* to = reinterpret_cast<Pair*>(tile + Tile::offset_of(row, position));
      NNL_UNROLL
      for (int p = 0; p < part_count<T>; ++p) {
        if (pieces % warps == 0 || piece < pieces) to[p * Tile::part_bytes / 4] = parts.at[p];
      }
    }
  }
}

template <class L, int Threads>
__device__ __forceinline__ void load_bias(const float* parameters) {
  NNL_UNROLL
  for (int turn = 0; turn < ceil_div(L::sums, Threads); ++turn) {
    const int column = turn * Threads + static_cast<int>(threadIdx.x);
    const int output = L::Out::at(column);
    const float bias = L::has_bias && output < L::outputs ? parameters[L::bias_at + output] : 0;
    if (column < L::sums) L::bias()[column] = bias;
  }
}

// Rounds the first layers' weights into shared memory, padded with zeros. The whole block calls it.
template <class Net, int Layers, int Threads>
__device__ __forceinline__ void load_weights(const float* parameters) {
  specialise(reinterpret_cast<std::uintptr_t>(parameters) % 16 == 0, [&](auto aligned) {
    unrolled<Layers>([&](auto i) {
      constexpr int l = decltype(i)::value;
      if constexpr (l > 0 || !Net::streams)
        load_weight<Net, l, Threads, decltype(aligned)::value>(parameters);
      load_bias<typename Net::template Layer<l>, Threads>(parameters);
    });
  });
  wgmma::publish_shared();
  __syncthreads();
}

}  // namespace nnlayers::detail
