#pragma once

#include <nnlayers/cuda/resident/pass.cuh>

namespace nnlayers::detail {

// A block's tile of the gradients of layer L's weight and bias. Its warps share out the batch's rows.
template <class T, class L, int Columns>
struct GradientTile {
  static constexpr int rows = L::outputs <= 16 ? 16 : 32;
  static constexpr int columns = std::min(round_up(L::inputs, 8), Columns);
  static constexpr int across = ceil_div(L::inputs, columns);
  static constexpr int count = ceil_div(L::outputs, rows) * across;
  using Memory = SharedSums<float, rows, columns>;

  // If `Padded`, the inputs' rows are padded to whole runs. `gradients` is 16-byte aligned.
  // Returns whether all that this thread stored is finite.
  template <bool Padded>
  __device__ __forceinline__ static bool make(int tile, const float* deltas, Matrix<const float> inputs,
                                              float* gradients) {
    constexpr int together = Columns > 32 ? 1 : 2;
    constexpr int advance = band_warps * warp_step_depth;
    const int first_row = tile / across * rows;
    const int first_column = tile % across * columns;
    const int rows_inside = L::outputs % rows == 0 ? rows : min(L::outputs - first_row, rows);
    const int columns_inside = L::inputs % columns == 0 ? columns : min(L::inputs - first_column, columns);
    const int depth = static_cast<int>(inputs.rows);
    const int warp = static_cast<int>(threadIdx.x % band_threads / warp_size);
    Memory* memory = dynamic_shared<Memory>();

    const auto multiply = [&](auto whole) {
      const Matrix<const float> left{deltas + first_row, depth, rows_inside,
                                     ResidentLayer::padded(L::outputs)};
      const Matrix<const float> right{inputs.data + first_column, depth, columns_inside, inputs.stride};
      WarpSums<rows, columns, f32, T> own;
      own.template add_in_turns<together>(WarpOperand<rows, true, true>(left, 0, 0, depth),
                                          WarpOperand<columns, true, whole.value>(right, 0, 0, depth),
                                          {warp * warp_step_depth, advance},
                                          ceil_div(depth, together * advance));
      own.store(memory[warp]);
      if (L::has_bias && first_column == 0) own.store_row_sums(memory[warp]);
    };
    if constexpr (Padded || L::inputs % 4 != 0) {
      multiply(std::bool_constant<Padded>{});
    } else {
      specialise(has_aligned_runs(inputs), multiply);
    }
    __syncthreads();

    bool finite = true;
    const auto total = [&](int row, int run) {
      return Memory::template total<band_warps>(memory, band_warps, row, run);
    };
    float* corner = gradients + L::weight_at + first_row * L::inputs + first_column;
    NNL_UNROLL
    for (int first = 0; first < rows * columns / 4; first += band_threads) {
      const unsigned i = first + threadIdx.x % band_threads;
      const int row = static_cast<int>(i / (columns / 4));
      const int column = 4 * static_cast<int>(i % (columns / 4));
      if (row >= rows_inside) continue;
      const Run<float, 4> sums = total(row, column / 4);
      store_run<has_whole_weight<L>>(corner + row * L::inputs + column, columns_inside - column, sums);
      NNL_UNROLL
      for (int k = 0; k < 4; ++k) finite &= column + k >= columns_inside || isfinite(sums.at[k]);
    }
    if (const int row = band_threads - 1 - static_cast<int>(threadIdx.x);
        L::has_bias && first_column == 0 && row < rows_inside) {
      const float sum = total(row, columns / 4).at[0];
      gradients[L::bias_at + first_row + row] = sum;
      finite &= isfinite(sum);
    }
    __syncthreads();
    return finite;
  }
};

// All of a resident step's gradients, from what its pass left.
template <class Model, class T>
class ResidentGradients {
  using Chain = DenseChain<Model>;
  // As narrow as it can be while a large card still makes all the tiles at once.
  static constexpr int columns = Model::parameter_count > 100 * 32 * 32 ? 64 : 32;

 public:
  static constexpr std::size_t shared_bytes = band_warps * sizeof(SharedSums<float, 32, columns>);

  // All threads of the grid call this. Returns whether all that this thread stored is finite.
  // `tile` is the block's next, counted from layer I's first.
  template <int I = 0>
  __device__ __forceinline__ static bool make(const ResidentLayer* layers, Matrix<const float> inputs,
                                              float* gradients, int tile) {
    using L = typename Chain::template Layer<I>;
    using Tile = GradientTile<T, L, columns>;
    bool finite = true;
#pragma unroll 1
    for (; tile < Tile::count; tile += static_cast<int>(gridDim.x))
      finite &= Tile::template make<(I > 0)>(tile, layers[I].deltas, inputs, gradients);
    if constexpr (I + 1 < Chain::count) {
      finite &=
          make<I + 1>(layers, {layers[I].outputs, inputs.rows, L::outputs, ResidentLayer::padded(L::outputs)},
                      gradients, tile - Tile::count);
    }
    return finite;
  }
};

}  // namespace nnlayers::detail
