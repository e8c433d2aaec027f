#pragma once

#include "product_job.cuh"

namespace nnlayers::detail {

inline constexpr int warp_rows = 16;

// One step of the right operand, in shared memory.
template <class R, int Columns>
using Step = RightTile<R, Columns, step_slices>;

// A warp's rows of a product that is made step by step, and those of the left operand's row sums.
template <Product Kind, class R, int Columns>
class StepSums {
 public:
  // The whole warpgroup calls it.
  __device__ __forceinline__ void add(const LeftTile<R, step_slices>& left, const Step<R, Columns>& right,
                                      const TileCorner& corner) {
    sums_ += multiply(left, right);
    if (Kind == Product::weight_gradient && corner.column == 0) {
      NNL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const R(&v)[step_slices] = left.at[half];
        row_sums_[half] += ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
      }
    }
  }

  // `thread` counts those that share `memory`.
  template <int Rows>
  __device__ __forceinline__ void store(SharedSums<R, Rows, Columns>& memory, int thread) {
    using Left = LeftMap<ProductJob<Kind, R>::left_order>;
    sums_.each([&](R sum, int block, int element) {
      const int column = column_for<ProductJob<Kind, R>::right_order, Columns>(sums_.column(block, element));
      memory.at(Left::row(thread, element / 2), column) = sum;
    });
    if constexpr (Kind == Product::weight_gradient) {
      NNL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const R total = quad_sum(row_sums_[half]);
        if (quad_lane() == 0) memory.at(Left::row(thread, half), Columns) = total;
      }
    }
  }

 private:
  Sums<R, Columns> sums_{};
  R row_sums_[2] = {};
};

}  // namespace nnlayers::detail
