#pragma once

#include <nnlayers/cuda/tiles/full_tiles.cuh>

#include <nnlayers/cuda/tiles/runs.cuh>

// How a product's operands travel from global memory to their tiles. The order of a sum's terms, and of a
// tile's rows and columns, is ours to choose; it is chosen so that loads are wide and stores meet no bank
// twice.

namespace nnlayers::detail {

// A step covers 32 terms of the sum. Position t of slice s holds term 16 (s / 4) + 4t + s % 4.
inline constexpr int step_depth = 32;
inline constexpr int step_slices = step_depth / 4;

__device__ inline int term_at(int slice, int position) { return slice / 4 * 16 + 4 * position + slice % 4; }

// Which way an operand's memory runs. A line is one row of the left operand, or one column of the right.
enum class Order { terms_adjacent, lines_adjacent };

template <class R, Order Memory>
struct Operand {
  static constexpr bool terms_adjacent = Memory == Order::terms_adjacent;

  Matrix<const R> matrix;
  bool whole_runs;  // in every step but a short last one

  void set(Matrix<const R> to) {
    matrix = to;
    whole_runs = terms_adjacent ? has_aligned_runs(to) : has_whole_runs(to);
  }

  __host__ __device__ Index lines() const { return terms_adjacent ? matrix.rows : matrix.columns; }
  __host__ __device__ Index depth() const { return terms_adjacent ? matrix.columns : matrix.rows; }
  __device__ const R* at(Index line, Index term) const {
    return terms_adjacent ? &matrix(line, term) : &matrix(term, line);
  }

  // Asks L2 for a warpgroup's lines. The whole group calls it.
  __device__ void prefetch(Index first_line) const {
    constexpr int apart = 128 / sizeof(R);
    constexpr int across = terms_adjacent ? group_rows : group_rows / apart;
    const Index line = first_line + thread_in_group() % across * (terms_adjacent ? 1 : apart);
    if (line >= lines()) return;
#pragma unroll 1
    for (int i = thread_in_group() / across; i * (terms_adjacent ? apart : 1) < depth();
         i += group_threads / across)
      prefetch_line(at(line, i * (terms_adjacent ? apart : 1)));
  }
};

// One thread's share of each step of a tile's operand. `Map` says where its runs start.
template <class R, Order Memory, class Map>
class Fetcher {
 public:
  using Runs = Run<R, Map::length>[Map::count];

  __device__ __forceinline__ Fetcher(const Operand<R, Memory>& operand, Index first_line, Index first_term,
                                     int depth, int thread)
      : operand_(operand), lines_(narrow(operand.lines() - first_line)), depth_(depth), thread_(thread) {
    NNL_UNROLL
    for (int r = 0; r < Map::count; ++r) {
      // A line past the end reads the first instead, which needs no test; its sums are never stored.
      const int line = Map::line(thread, r);
      starts_[r] = computed_once(
          operand.at(first_line + (line < lines_ ? line : 0), first_term + Map::term(thread, r)));
    }
  }

  // Terms past the end are zero.
  __device__ __forceinline__ void load(Runs& runs, int term) const {
    const Index offset = terms_adjacent ? term : term * operand_.matrix.stride;
    if (operand_.whole_runs && term + step_depth <= depth_) {
      NNL_UNROLL
      for (int r = 0; r < Map::count; ++r) {
        if (Map::exists(thread_, r)) runs[r] = load_run<true, Map::length>(starts_[r] + offset, Map::length);
      }
    } else {
      NNL_UNROLL
      for (int r = 0; r < Map::count; ++r) {
        const int terms = Map::exists(thread_, r) ? depth_ - term - Map::term(thread_, r) : 0;
        const int inside = terms_adjacent ? terms : terms > 0 ? lines_ - Map::line(thread_, r) : 0;
        runs[r] = load_run<false, Map::length>(starts_[r] + offset, inside);
      }
    }
  }

 private:
  static constexpr bool terms_adjacent = Memory == Order::terms_adjacent;

  const Operand<R, Memory>& operand_;
  int lines_;
  int depth_;
  int thread_;
  const R* starts_[Map::count];
};

// The left operand goes straight to registers.
template <Order Memory>
struct LeftMap {
  static constexpr bool terms_adjacent = Memory == Order::terms_adjacent;
  static constexpr int length = terms_adjacent ? 4 : 2;
  static constexpr int count = 2 * step_slices / length;

  // The row that this thread's upper or lower half of the tile stands for.
  __device__ static int row(int thread, int half) {
    return thread / warp_size * 16 + (terms_adjacent ? quad() + 8 * half : 2 * quad() + half);
  }
  __device__ static bool exists(int /*thread*/, int /*run*/) { return true; }
  __device__ static int line(int thread, int run) { return row(thread, terms_adjacent ? run / 2 : 0); }
  __device__ static int term(int /*thread*/, int run) {
    return term_at(terms_adjacent ? run % 2 * 4 : run, quad_lane());
  }

  template <class R>
  __device__ __forceinline__ static LeftTile<R, step_slices> to_tile(const Run<R, length> (&runs)[count]) {
    LeftTile<R, step_slices> tile;
    NNL_UNROLL
    for (int i = 0; i < 2 * step_slices; ++i) {
      const int half = i / step_slices;
      const int slice = i % step_slices;
      tile.at[half][slice] = terms_adjacent ? runs[i / length].at[i % length] : runs[slice % count].at[half];
    }
    return tile;
  }
};

// The column of the right operand that a tile's column stands for.
template <Order Memory, int Columns>
__device__ int column_for(int in_tile) {
  constexpr int quarter = Columns / 4;
  return Memory == Order::terms_adjacent ? in_tile : in_tile % quarter * 4 + in_tile / quarter;
}

// The right operand is shared by a team of `Threads`.
template <Order Memory, int Columns, int Threads>
struct RightMap {
  static constexpr bool terms_adjacent = Memory == Order::terms_adjacent;
  static constexpr int length = 4;
  static constexpr int total = Columns * step_depth / length;
  static constexpr int count = ceil_div(total, Threads);
  static constexpr int quarter = Columns / 4;

  __device__ static bool exists(int thread, int run) {
    return (run + 1) * Threads <= total || run * Threads + thread < total;
  }
  __device__ static int line(int thread, int run) {
    const int i = run * Threads + thread;
    return terms_adjacent ? i / 64 * 8 + quad() : i / 4 % quarter * 4;
  }
  __device__ static int term(int thread, int run) { return term_at(slice(thread, run), quad_lane()); }

  // Knows where in a tile each of a thread's elements goes.
  template <class R>
  class Storer {
    using Tile = RightTile<R, Columns, step_slices>;

   public:
    __device__ __forceinline__ explicit Storer(int thread) : thread_(thread) {
      NNL_UNROLL
      for (int r = 0; r < count; ++r) {
        const int column = terms_adjacent ? line(thread, r) : line(thread, r) / 4;
        starts_[r] = computed_once(Tile::position(column, slice(thread, r), quad_lane()));
      }
    }

    __device__ __forceinline__ void store(Tile& tile, const Run<R, length> (&runs)[count]) const {
      NNL_UNROLL
      for (int r = 0; r < count; ++r) {
        if (!exists(thread_, r)) continue;
        NNL_UNROLL
        for (int i = 0; i < length; ++i) tile.set(position(r, i), runs[r].at[i]);
      }
    }

   private:
    __device__ int position(int run, int i) const {
      if constexpr (terms_adjacent) {
        return starts_[run] + Tile::position(0, i, 0);
      } else if constexpr (quarter % 8 == 0) {
        return starts_[run] + Tile::position(i * quarter, 0, 0);
      } else {
        return Tile::position(i * quarter + line(thread_, run) / 4, slice(thread_, run), quad_lane());
      }
    }

    int thread_;
    int starts_[count];
  };

 private:
  __device__ static int slice(int thread, int run) {
    const int i = run * Threads + thread;
    return terms_adjacent ? i / warp_size % 2 * 4 : i / Columns;
  }
};

}  // namespace nnlayers::detail
