#pragma once

#include <nnlayers/cuda/chained/layers.cuh>
#include <nnlayers/cuda/weight_stream.cuh>

// How the chained kernels share out tiles and shared memory.

namespace nnlayers::detail {

// For the smallest card that can run this code. Only Hopper runs wgmma, but an A100's code runs on an A10.
template <class Net>
inline constexpr int chained_stages = Net::stages_within(NNL_HAS_WGMMA       ? Chip::ample_bytes
                                                         : compiled_for_sm80 ? Chip::scant_bytes
                                                                             : Chip::turing_bytes);

template <class Net, int Count>
class ChainedStream : public WeightStream<Count, chained_stages<Net>, Net::stage_bytes, group_threads> {
 public:
  // `tiles` is even.
  __device__ ChainedStream(const WeightSteps (&weights)[Count], int tiles)
      : ChainedStream::WeightStream(
            dynamic_shared<unsigned char>() + Net::bias_bytes, weights,
            ceil_div(tiles - static_cast<int>(blockIdx.x) * groups(), tile_advance())) {}

  __device__ static int first_tile() {
    return static_cast<int>(blockIdx.x) * groups() + ChainedStream::group();
  }
  __device__ static int tile_advance() { return static_cast<int>(gridDim.x) * groups(); }

 private:
  __device__ static int groups() { return static_cast<int>(blockDim.x / group_threads); }
};

// A short batch spreads over all the multiprocessors before any takes a second warpgroup.
template <class Net, class Job>
unsigned launch_chained(const Cuda& device, void (*kernel)(Job), const Job& job) {
  const Card& card = device.context().card();
  const int groups = job.tiles > card.multiprocessors ? Net::most_groups : 1;
  const auto blocks = static_cast<unsigned>(std::min(job.tiles / groups, card.multiprocessors));
  const int bytes = Net::bias_bytes + ring_bytes(Net::stages_within(card.shared_bytes), Net::stage_bytes);
  launch(device, kernel, {blocks, groups * group_threads, static_cast<std::size_t>(bytes)}, job);
  return blocks;
}

// The rows of a packed matrix, padding included.
inline int chained_tiles(Index rows) {
  return static_cast<int>(round_up(rows, Packed::row_multiple) / group_rows);
}

}  // namespace nnlayers::detail
