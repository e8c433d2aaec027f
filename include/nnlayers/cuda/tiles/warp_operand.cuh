#pragma once

#include <nnlayers/cuda/tiles/runs.cuh>

// The operands of a product that one warp makes by itself. They go straight to registers, 16 terms at a time.

namespace nnlayers::detail {

inline constexpr int warp_step_depth = 16;

// A line is a row of the left operand or a column of the right. A quad holds Lines / 8 of them, in pieces of
// 4, 2 or 1 neighbours, so that loads and stores are wide.
template <int Lines>
struct QuadLines {
  static_assert(Lines % 8 == 0);
  static constexpr int count = Lines / 8;

  // The piece that a quad's ith line is in.
  __host__ __device__ static constexpr int length(int i) {
    return i < count / 4 * 4 ? 4 : i < count / 2 * 2 ? 2 : 1;
  }
  __host__ __device__ static constexpr int first(int i) { return i / length(i) * length(i); }

  __device__ static int line(int of_quad, int i) { return 8 * first(i) + length(i) * of_quad + i - first(i); }

  // Calls visit(first, length), both constants, for each piece.
  template <class Visit>
  __device__ __forceinline__ static void each_piece(Visit visit) {
    unrolled<count>([&](auto i) {
      if constexpr (first(i.value) == i.value) visit(i, std::integral_constant<int, length(i.value)>{});
    });
  }
};

// One step of an operand: at[i][k] is term 4 quad_lane() + k of the quad's ith line.
template <int Lines>
struct WarpStep {
  float at[Lines / 8][4];

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
    NNL_UNROLL
    for (int i = 0; i < Lines / 2; ++i) visit(at[i / 4][i % 4]);
  }
};

// Some rows of a matrix or, if `Transposed`, some columns; `Whole` if it has whole runs. Terms past the end
// load as zero. Lines past the end hold anything, which saves a test: their sums are never stored.
template <int Lines, bool Transposed, bool Whole>
class WarpOperand {
  using Map = QuadLines<Lines>;

 public:
  __device__ __forceinline__ WarpOperand(Matrix<const float> matrix, Index first_line, Index first_term,
                                         int depth)
      : stride_(matrix.stride),
        lines_(narrow((Transposed ? matrix.columns : matrix.rows) - first_line)),
        depth_(depth - 4 * quad_lane()) {
    const Index term = first_term + 4 * quad_lane();
    NNL_UNROLL
    for (int i = 0; i < Map::count; ++i) {
      const Index line = first_line + (Map::line(quad(), i) < lines_ ? Map::line(quad(), i) : 0);
      starts_[i] = Transposed ? &matrix(term, line) : &matrix(line, term);
    }
  }

  // For a matrix in global memory: works its addresses out here, rather than in each turn of a loop.
  __device__ __forceinline__ void fix_addresses() {
    NNL_UNROLL
    for (int i = 0; i < Map::count; ++i) {
      if (!Transposed || Map::first(i) == i) starts_[i] = computed_once(starts_[i]);
    }
  }

  template <int First, int Length>
  __device__ __forceinline__ void load_piece(WarpStep<Lines>& step, int term) const {
    NNL_UNROLL
    for (int r = 0; r < (Transposed ? 4 : Length); ++r) {
      if constexpr (Transposed) {
        const int inside = Whole ? Length : lines_ - Map::line(quad(), First);
        const auto run =
            load_run<Whole, Length>(starts_[First] + (term + r) * stride_, term + r < depth_ ? inside : 0);
        NNL_UNROLL
        for (int i = 0; i < Length; ++i) step.at[First + i][r] = run.at[i];
      } else {
        const auto run = load_run<Whole, 4>(starts_[First + r] + term, depth_ - term);
        NNL_UNROLL
        for (int k = 0; k < 4; ++k) step.at[First + r][k] = run.at[k];
      }
    }
  }

  __device__ __forceinline__ WarpStep<Lines> load(int term) const {
    WarpStep<Lines> step;
    Map::each_piece([&](auto first, auto length) { load_piece<first.value, length.value>(step, term); });
    return step;
  }

 private:
  const float* starts_[Map::count];
  Index stride_;
  int lines_;
  int depth_;
};

}  // namespace nnlayers::detail
