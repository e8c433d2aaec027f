#pragma once

#include "simd/rows.hpp"

// The built-in reductions of one row of a piece.

namespace nnlayers::detail::cpu::NNL_SET {

// The plain loop, which the compiler vectorises for this instruction set.
template <class Reduction, class R>
NNL_INLINE auto partial_of_row(const Reduction& reduction, const Piece<R>& piece, Index row) {
  constexpr int inputs = std::is_invocable_v<decltype(reduction.map), R, R> ? 2 : 1;
  return fold_row<4 * lanes<f64>, inputs>(reduction, piece, row);
}

template <class T>
concept SummedAsF32 = std::is_same_v<Real<T>, f32>;

// Half a vector of f32, as f64.
NNL_INLINE Vector<f64> widened(const void* numbers, int half) {
  Native<f32, lanes<f64>> narrow;
  std::memcpy(&narrow, static_cast<const f32*>(numbers) + half * lanes<f64>, sizeof narrow);
  return std::bit_cast<Vector<f64>>(__builtin_convertvector(narrow, Native<f64, lanes<f64>>));
}

// Adds the products of two vectors' elements.
template <SummedAsF32 T>
NNL_INLINE void add_products(Vector<f64> (&sums)[4], const T* a, const T* b) {
  if constexpr (Half<T>) {
    const TwoVectors left = load_two(a), right = load_two(b);
    NNL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto product = native(left[i / 2] * right[i / 2]);  // exact, unless it leaves f32's range
      sums[i] += widened(&product, i % 2);
    }
  } else {
    // The compiler's own loop would load whole vectors and then split them, which takes longer than widening
    // them.
    NNL_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] += widened(a, i) * widened(b, i);
  }
}

// Whether f32's range can have done a sum no harm.
NNL_INLINE bool is_in_range(double sum) {
  return std::abs(sum) > 0x1p-60 && std::abs(sum) < std::numeric_limits<double>::infinity();
}

template <SummedAsF32 T>
NNL_INLINE double partial_of_row(const ops::SumOfProducts& reduction, const Piece<T>& piece, Index row) {
  const T* const a = piece.x[0].row(row);
  const T* const b = piece.x[1].row(row);
  const Index whole = piece.positions.columns / two_vectors * two_vectors;
  Vector<f64> sums[4] = {0.0, 0.0, 0.0, 0.0};
#pragma GCC unroll 2
  for (Index first = 0; first < whole; first += two_vectors) {
    if constexpr (lanes<f32> == 16 && !Half<T>) prefetch_ahead(a + first), prefetch_ahead(b + first);
    add_products(sums, a + first, b + first);
  }
  const double total = sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  if (std::is_same_v<T, bf16> && !is_in_range(total))
    return fold_row<4 * lanes<f64>, 2>(reduction, piece, row);
  return total + fold_row<2, 2>(reduction, piece, row, whole);
}

// Widening every element would bound these sums. Their terms cannot cancel, so short runs lose little in f32,
// and the row is summed again only if it left f32's range.
template <class Map, class Finish, SummedAsF32 T>
  requires std::is_same_v<Map, ops::WideMagnitude> || std::is_same_v<Map, ops::WideSquare>
NNL_INLINE double partial_of_row(const ops::Reduction<double, Map, ops::Plus, Finish>& reduction,
                                 const Piece<T>& piece, Index row) {
  constexpr Index run = Index{16} * two_vectors;
  const T* const x = piece.x[0].row(row);
  const auto terms = [=](Index i) {
    const TwoVectors both = load_two(x + i);
    return Map::of(both[0]) + Map::of(both[1]);
  };
  const Index width = piece.positions.columns;
  Index done = width / run * run;
  double total = 0;
  // Each sum has a quarter of the row: memory serves four streams faster than one.
  const Index quarter = done / 4;
  for (Index first = 0; first < quarter; first += run / 4) {
    Vector<f32> sums[4];
    NNL_UNROLL
    for (int i = 0; i < run / two_vectors; ++i) {
      const Vector<f32> next = terms(i % 4 * quarter + first + i / 4 * two_vectors);
      sums[i % 4] = i < 4 ? next : sums[i % 4] + next;
    }
    total += sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  Vector<f32> rest(0.0F);
  for (; done + two_vectors <= width; done += two_vectors) rest += terms(done);
  total += sum_of_lanes(rest);
  return is_in_range(total) ? total + fold_row<2, 1>(reduction, piece, row, done)
                            : fold_row<4 * lanes<f64>, 1>(reduction, piece, row);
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
