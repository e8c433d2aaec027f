#pragma once

#include <bit>

#include <nnlayers/cuda/ops/runs.cuh>

// How a kernel's threads share out the elements of a matrix, when any order will do.

namespace nnlayers::detail::ops {

// Some columns of every row, cut into turns of `Runs` runs. Neighbouring turns touch neighbouring memory.
// The last `RowInputs` inputs repeat one row. If there are any, turns go down the rows, and load those once.
template <int Length, int Runs, int RowInputs = 0>
class Walk {
 public:
  static constexpr int length = Length;
  static constexpr Repeats repeats = RowInputs > 0 ? Repeats::none : Repeats::any;

  template <class T, int Count>
  Walk(const StridedInputs<T, Count>& x, Index first_column, Index end_column)
      : first_column_(first_column), end_column_(end_column), rows_(x.positions.rows) {
    const Index runs = (end_column - first_column) / Length;
    const bool crosses =
        std::any_of(x.at, x.at + Count, [](const Layout& input) { return input.runs_down_columns(); });
    if (Length == 1 && crosses && std::min(rows_, runs) >= patch_columns) {
      way_ = Way::patches;
      across_ = ceil_div(runs, patch_columns);
      turns_ = ceil_div(rows_, patch_rows * Runs) * across_ * group;
      step_.rows = patch_rows;
    } else if (RowInputs == 0 && (rows_ == 1 || runs >= 4 * group * Runs)) {
      way_ = Way::along_rows;
      across_ = ceil_div(runs, group * Runs);
      turns_ = rows_ * across_ * group;
      step_.columns = group * Length;
    } else {
      way_ = Way::bands;
      across_ = runs;
      step_.rows = std::bit_floor(static_cast<unsigned>(std::clamp<Index>(rows_ / Runs, 1, group)));
      turns_ = ceil_div(rows_, step_.rows * Runs) * step_.rows * across_;
    }
  }

  NNL_HOST_DEVICE Index turns() const { return turns_; }

  // See Turn::take. A turn may be empty.
  template <class R, class T, int Count, class Visit>
  __device__ __forceinline__ void take(Index turn, const StridedInputs<T, Count>& x, Visit visit) const {
    const Place first = start_of(turn);
    if (first.row >= rows_ || first.column >= end_column_) return;
    const Index room = way_ == Way::along_rows ? end_column_ - first.column : rows_ - first.row;
    Turn{first, step_, room}.template take<R, Length, Runs, repeats, RowInputs>(x, visit);
  }

 private:
  enum class Way {
    along_rows,  // a group of turns covers a stretch of one long row
    bands,       // a turn takes the same run from each of `Runs` neighbouring bands of rows
    patches,     // an input is transposed, so a group covers a patch that has whole sectors both ways
  };

  static constexpr int group_bits = 8;
  static constexpr int group = 1 << group_bits;
  static constexpr int patch_columns = 32;
  static constexpr int patch_rows = group / patch_columns;  // for each run of a turn
  static constexpr int strip_columns = 8;                   // a warp's share of a patch's width

  __device__ __forceinline__ Place start_of(Index turn) const {
    const Index piece = way_ == Way::bands ? turn : turn >> group_bits;
    const Index down = rows_ == 1 ? 0 : piece / across_;
    const Index along = piece - down * across_;
    const int member = static_cast<int>(turn) & (group - 1);
    if (Length == 1 && way_ == Way::patches) {
      const int strip = member / (strip_columns * patch_rows);
      return {down * (patch_rows * Runs) + member / strip_columns % patch_rows,
              first_column_ + along * patch_columns + strip * strip_columns + member % strip_columns};
    }
    if (way_ == Way::along_rows) return {down, first_column_ + (along * (group * Runs) + member) * Length};
    const Index in_band = down & (step_.rows - 1);
    return {(down - in_band) * Runs + in_band, first_column_ + along * Length};
  }

  Way way_;
  Index first_column_;
  Index end_column_;
  Index rows_;
  Index across_;  // groups side by side, or turns in bands
  Index turns_;
  Step step_;
};

// Calls `launch(Walk)` for the full runs of each row, and then for the elements left over. A turn has a few
// full runs, or `Singles` elements.
template <int Length, int Singles, int RowInputs = 0, class T, int Count, class Launch>
void split_into_walks(const StridedInputs<T, Count>& x, bool output_allows_runs, Launch launch) {
  using InRuns = Walk<Length, (RowInputs > 0 ? 4 : 2), RowInputs>;
  const bool aligned = output_allows_runs && allows_runs<Length, InRuns::repeats>(x, Count - RowInputs);
  // Below this many elements a second launch costs more than full runs save.
  constexpr Index least_to_split = Index{1} << 20;
  const Layout& shape = x.positions;
  if (shape.size() == 0) return;
  const bool uses_runs = aligned && (shape.columns % Length == 0 || shape.size() >= least_to_split);
  const Index in_runs = uses_runs ? shape.columns / Length * Length : 0;
  if (in_runs > 0) launch(InRuns(x, 0, in_runs));
  if (in_runs < shape.columns) launch(Walk<1, Singles, RowInputs>(x, in_runs, shape.columns));
}

}  // namespace nnlayers::detail::ops
