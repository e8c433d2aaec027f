#pragma once

#include "product_sums.cuh"

namespace nnlayers::detail {

// One of Linear's products, when it has many rows and a short sum. A block keeps a strip of the right
// operand. Each of its warpgroups takes bands of rows by itself, so that one loads or stores while another
// multiplies.
// Global:    any sizes, strides and alignment; the result overlaps no operand.
// Shared:    each warp's sums, and then every step of the strip.
// Registers: as in StagedTile.
// Sync:      one block barrier, after the strip has been stored.
template <int Columns, int Groups>
struct TallTile {
  static constexpr int rows = Groups * group_rows;
  static constexpr int columns = Columns;
  static constexpr int team_threads = Groups * group_threads;
  static constexpr int most_teams = 1;
  static constexpr int blocks_per_multiprocessor = 1;
  static constexpr TileKind kind = TileKind::tall;

  template <class R>
  struct alignas(Step<R, Columns>) Memory {
    SharedSums<R, warp_rows, Columns> of_warp[rows / warp_rows];
  };

  template <Product Kind, class R>
  __device__ __forceinline__ static void run(const ProductJob<Kind, R>& job) {
    static_assert(sizeof(Step<R, Columns>) == TileOption::strip_bytes(Columns, step_depth));
    auto* memory = dynamic_shared<Memory<R>>();
    auto* strip = reinterpret_cast<Step<R, Columns>*>(memory + 1);
    const int group = uniform(static_cast<int>(threadIdx.x / group_threads));
    TileCorner corner = job.template corner<TallTile>();
    corner.row += group * group_rows;
    await_earlier_kernels();
    job.left.prefetch(corner.row);
    store_strip(job, corner, group, strip);
    wgmma::publish_shared();
    __syncthreads();
    multiply_bands(job, corner, strip, memory->of_warp[threadIdx.x / warp_size]);
  }

 private:
  static constexpr int runs_together = std::max(2, Columns / 16);  // in a lane's epilogue

  template <Product Kind, class R>
  __device__ __forceinline__ static void store_strip(const ProductJob<Kind, R>& job, const TileCorner& corner,
                                                     int group, Step<R, Columns>* strip) {
    constexpr Order order = ProductJob<Kind, R>::right_order;
    using Right = RightMap<order, Columns, group_threads>;
    const Fetcher<R, order, Right> right(job.right, corner.column, 0, corner.depth, thread_in_group());
    const typename Right::template Storer<R> storer(thread_in_group());
#pragma unroll 1
    for (int step = group; step * step_depth < corner.depth; step += Groups) {
      Run<R, Right::length> runs[Right::count];
      right.load(runs, step * step_depth);
      storer.store(strip[step], runs);
    }
  }

  template <Product Kind, class R>
  __device__ __forceinline__ static void multiply_bands(const ProductJob<Kind, R>& job, TileCorner corner,
                                                        const Step<R, Columns>* strip,
                                                        SharedSums<R, warp_rows, Columns>& own) {
    constexpr Order order = ProductJob<Kind, R>::left_order;
    using Left = LeftMap<order>;
    const Index advance = Index{gridDim.x / job.column_tiles} * rows;
    Run<R, Left::length> runs[Left::count];
    const auto load = [&](Index row, int term) {
      if (row < job.left.lines())
        Fetcher<R, order, Left>(job.left, row, 0, corner.depth, thread_in_group()).load(runs, term);
    };

    load(corner.row, 0);
#pragma unroll 1
    for (; corner.row < job.left.lines(); corner.row += advance) {
      if (corner.column == 0) job.left.prefetch(corner.row + advance);
      StepSums<Kind, R, Columns> sums;
#pragma unroll 1
      for (int step = 0; step * step_depth < corner.depth; ++step) {
        const LeftTile<R, step_slices> left = Left::to_tile(runs);
        const bool is_last = (step + 1) * step_depth >= corner.depth;
        load(is_last ? corner.row + advance : corner.row, is_last ? 0 : (step + 1) * step_depth);
        sums.add(left, strip[step], corner);
      }
      __syncwarp();
      sums.store(own, lane());
      __syncwarp();
      TileCorner of_warp = corner;
      of_warp.row += warp_in_group() * warp_rows;
      finish_tile<warp_rows, Columns, runs_together>(job, of_warp, {lane(), warp_size},
                                                     [&](int row, int run) { return own.run(row, run); });
    }
  }
};

}  // namespace nnlayers::detail
