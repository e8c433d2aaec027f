#pragma once

#include <nnlayers/cuda/chained/layers.cuh>

namespace nnlayers::detail {

// A packed weight, cut into the steps of one product.
struct WeightSteps {
  AnyPieces first;
  int advance;  // bytes from one step to the next
  int count;

  // Each step is some of its inputs, for so many outputs.
  static WeightSteps forward(const Packed& weight, int outputs) {
    constexpr int size = 16 * Packed::column_multiple;
    return {{reinterpret_cast<const unsigned char*>(weight.data), 16 * weight.columns, outputs / 8, size},
            size,
            weight.columns / Packed::column_multiple};
  }

  // Each step is some of its outputs.
  static WeightSteps backward(const Packed& weight, int outputs) {
    constexpr int bands = Packed::column_multiple / 8;
    const int size = 16 * weight.columns;
    return {{reinterpret_cast<const unsigned char*>(weight.data), size, bands, size},
            bands * size,
            ceil_div(outputs, Packed::column_multiple)};
  }
};

// Passes some weights through shared memory, once for each of a block's turns. A turn is a tile of 64 rows
// for each warpgroup. Every thread calls every member, and a block barrier must follow the constructor.
template <class Net, int Count>
class WeightStream {
  // For the smallest card that can run this code. Only Hopper runs wgmma, but an A100's code runs on an A10.
  static constexpr int stages = Net::stages_within(NNL_HAS_WGMMA       ? Chip::ample_bytes
                                                   : compiled_for_sm80 ? Chip::scant_bytes
                                                                       : Chip::turing_bytes);

 public:
  // `tiles` is even.
  __device__ WeightStream(const WeightSteps (&weights)[Count], int tiles)
      : weights_(weights),
        ring_(dynamic_shared<unsigned char>() + Net::bias_bytes),
        turns_(ceil_div(tiles - static_cast<int>(blockIdx.x) * groups(), tile_advance())) {}

  __device__ static int first_tile() {
    return static_cast<int>(blockIdx.x) * groups() + uniform(static_cast<int>(threadIdx.x / group_threads));
  }
  __device__ static int tile_advance() { return static_cast<int>(gridDim.x) * groups(); }

  __device__ void start() {
#pragma unroll 1
    for (int stage = 0; stage < ahead; ++stage) request();
  }

  // Sets the sums to left * lines_at(the address of the next step), or adds that to them.
  template <Write How, int Columns, class LinesAt>
  __device__ __forceinline__ void step(Sums<float, Columns>& sums,
                                       const Fragment<typename Net::T, Net::depth>& left, LinesAt lines_at) {
    const auto right = lines_at(ring_.template take<ahead - 1>());
    if constexpr (How == Write::add) wgmma::pin(sums);
    wgmma::begin();
    multiply<How>(sums, left, right);
    wgmma::commit();
    if constexpr (NNL_HAS_WGMMA) request();
    wgmma::wait<0>();
    wgmma::pin(sums);
    __syncthreads();
    if constexpr (!NNL_HAS_WGMMA) request();
  }

 private:
  // With wgmma, the stage before is refilled while the tensor cores read this one.
  static constexpr int ahead = NNL_HAS_WGMMA ? stages - 1 : stages;

  __device__ static int groups() { return static_cast<int>(blockDim.x / group_threads); }

  __device__ __forceinline__ void request() {
    const WeightSteps& weight = weights_[weight_];
    AnyPieces pieces = weight.first;
    pieces.first += step_ * weight.advance;
    ring_.fill(turns_ > 0, pieces);
    if (++step_ < weight.count) return;
    step_ = 0;
    if (++weight_ < Count) return;
    weight_ = 0;
    --turns_;
  }

  const WeightSteps (&weights_)[Count];
  CopyRing<stages, Net::stage_bytes, group_threads> ring_;
  int turns_;
  int weight_ = 0;
  int step_ = 0;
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
