#pragma once

#include <nnlayers/cuda/f16_range.cuh>
#include <nnlayers/cuda/gradient_sink.cuh>
#include <nnlayers/cuda/packed.cuh>
#include <nnlayers/cuda/pair_activation.cuh>

// What becomes of a 16-bit product's sums. Each is called by a warp, with its first row and column.

namespace nnlayers::detail {

// `bias` may be null.
template <int Columns>
__device__ __forceinline__ void add_bias(Sums<float, Columns>& sums, const float* bias, int first_column,
                                         int width) {
  const int own = first_column + 2 * quad_lane();
  const int inside = bias != nullptr ? width - own : 0;
  sums.each([&](float& sum, int block, int element) {
    const int column = 8 * block + element % 2;
    sum += column < inside ? (bias + own)[column] : 0;
  });
}

// This thread's pairs of a tile of a packed matrix.
template <int Columns>
class PackedPairs {
 public:
  __device__ PackedPairs(const Packed& layout, Index rows, int width, Index first_row, int first_column)
      : first_(layout.position(first_row, first_column) + lane()),
        band_pairs_(layout.band_pairs()),
        columns_(layout.columns - first_column),
        inside_(width - first_column - 2 * quad_lane()),
        rows_(narrow(rows - first_row) - quad()) {}

  // Calls visit(pair of the matrix, block, half) for each.
  template <class Element, class Visit>
  __device__ __forceinline__ void each(Element* matrix, Visit visit) const {
    Element* const bands[] = {matrix + first_, matrix + first_ + band_pairs_};
    NNL_UNROLL
    for (int first = 0; first < Columns; first += Packed::column_multiple) {
      if (first > 0 && first >= columns_) break;
      NNL_UNROLL
      for (int i = first / 4; i < (first + Packed::column_multiple) / 4; ++i)
        visit(bands[i % 2][i / 2 * Packed::block_pairs], i / 2, i % 2);
    }
  }

  // Clears the padding.
  __device__ Pair mask(int block, int half) const {
    return pair_mask(inside_ - 8 * block) & (8 * half < rows_ ? ~Pair{0} : 0);
  }

 private:
  Index first_;
  int band_pairs_;
  int columns_;
  int inside_;
  int rows_;
};

// A hidden layer's outputs, and its slopes if they are wanted.
template <class A, Half T, bool StoresSlopes>
struct StoreActivated {
  static constexpr bool packs = true;

  Packed outputs;
  Pair* slopes;
  const float* bias;
  Index rows;
  int width;

  template <int Columns>
  __device__ __forceinline__ void operator()(Sums<float, Columns>& sums, Index first_row,
                                             int first_column) const {
    using Activation = PairActivation<A, T>;
    const PackedPairs<Columns> pairs(outputs, rows, width, first_row, first_column);
    add_bias(sums, bias, first_column, width);
    pairs.each(outputs.data, [&](Pair& output, int block, int half) {
      const float* pair = &sums.at[block][2 * half];
      output = Activation::outputs(pair[0], pair[1], block).at[0] & pairs.mask(block, half);
      if constexpr (StoresSlopes)
        (&output)[slopes - outputs.data] = Activation::slopes(pair[0], pair[1]).at[0];
    });
  }
};

// The gradient at a hidden layer's sums.
template <class A, Half T>
struct StoreDelta {
  static constexpr bool packs = true;

  Packed deltas;
  const Pair* memos;
  Index rows;
  int width;

  template <int Columns>
  __device__ __forceinline__ void operator()(Sums<float, Columns>& sums, Index first_row,
                                             int first_column) const {
    const PackedPairs<Columns> pairs(deltas, rows, width, first_row, first_column);
    // All the loads first: the compiler cannot move one past a store.
    Parts<T> loaded[Columns / 8][2];
    pairs.each(memos, [&](Pair memo, int block, int half) { loaded[block][half] = {memo}; });
    pairs.each(deltas.data, [&](Pair& delta, int block, int half) {
      const float* pair = &sums.at[block][2 * half];
      delta = PairActivation<A, T>::backward(pair[0], pair[1], loaded[block][half]).at[0] &
              pairs.mask(block, half);
    });
  }
};

// The network's outputs, or a gradient that leaves it, in f32.
template <Half T>
struct StoreWide {
  static constexpr bool packs = false;

  Matrix<float> result;
  const float* bias;
  const float* factor;  // may be null

  // Returns whether all that this thread stored may be among partial sums.
  template <int Columns>
  __device__ __forceinline__ bool operator()(Sums<float, Columns>& sums, Index first_row,
                                             int first_column) const {
    bool summable = true;
    const float scale = factor != nullptr ? *factor : 1;
    add_bias(sums, bias, first_column, static_cast<int>(result.columns));
    specialise(has_whole_runs(result), [&](auto whole) {
      NNL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const Index row = first_row + quad() + 8 * half;
        const int own = first_column + 2 * quad_lane();
        const int inside = row < result.rows ? static_cast<int>(result.columns) - own : 0;
        float* to = &result(row, own);
        NNL_UNROLL
        for (int block = 0; block < sums.blocks; ++block) {
          const auto value = [&](int i) { return scale * showing_overflow<T>(sums.at[block][2 * half + i]); };
          store_run<whole.value>(to + 8 * block, inside - 8 * block, Run<float, 2>{value(0), value(1)});
          NNL_UNROLL
          for (int i = 0; i < 2; ++i) summable &= 8 * block + i >= inside || is_summable(fabsf(value(i)));
        }
      }
    });
    return summable;
  }
};

}  // namespace nnlayers::detail
