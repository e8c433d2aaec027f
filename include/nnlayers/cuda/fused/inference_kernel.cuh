#pragma once

#include <nnlayers/cuda/fused/heads.cuh>

namespace nnlayers::detail {

// The forward pass of a whole network, ending in a head.
// Global:    f32 parameters; x with any stride and alignment.
// Shared:    every weight and bias.
// Registers: a warpgroup carries 64 rows through all the layers, while the next 64 load.
// Sync:      one block barrier, after the weights arrive.
template <class Net, class Head>
__global__ __launch_bounds__(Net::inference_groups* group_threads,
                             1) void fused_inference_kernel(const float* parameters, Matrix<const float> x,
                                                            Head head) {
  if constexpr (has_tensor_cores<typename Net::T>(compiled_capability)) {
    const Index tiles = ceil_div(x.rows, group_rows);
    const Index advance = Index{gridDim.x} * Net::inference_groups;
    // A short batch spreads over all the blocks before it takes a second group of any.
    Index tile = uniform(static_cast<int>(threadIdx.x / group_threads)) * Index{gridDim.x} + blockIdx.x;

    await_earlier_kernels();
    TileInputs<Net> raw;
    if (tile < tiles) raw.load(x, {tile, x.rows});
    load_weights<Net, Net::count, Net::inference_groups * group_threads>(parameters);

    Tally<double> tally;
    for (; tile < tiles; tile += advance) {
      const OwnRows rows(tile, x.rows);
      ValueStack<Net> stack;
      const auto input = raw.operand(stack, KeepNothing<Net>{});
      const auto loaded = head.load(rows);
      if (tile + advance < tiles) raw.load(x, {tile + advance, x.rows});
      auto sums = forward_from<Net, 0>(input, stack, KeepNothing<Net>{});
      head.apply(sums, rows, loaded, tally);
    }
    head.finish(tally);
  } else {
    __trap();
  }
}

}  // namespace nnlayers::detail
