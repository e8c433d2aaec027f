#pragma once

#include "product_job.cuh"

namespace nnlayers::detail {

// One of Linear's products in f32, when it is small. From sm_80.
// Global:    any sizes, strides and alignment; the result overlaps no operand.
// Shared:    each team's sums.
// Registers: a warp holds a whole tile of sums, and its operands' next step. Teams share out the steps.
// Sync:      one block barrier.
template <int Rows, int Columns>
struct DirectTile {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int team_threads = warp_size;
  static constexpr int most_teams = 8;
  static constexpr int blocks_per_multiprocessor = Rows * Columns < 1024 ? 2 : 1;
  static constexpr TileKind kind = TileKind::direct;
  template <class R>
  using Memory = SharedSums<R, Rows, Columns>;

  template <Product Kind>
  __device__ __forceinline__ static void run(const ProductJob<Kind, float>& job) {
    if constexpr (compiled_for_sm80) {
      const TileCorner corner = job.template corner<DirectTile>();
      auto* memory = dynamic_shared<Memory<float>>();
      const int teams = static_cast<int>(blockDim.x / team_threads);
      const int team = uniform(static_cast<int>(threadIdx.x / team_threads));
      specialise(has_whole_runs(job.left.matrix) && has_whole_runs(job.right.matrix),
                 [&](auto whole) { sum_steps<whole.value>(job, corner, memory[team], team, teams); });
      __syncthreads();
      finish_tile<Rows, Columns, ceil_div(Rows * Columns / 4, most_teams * team_threads)>(
          job, corner, {}, [&](int row, int run) {
            return Memory<float>::template total<most_teams>(memory, teams, row, run);
          });
    } else {
      __trap();
    }
  }

 private:
  template <bool Whole, Product Kind>
  __device__ __forceinline__ static void sum_steps(const ProductJob<Kind, float>& job,
                                                   const TileCorner& corner, Memory<float>& memory, int team,
                                                   int teams) {
    WarpOperand<Rows, Kind == Product::weight_gradient, Whole> left(job.left.matrix, corner.row,
                                                                    corner.first_term, corner.depth);
    WarpOperand<Columns, Kind != Product::forward, Whole> right(job.right.matrix, corner.column,
                                                                corner.first_term, corner.depth);
    left.fix_addresses();
    right.fix_addresses();
    await_earlier_kernels();
    WarpSums<Rows, Columns> sums;
    sums.add_rolling(left, right, {team * warp_step_depth, teams * warp_step_depth}, corner.depth);
    sums.store(memory);
    if (Kind == Product::weight_gradient && corner.column == 0) sums.store_row_sums(memory);
  }
};

}  // namespace nnlayers::detail
