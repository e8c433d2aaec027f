#pragma once

#include <nnlayers/cuda/fused/heads.cuh>
#include <nnlayers/cuda/packed.cuh>

namespace nnlayers::detail {

// The forward pass of a whole 16-bit network whose first layer is too large to stay on chip.
// Global:    f32 parameters; the first layer's weight, packed in `term_in_fragment`'s order;
//            x with any stride and alignment.
// Shared:    the later layers' weights and all the biases, then a ring of steps of the first weight.
// Registers: each of two warpgroups carries 64 rows through all the layers, while its next 64 inputs load.
// Tail:      a group with no rows left repeats the last tile, to keep step with the other.
// Sync:      a block barrier in each step of the first layer.
template <class Net, class Head>
__global__ __launch_bounds__(Streaming::groups* group_threads,
                             1) void streamed_inference_kernel(const float* parameters, Packed weight,
                                                               Matrix<const float> x, Head head) {
  using T = typename Net::T;
  using First = typename Net::template Layer<0>;
  constexpr int threads = Streaming::groups * group_threads;
  constexpr int depth = Streaming::depth;
  constexpr int steps = ceil_div(First::inputs, depth);
  if constexpr (has_tensor_cores<T>(compiled_capability)) {
    CopyRing<Streaming::stages, 2 * First::out * depth, threads> ring(dynamic_shared<unsigned char>() +
                                                                      Net::weight_bytes);
    const Index tiles = ceil_div(x.rows, group_rows);
    const Index advance = Index{gridDim.x} * Streaming::groups;
    const int group = uniform(static_cast<int>(threadIdx.x / group_threads));
    const auto rows_of = [&](Index first_tile) {
      return OwnRows(min(first_tile + group * Index{gridDim.x}, tiles - 1), x.rows);
    };
    Index unrequested = ceil_div(tiles - blockIdx.x, advance) * steps;
    int next_step = 0;
    const auto request = [&] {
      ring.fill(unrequested-- > 0, weight.tile<First::out, depth, false>(0, next_step * depth));
      next_step = next_step + 1 == steps ? 0 : next_step + 1;
    };

    __syncthreads();
    await_earlier_kernels();
    RawInputs<Net, depth> raw;
    raw.load(x, rows_of(blockIdx.x), 0);
#pragma unroll 1
    for (int stage = 0; stage < Streaming::stages; ++stage) request();
    load_weights<Net, Net::count, threads>(parameters);

    Tally<double> tally;
    for (Index tile = blockIdx.x; tile < tiles; tile += advance) {
      const OwnRows rows = rows_of(tile);
      auto sums = repeated_bias<First>();
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        const auto input = raw.rounded(step * depth);
        const bool is_last = step + 1 == steps;
        raw.load(x, is_last ? rows_of(tile + advance) : rows, is_last ? 0 : (step + 1) * depth);
        const SharedTile<T, depth> terms{ring.template take<Streaming::stages - 1>()};
        wgmma::pin(sums);
        wgmma::begin();
        multiply<Write::add>(sums, input, terms.rows());
        wgmma::commit();
        wgmma::wait<0>();
        wgmma::pin(sums);
        __syncthreads();
        request();
      }
      if (tile + group * Index{gridDim.x} >= tiles) continue;
      ValueStack<Net> stack;
      auto last_sums = forward_after<Net, 0>(sums, stack, KeepNothing<Net>{});
      head.apply(last_sums, rows, head.load(rows), tally);
    }
    head.finish(tally);
  } else {
    __trap();
  }
}

}  // namespace nnlayers::detail
