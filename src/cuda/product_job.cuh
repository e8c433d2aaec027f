#pragma once

#include <nnlayers/cuda/tiles/warp_product.cuh>

#include "epilogue.cuh"
#include "product_choice.hpp"
#include "product_operands.cuh"

// What the product kernels share: a block's place in the job, and what becomes of its sums.

namespace nnlayers::detail {

// Where a block works.
struct TileCorner {
  Index row;
  Index column;
  Index first_term;
  int depth;
  Index split_offset;
};

template <Product Kind, class R>
struct ProductJob {
  static constexpr Order left_order =
      Kind == Product::weight_gradient ? Order::lines_adjacent : Order::terms_adjacent;
  static constexpr Order right_order =
      Kind == Product::forward ? Order::terms_adjacent : Order::lines_adjacent;

  Operand<R, left_order> left;
  Operand<R, right_order> right;
  Epilogue<R> epilogue;
  bool whole_runs;  // of the epilogue
  unsigned tiles;
  unsigned column_tiles;
  // Each split sums this many terms, and stores `split_stride` elements after the one before.
  Index split_depth;
  Index split_stride;

  template <class Tile>
  __device__ TileCorner corner() const {
    const unsigned split = blockIdx.x / tiles;
    const unsigned tile = blockIdx.x % tiles;
    const Index first_term = split * split_depth;
    return {.row = Index{tile / column_tiles} * Tile::rows,
            .column = Index{tile % column_tiles} * Tile::columns,
            .first_term = first_term,
            .depth = static_cast<int>(min(split_depth, left.depth() - first_term)),
            .split_offset = split * split_stride};
  }

  // Plain arithmetic, for an element that the tensor cores made NaN: it may truly be infinite.
  __device__ __noinline__ R exact_sum(Index row, Index column, Index first_term, int depth) const {
    R sum = 0;
#pragma unroll 1
    for (Index term = first_term; term < first_term + depth && !isnan(sum); ++term) {
      sum += *left.at(row, term) * *right.at(column, term);
    }
    return sum;
  }
};

// The threads that finish a tile, and this one's place among them.
struct Crew {
  int thread = static_cast<int>(threadIdx.x);
  int threads = static_cast<int>(blockDim.x);
};

// Applies the epilogue to a tile. total(row, run) gives its sums; the run after a row's last starts
// with the sum of that row of the left operand.
template <int Rows, int Columns, int Together, Product Kind, class R, class Total>
__device__ __forceinline__ void finish_tile(const ProductJob<Kind, R>& job, const TileCorner& corner,
                                            Crew crew, Total total) {
  constexpr int runs_per_row = Columns / 4;
  const int rows = min(narrow(job.left.lines() - corner.row), Rows);
  const int columns = narrow(job.right.lines() - corner.column);
  const int threads = crew.threads;
  Epilogue<R> epilogue = job.epilogue;
  epilogue.result.data += corner.split_offset;

#pragma unroll 1
  for (int first = crew.thread; first < rows * runs_per_row; first += Together * threads) {
    Place places[Together];
    NNL_UNROLL
    for (int r = 0; r < Together; ++r) {
      const int row = (first + r * threads) / runs_per_row;
      const int run = (first + r * threads) % runs_per_row;
      places[r] = {corner.row + row, corner.column + 4 * run, row < rows ? columns - 4 * run : 0};
    }
    finish_runs<Kind, 4>(epilogue, job.whole_runs, places, [&](Run<R, 4>(&runs)[Together]) {
      R probe = 0;
      NNL_UNROLL
      for (int r = 0; r < Together; ++r) {
        const int i = first + r * threads;
        runs[r] = i < rows * runs_per_row ? total(i / runs_per_row, i % runs_per_row) : Run<R, 4>{};
        probe += (runs[r].at[0] + runs[r].at[1]) + (runs[r].at[2] + runs[r].at[3]);
      }
      if (parts_of<R> == 2 && isnan(probe)) {
        NNL_UNROLL
        for (int i = 0; i < 4 * Together; ++i) {
          const Place& place = places[i / 4];
          R& sum = runs[i / 4].at[i % 4];
          if (i % 4 < place.inside && isnan(sum))
            sum = job.exact_sum(place.row, place.column + i % 4, corner.first_term, corner.depth);
        }
      }
    });
  }

  if (Kind == Product::weight_gradient && epilogue.bias_gradient != nullptr && corner.column == 0) {
    for (int row = crew.thread; row < rows; row += threads) {
      finish_bias_gradient(epilogue, corner.split_offset + corner.row + row, total(row, runs_per_row).at[0]);
    }
  }
}

}  // namespace nnlayers::detail
