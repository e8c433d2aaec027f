#pragma once

#include <nnlayers/cuda/layerwise/half_epilogues.cuh>
#include <nnlayers/cuda/layerwise/half_product.cuh>
#include <nnlayers/layers/dense_chain.hpp>

namespace nnlayers::detail {

inline constexpr int gradient_tile = 128;

struct LayerGradientJob {
  Packed deltas;
  Packed inputs;
  int in;
  int out;
  Index weight_at;
  bool has_bias;

  __host__ __device__ int column_tiles() const { return ceil_div(in, gradient_tile); }
  __host__ __device__ int tiles() const { return ceil_div(out, gradient_tile) * column_tiles(); }
};

template <int Count>
struct GradientJobs {
  LayerGradientJob layers[Count];
  Matrix<float> partial;  // a row of all the gradients for each split of the batch
  Index split_rows;
  const float* factor;  // may be null
  bool* not_finite;     // set unless the sums over the splits are sure to be finite; may be null
};

template <Half T>
using GradientProduct = HalfProduct<T, gradient_tile, true, true>;

// Every layer's weight and bias gradients in one launch. blockIdx.x picks a tile, and blockIdx.y a split.
// Shared: a HalfProduct's, then the selectors.
template <Half T, int Count>
__global__ __launch_bounds__(2 * group_threads,
                             2) void half_gradients_kernel(const __grid_constant__ GradientJobs<Count> jobs) {
  using Product = GradientProduct<T>;
  int tile = static_cast<int>(blockIdx.x);
  const LayerGradientJob* layer = jobs.layers;
  for (; tile >= layer->tiles(); ++layer) tile -= layer->tiles();
  const Index first_term = blockIdx.y * jobs.split_rows;
  const typename Product::Range range{tile / layer->column_tiles() * gradient_tile,
                                      tile % layer->column_tiles() * gradient_tile, first_term,
                                      min(first_term + jobs.split_rows, layer->deltas.rows)};
  unsigned char* selectors = dynamic_shared<unsigned char>() + Product::shared_bytes(compiled_capability);
  Selectors::write<T>(selectors);

  // Every block makes the bias sums: they cost little, and a branch among the instructions would stall them.
  Sums<float, 8> bias_sums{};
  wgmma::pin(bias_sums);
  Sums<float, gradient_tile> sums = Product::sum(layer->deltas, layer->inputs, range, [&](auto deltas) {
    multiply_shared<Write::add, T, Product::depth>(bias_sums, deltas,
                                                   Selectors::nth(shared_address(selectors), 0));
  });
  wgmma::pin(bias_sums);

  float* gradients = jobs.partial.row(blockIdx.y) + layer->weight_at;
  const Index first_row = range.first_row + threadIdx.x / warp_size * 16;
  bool summable = StoreWide<T>{{gradients, layer->out, layer->in}, nullptr, jobs.factor}(
      sums, first_row, static_cast<int>(range.first_column));
  if (layer->has_bias && range.first_column == 0) {
    summable &=
        StoreWide<T>{{gradients + Index{layer->out} * layer->in, layer->out, 1}, nullptr, jobs.factor}(
            bias_sums, first_row, 0);
  }
  if (!summable && jobs.not_finite != nullptr) *jobs.not_finite = true;
  if (const Index padding = jobs.partial.columns + grid_thread(); padding < jobs.partial.stride)
    jobs.partial(blockIdx.y, padding) = 0;
}

template <class Model>
inline constexpr int gradient_tiles = [] {
  int tiles = 0;
  for (const Stage& stage : Stages<Model>::all) {
    if (stage.has_weight)
      tiles += ceil_div(stage.inputs, gradient_tile) * ceil_div(stage.outputs, gradient_tile);
  }
  return tiles;
}();

// Enough to fill the card, and to keep each sum short.
template <class Model>
Index gradient_splits(const Card& card, Index rows) {
  constexpr Index shortest = 256;
  const Index filling = std::min<Index>(2 * card.multiprocessors / gradient_tiles<Model>, rows / shortest);
  return std::max({Index{1}, filling, ceil_div(rows, longest_half_sum)});
}

// Fills some rows of `room` with partial gradients, padded to whole runs, and returns those rows.
template <class Model, Half T, int Count>
Matrix<const float> partial_gradients(const Cuda& device, const Packed (&deltas)[Count],
                                      const Packed (&inputs)[Count], Index rows, Matrix<float> room,
                                      const float* factor, bool* not_finite) {
  using Product = GradientProduct<T>;
  const Index split_rows = round_up(ceil_div(rows, room.rows), Product::depth);
  const Index splits = ceil_div(rows, split_rows);
  GradientJobs<Count> jobs{
      {}, {room.data, splits, Model::parameter_count, room.stride}, split_rows, factor, not_finite};
  for_each_index<Count>([&](auto i) {
    using L = typename DenseChain<Model>::template Layer<decltype(i)::value>;
    jobs.layers[i] = {deltas[i], inputs[i], L::inputs, L::outputs, L::weight_at, L::has_bias};
  });
  const auto kernel = half_gradients_kernel<T, Count>;
  const Grid grid{
      dim3(gradient_tiles<Model>, static_cast<unsigned>(splits)), Product::threads,
      static_cast<std::size_t>(Product::shared_bytes(capability_of(device, kernel)) + Selectors::bytes)};
  launch(device, kernel, grid, jobs);
  return room.slice(0, splits);
}

}  // namespace nnlayers::detail
