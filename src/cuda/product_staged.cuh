#pragma once

#include <cuda/barrier>

#include "product_sums.cuh"

namespace nnlayers::detail {

// One of Linear's products, of any size and on any card.
// Global:    any sizes, strides and alignment; the result overlaps no operand.
// Shared:    three steps of the right operand, and then the sums.
// Registers: a warp holds 16 rows of the left operand, of the sums, and of one step's product.
// Tail:      lines and terms past the end load as zero; nothing past the end is stored.
// Sync:      a split barrier at each step, so that one warpgroup can load while another multiplies; two block
//            barriers at the end.
template <int Rows, int Columns>
struct StagedTile {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int team_threads = Rows / group_rows * group_threads;
  static constexpr int most_teams = 1;
  static constexpr int blocks_per_multiprocessor = Columns <= 32 ? 2 : 1;
  static constexpr TileKind kind = TileKind::staged;
  // One being read, one being filled, and one that a slower warp may still read.
  static constexpr int stages = 3;

  template <class R>
  struct Memory {
    union {
      Step<R, Columns> right[stages];
      SharedSums<R, Rows, Columns> sums;
    };
    cuda::barrier<cuda::thread_scope_block> staged;
  };

  template <Product Kind, class R>
  __device__ __forceinline__ static void run(const ProductJob<Kind, R>& job) {
    auto& memory = *dynamic_shared<Memory<R>>();
    if (threadIdx.x == 0) init(&memory.staged, team_threads);
    __syncthreads();
    const TileCorner corner = job.template corner<StagedTile>();
    sum_steps(job, corner, memory);
    __syncthreads();
    finish_tile<Rows, Columns, 4>(job, corner, {},
                                  [&](int row, int run) { return memory.sums.run(row, run); });
  }

 private:
  template <Product Kind, class R>
  __device__ __forceinline__ static void sum_steps(const ProductJob<Kind, R>& job, const TileCorner& corner,
                                                   Memory<R>& memory) {
    using Job = ProductJob<Kind, R>;
    using Left = LeftMap<Job::left_order>;
    using Right = RightMap<Job::right_order, Columns, team_threads>;
    const int thread = static_cast<int>(threadIdx.x);
    const int depth = corner.depth;

    const Fetcher<R, Job::left_order, Left> left(job.left, corner.row, corner.first_term, depth, thread);
    const Fetcher<R, Job::right_order, Right> right(job.right, corner.column, corner.first_term, depth,
                                                    thread);
    const typename Right::template Storer<R> storer(thread);
    Run<R, Left::length> left_runs[Left::count];
    Run<R, Right::length> right_runs[Right::count], first_right_runs[Right::count];
    // Publishing waits for this thread's loads in flight, so new ones start just after it.
    const auto stage = [&](int slot, const auto& runs) {
      storer.store(memory.right[slot], runs);
      wgmma::publish_shared();
      return memory.staged.arrive();
    };

    await_earlier_kernels();
    right.load(first_right_runs, 0);
    left.load(left_runs, 0);
    if (step_depth < depth) right.load(right_runs, step_depth);
    auto staged = stage(0, first_right_runs);

    StepSums<Kind, R, Columns> sums;
    for (int slot = 0, term = 0; term < depth; term += step_depth) {
      const int next_slot = slot + 1 == stages ? 0 : slot + 1;
      const LeftTile<R, step_slices> left_tile = Left::to_tile(left_runs);
      memory.staged.wait(cuda::std::move(staged));
      if (term + step_depth < depth) {
        staged = stage(next_slot, right_runs);
        left.load(left_runs, term + step_depth);
        if (term + 2 * step_depth < depth) right.load(right_runs, term + 2 * step_depth);
      }
      sums.add(left_tile, memory.right[slot], corner);
      slot = next_slot;
    }

    __syncthreads();
    sums.store(memory.sums, thread);
  }
};

}  // namespace nnlayers::detail
