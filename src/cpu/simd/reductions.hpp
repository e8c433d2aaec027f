#pragma once

#include "simd/rows.hpp"

// The built-in reductions of one row of a piece.

namespace nnlayers::detail::cpu::NNL_SET {

// The plain loop, which the compiler vectorises for this instruction set.
template <class Reduction, class R>
NNL_INLINE auto partial_of_row(const Reduction& reduction, const Piece<R>& piece, Index row) {
  constexpr int inputs = std::is_same_v<decltype(reduction.map), ops::WideProduct> ? 2 : 1;
  return fold_row<4 * lanes<f64>, inputs>(reduction, piece, row);
}

// The compiler's own loop would load whole vectors and then split them, which takes longer than widening
// them.
NNL_INLINE double partial_of_row(const ops::SumOfProducts& reduction, const Piece<f32>& piece, Index row) {
  constexpr int run = 8 * lanes<f64>;
  const auto widened = [&](int input, Index column) {
    Native<f32, lanes<f64>> narrow;
    std::memcpy(&narrow, &piece.x[input](row, column), sizeof narrow);
    return __builtin_convertvector(narrow, Native<f64, lanes<f64>>);
  };
  const Index whole = piece.positions.columns / run * run;
  Native<f64, lanes<f64>> sums[4] = {};
  for (Index first = 0; first < whole; first += run) {
    NNL_UNROLL
    for (int i = 0; i < run; i += lanes<f64>)
      sums[i / lanes<f64> % 4] += widened(0, first + i) * widened(1, first + i);
  }
  return sum_of_lanes(std::bit_cast<Vector<f64>>((sums[0] + sums[1]) + (sums[2] + sums[3]))) +
         fold_row<2, 2>(reduction, piece, row, whole);
}

// Widening every element would bound these sums. Their terms cannot cancel, so short runs lose little in f32,
// and the row is summed again only if it left f32's range.
template <class Map, class Finish>
  requires std::is_same_v<Map, ops::WideMagnitude> || std::is_same_v<Map, ops::WideSquare>
NNL_INLINE double partial_of_row(const ops::Reduction<double, Map, ops::Plus, Finish>& reduction,
                                 const Piece<f32>& piece, Index row) {
  constexpr Index run = Index{32} * lanes<f32>;
  const f32* const x = piece.x[0].row(row);
  const Index width = piece.positions.columns;
  const Index whole = width / run * run;
  double total = 0;
  // Each sum has a quarter of the row: memory serves four streams faster than one.
  const Index quarter = whole / 4;
  for (Index first = 0; first < quarter; first += run / 4) {
    Vector<f32> sums[4];
    NNL_UNROLL
    for (int i = 0; i < run / lanes<f32>; ++i) {
      const Vector<f32> term = Map::of(load(x + i % 4 * quarter + first + i / 4 * lanes<f32>));
      sums[i % 4] = i < 4 ? term : sums[i % 4] + term;
    }
    total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  const bool in_range = total > 0x1p-60 && total < std::numeric_limits<double>::infinity();
  return (in_range ? total : 0) + fold_row<4 * lanes<f64>, 1>(reduction, piece, row, in_range ? whole : 0);
}

// The sum says whether the squares were ordinary ones. If not, the row is summed again, all of it scaled.
NNL_INLINE ops::SplitSquares partial_of_row(const ops::EuclideanNorm<f64>& /*reduction*/,
                                            const Piece<f64>& piece, Index row) {
  using ops::SplitSquares;
  const auto squares = [&](double factor) {
    const auto square = [=](double x) { return ops::WideSquare{}(x * factor); };
    return fold_row<8 * lanes<f64>, 1>(ops::Reduction<double, decltype(square), ops::Plus>{0, square, {}},
                                       piece, row);
  };
  const double sum = squares(1);
  if (!(sum < 0x1p-800 || sum > 0x1p800)) return {.ordinary = sum};
  const double scaled = squares(sum < 1 ? SplitSquares::lift : 1 / SplitSquares::lift);
  return sum < 1 ? SplitSquares{.tiny = scaled} : SplitSquares{.huge = scaled};
}

template <ops::Contest Kind, class R>
NNL_INLINE Index winner_of_few(const R* x, Index width) {
  Index winner = 0;
  R best = ops::score_in<Kind>(x[0]);
#pragma GCC unroll 1  // unrolled, the choices become branches that cannot be predicted
  for (Index i = 1; i < width; ++i) {
    const R score = ops::score_in<Kind>(x[i]);
    if (__builtin_isunordered(score, best)) return __builtin_isnan(best) ? winner : i;
    winner += (i - winner) & -Index{score > best};
    best = score > best ? score : best;
  }
  return winner;
}

// One pass finds the winning score, and a second stops where that first comes.
template <ops::Contest Kind, class R>
NNL_INLINE Index winner_of_many(const R* x, Index width) {
  using V = Vector<R>;
  const auto score = [&](Index i, auto part) {
    return part.or_else(ops::score_in<Kind>(part.load(x + i)), V(ops::Candidate<R>{}.score));
  };
  xsimd::batch_bool<R> has_nan(false);
  const V best = row_max<R>(width, [&](Index i, auto part) {
    has_nan = has_nan | xsimd::isnan(score(i, part));
    return score(i, part);
  });
  const bool nan_wins = xsimd::any(has_nan);
  for (Index first = 0;; first += lanes<R>) {
    const V scores = score(first, part_of<R>(width - first));
    const auto wins = nan_wins ? xsimd::isnan(scores) : scores == best;
    if (!xsimd::any(wins)) continue;
    const auto lane = -max_of_lanes(-xsimd::select(wins, lane_numbers<R>(), V(R(lanes<R>))));
    return first + static_cast<Index>(lane);
  }
}

// The compiler cannot vectorise a contest.
template <ops::Contest Kind, class R>
NNL_INLINE auto partial_of_row(const ops::WinningPosition<Kind, R>& contest, const Piece<R>& piece,
                               Index row) {
  const R* const x = piece.x[0].row(row);
  const Index width = piece.positions.columns;
  const Index column = width < 16 ? winner_of_few<Kind>(x, width) : winner_of_many<Kind>(x, width);
  return contest.map(piece.first_position + piece.positions.offset(row, column), x[column]);
}

template <class Reduction, class R>
[[gnu::flatten]] void reduce_row(const Piece<R>& piece, Index row, void* partial) {
  const Reduction reduction{};
  *static_cast<decltype(reduction.identity)*>(partial) = partial_of_row(reduction, piece, row);
}

}  // namespace nnlayers::detail::cpu::NNL_SET
