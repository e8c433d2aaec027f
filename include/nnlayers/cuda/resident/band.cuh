#pragma once

#include <nnlayers/cuda/resident/schedule.hpp>
#include <nnlayers/cuda/tiles/warp_product.cuh>

// A block's products of a band of a few rows with a layer's weight. Sizes are compile-time constants, since
// in products this brief the work on addresses would otherwise outweigh the arithmetic.

namespace nnlayers::detail {

inline constexpr int band_warps = 8;
inline constexpr int band_threads = band_warps * warp_size;
inline constexpr int band_rows = 16;

// A band between two products. The rows are padded against bank conflicts.
struct SharedBand {
  static constexpr int stride = widest_band + 8;

  Run<float, 4> runs[band_rows * stride / 4];

  __device__ Matrix<float> matrix(int columns) { return {runs[0].at, band_rows, columns, stride}; }
};

using BandSums = SharedSums<float, band_rows, widest_band / band_warps>[band_warps];

// A run of a band whose rows are padded to whole runs.
template <class Element>
__device__ auto& run_at(Matrix<Element> band, int row, int column) {
  using Stored = std::conditional_t<std::is_const_v<Element>, const Run<float, 4>, Run<float, 4>>;
  return reinterpret_cast<Stored&>(band(row, column));
}

// Whether a layer's weight, and its gradient, have whole runs.
template <class L>
inline constexpr bool has_whole_weight = L::weight_at % 4 == 0 && L::inputs % 4 == 0;

// `Span` columns of the product of a band with layer L's weight: forward, or `Backward`. The warps share out
// the columns if there are enough of them, and else the sum. The whole block calls each member.
template <class T, class L, bool Backward, int Span>
class BandProduct {
  static constexpr int depth = Backward ? L::outputs : L::inputs;
  static constexpr int steps = ceil_div(depth, warp_step_depth);
  static constexpr bool is_split = Span <= widest_band / band_warps;
  static constexpr int warp_columns = round_up(is_split ? Span : ceil_div(Span, band_warps), 8);
  static constexpr int splits = is_split ? std::min(steps, band_warps) : 1;
  static constexpr int own_steps = ceil_div(steps, splits);
  static constexpr int turns = ceil_div(own_steps, 256 / (band_rows + warp_columns));  // of 128 registers
  static constexpr int row_runs = ceil_div(Span, 4);
  static constexpr int own_runs = ceil_div(band_rows * row_runs, band_threads);
  using Memory = SharedSums<float, band_rows, warp_columns>;

 public:
  static constexpr int width = Backward ? L::inputs : L::outputs;
  using Runs = Run<float, 4>[own_runs];

  // Requires: `parameters` is 16-byte aligned.
  __device__ BandProduct(const float* parameters, int first_column)
      : weight_(parameters + L::weight_at), first_column_(first_column) {}

  // Calls visit(r, row, column) for the rth of this thread's runs of the result.
  template <class Visit>
  __device__ __forceinline__ void each_run(Visit visit) const {
    NNL_UNROLL
    for (int r = 0; r < own_runs; ++r) {
      const int row = static_cast<int>(position(r) / row_runs);
      const int column = first_column_ + 4 * static_cast<int>(position(r) % row_runs);
      if (row < band_rows && (width % Span == 0 || column < width)) visit(r, row, column);
    }
  }

  // If `Padded`, the band's rows are padded with zeros to whole runs. Gradients come already rounded.
  // Rows that the band lacks repeat its first. `memory` is free again after the next block barrier.
  template <bool Padded>
  __device__ __forceinline__ void sum(Runs& sums, Matrix<const float> band, BandSums& memory) const {
    auto* tiles = reinterpret_cast<Memory*>(memory);
    const int warp = static_cast<int>(threadIdx.x % band_threads / warp_size);
    const int column = first_column_ + (is_split ? 0 : warp * warp_columns);
    const auto multiply = [&](auto whole) {
      WarpSums<band_rows, warp_columns, std::conditional_t<Backward, f32, T>, T> own;
      own.template add_in_turns<ceil_div(own_steps, turns)>(
          WarpOperand<band_rows, false, whole.value>(band, 0, 0, depth), weight_from(column),
          {is_split ? warp * warp_step_depth : 0, splits * warp_step_depth}, turns);
      own.store(tiles[warp]);
    };
    if (is_split ? warp < splits : warp * warp_columns < Span && column < width) {
      if constexpr (Padded || depth % 4 != 0) {
        multiply(std::bool_constant<Padded>{});
      } else {
        specialise(has_aligned_runs(band), multiply);
      }
    }
    __syncthreads();
    each_run([&](int r, int row, int /*column*/) {
      const unsigned run = position(r) % row_runs;
      sums[r] = Memory::template total<splits>(tiles + run / (warp_columns / 4), splits, row,
                                               static_cast<int>(run % (warp_columns / 4)));
    });
  }

  __device__ __forceinline__ void load_biases(Runs& biases) const {
    constexpr bool whole = L::bias_at % 4 == 0 && width % 4 == 0;
    each_run([&](int r, int /*row*/, int column) {
      const int inside = whole ? 4 : width - column;
      biases[r] = load_run<whole, 4>(weight_ + width * depth + column, L::has_bias ? inside : 0);
    });
  }

  // formula(i) for each element of the run at `column`, and zeros in the padding.
  template <class Formula>
  __device__ __forceinline__ static Run<float, 4> run_of(int column, Formula formula) {
    Run<float, 4> run;
    NNL_UNROLL
    for (int i = 0; i < 4; ++i) run.at[i] = width % 4 == 0 || column + i < width ? formula(i) : 0;
    return run;
  }

 private:
  __device__ static unsigned position(int r) { return r * band_threads + threadIdx.x % band_threads; }

  __device__ __forceinline__ auto weight_from(int column) const {
    const int lines = width % warp_columns == 0 ? warp_columns : width - column;
    const Matrix<const float> part = Backward ? Matrix<const float>{weight_ + column, depth, lines, width}
                                              : Matrix<const float>{weight_ + column * depth, lines, depth};
    return WarpOperand<warp_columns, Backward, has_whole_weight<L>>(part, 0, 0, depth);
  }

  const float* weight_;
  int first_column_;
};

}  // namespace nnlayers::detail
