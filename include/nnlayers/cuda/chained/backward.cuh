#pragma once

#include <nnlayers/cuda/chained/launch.cuh>
#include <nnlayers/cuda/fused/heads.cuh>

namespace nnlayers::detail {

template <class Net>
struct ChainedBackward {
  Matrix<const float> last_delta;
  Scaling scaling;
  int tiles;
  WeightSteps weights[Net::count - 1];  // from the last layer's down to the second's
  Packed memos[Net::count];             // see PairActivation
  Packed deltas[Net::count];
};

// Stores the gradient at layer I's sums, and carries it down to the first layer's.
template <int I, class Net, class Deltas, class Stream>
__device__ __forceinline__ void carry_deltas(const ChainedBackward<Net>& job, int tile, const Deltas& deltas,
                                             Stream& stream) {
  deltas.store(job.deltas[I], tile);
  if constexpr (I > 0) {
    using T = typename Net::T;
    using Below = typename Net::template Layer<I - 1>;
    const auto weight = [](std::uint32_t address) { return SharedTile<T, Below::out>{address}.columns(); };
    Sums<float, Below::out> sums;
    stream.template step<Write::overwrite>(sums, deltas.at[0], weight);
    NNL_UNROLL
    for (int step = 1; step < deltas.count; ++step)
      stream.template step<Write::add>(sums, deltas.at[step], weight);
    const OwnPairs memos(job.memos[I - 1], tile);
    const auto below = Steps<T, Below::out>::of(sums, [&](float a, float b, int block, int half) {
      return without_padding(
          PairActivation<typename Below::Activation, T>::backward(a, b, {memos(block, half)}), block,
          Below::outputs);
    });
    carry_deltas<I - 1>(job, tile, below, stream);
  }
}

// The gradient at every layer's sums, packed, from that at the last one's in f32.
// Global:    packed weights and memos; `last_delta` with any stride and alignment.
// Shared:    a ring of steps of the weights.
// Registers: each of one or two warpgroups carries 64 rows back through the layers.
// Tail:      rows past the end get a gradient of zero.
// Sync:      see WeightStream.
template <class Net>
__global__ __launch_bounds__(Net::most_groups* group_threads, 1) void chained_backward_kernel(
    const __grid_constant__ ChainedBackward<Net> job) {
  using T = typename Net::T;
  ChainedStream<Net, Net::count - 1> stream(job.weights, job.tiles);
  __syncthreads();
  await_earlier_kernels();
  stream.start();
  const float scale = job.scaling.choose();
  for (int tile = stream.first_tile(); tile < job.tiles; tile += stream.tile_advance()) {
    const OwnRows rows(tile, job.last_delta.rows);
    auto given = LastLayer<Net>::load(job.last_delta, rows);
    given.each([&](float& delta, int, int element) { delta = rows.exists(element / 2) ? scale * delta : 0; });
    const Steps<T, Net::depth> deltas{
        Fragment<T, Net::depth>::of(given, [](float a, float b, int) { return Parts<T>::of(a, b); })};
    carry_deltas<Net::count - 1>(job, tile, deltas, stream);
  }
  stream.finish();
}

}  // namespace nnlayers::detail
