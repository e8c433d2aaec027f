#pragma once

#include <array>
#include <limits>
#include <utility>

#include "kernel_tables.hpp"
#include "simd/halves.hpp"
#include "simd/vector_math.hpp"

// One row spread over the lanes, as losses and row formulas see it.

namespace nnlayers::detail::cpu::NNL_SET {

// This many elements are summed in R; such runs are summed in f64.
template <class R>
inline constexpr Index summed_run = Index{64} * lanes<R>;

// Of `at(i, Whole or Part)` over a row. Both come back in every lane.
template <class R, class At>
NNL_INLINE Vector<R> row_sum(Index width, At at) {
  double total = 0;
  for (Index first = 0; first < width; first += summed_run<R>) {
    Vector<R> sums(R(0));
    for_vectors<R>(smaller(summed_run<R>, width - first),
                   [&](Index i, auto part) { sums += part.or_else(at(first + i, part), Vector<R>(R(0))); });
    total += sum_of_lanes(sums);
  }
  return Vector<R>(static_cast<R>(total));
}

template <class R, class At>
NNL_INLINE Vector<R> row_max(Index width, At at) {
  Vector<R> peaks(-std::numeric_limits<R>::infinity());
  for_vectors<R>(width, [&](Index i, auto part) { peaks = larger(peaks, part.or_else(at(i, part), peaks)); });
  return Vector<R>(max_of_lanes(peaks));
}

// See math/row_formulas.hpp.
template <class R, bool SpreadsFirst, int... Input>
struct FormulaRow {
  using value_type = Vector<R>;

  R* y;
  std::array<const R*, sizeof...(Input)> x;
  Index width;
  R one_over_width;
  bool passes_caches = false;
  Vector<R> spread = SpreadsFirst ? Vector<R>(*x[0]) : Vector<R>(R(0));

  NNL_INLINE Vector<R> share() const { return Vector<R>(one_over_width); }
  NNL_INLINE Vector<R> first() const { return Vector<R>(*x[0]); }

  template <class F>
  NNL_INLINE auto on_lanes(F f) const {
    return [&, f]([[maybe_unused]] Index i, [[maybe_unused]] auto part) {
      return f((SpreadsFirst && Input == 0 ? spread : part.load(x[Input] + i))...);
    };
  }
  template <class F>
  NNL_INLINE Vector<R> sum(F f) const {
    return row_sum<R>(width, on_lanes(f));
  }
  template <class F>
  NNL_INLINE Vector<R> max(F f) const {
    return row_max<R>(width, on_lanes(f));
  }
  template <class F>
  NNL_INLINE void set(F f) const {
    const auto put = [&]<class Access>(Index i, Access part) {
      // Beside loads, this would cost more in the cache than it gains outside.
      if constexpr (sizeof...(Input) == 0 && std::is_same_v<Access, Whole<R>>) prefetch_ahead(y + i);
      part.store(y + i, Vector<R>(on_lanes(f)(i, part)));
    };
    passes_caches ? for_vectors<R, Streamed<R>>(width, put) : for_vectors<R>(width, put);
  }
};

// The same for 16-bit elements, which only element-wise formulas meet.
template <Half T, bool SpreadsFirst, int... Input>
struct HalfRow {
  T* y;
  std::array<const T*, sizeof...(Input)> x;
  Index width;

  template <class F>
  NNL_INLINE void set(F f) const {
    if (width < two_vectors) {
      for (Index i = 0; i < width; ++i) y[i] = T(f(f32{x[Input][SpreadsFirst && Input == 0 ? 0 : i]}...));
      return;
    }
    const Vector<f32> spread(SpreadsFirst ? f32{*x[0]} : 0);
    const auto results = [&](Index i) {
      const TwoVectors inputs[]{SpreadsFirst && Input == 0 ? TwoVectors{spread, spread}
                                                           : load_two(x[Input] + i)...};
      return TwoVectors{f(inputs[Input][0]...), f(inputs[Input][1]...)};
    };
    // The last vectors overlap those before. They are read first, since y may be an input.
    const Index last = width - two_vectors;
    const TwoVectors end = results(last);
    for (Index i = 0; i < last; i += two_vectors) store_two(y + i, results(i));
    store_two(y + last, end);
  }
};

template <class F, class Row>
NNL_INLINE void apply_to_row(const F& formula, const Row& row) {
  formula(row);
}

// The exponentials are most of the work, so they wait in y for their sum instead of being worked out twice.
template <class R>
NNL_INLINE void apply_to_row(const ops::SoftmaxRow& /*formula*/, const FormulaRow<R, false, 0>& row) {
  using V = Vector<R>;
  const V peak = row.max([](V x) { return x; });
  const V scale = V(R(1)) / row_sum<R>(row.width, [&](Index i, auto part) {
                    const V term = math::exp(part.load(row.x[0] + i) - peak);
                    part.store(row.y + i, term);
                    return term;
                  });
  FormulaRow<R, false, 0>{row.y, {row.y}, row.width, row.one_over_width}.set(
      [=](V term) { return term * scale; });
}

template <class F, class R>
[[gnu::flatten]] void each_row(const void* options, const Piece<R>& piece) {
  const Matrix<R> y = piece.y;
  const F formula = *static_cast<const F*>(options);
  [[maybe_unused]] const Real<R> share = 1 / static_cast<Real<R>>(y.columns);
  const auto run = [&]<bool Spreads, int... Input>(std::bool_constant<Spreads>,
                                                   std::integer_sequence<int, Input...>) {
    // Copies, which no store can change.
    [[maybe_unused]] const std::array<Matrix<const R>, F::inputs> x{piece.x[Input]...};
    [[maybe_unused]] const bool passes_caches = piece.passes_caches;
    for (Index i = 0; i < y.rows; ++i) {
      if constexpr (Half<R>) {
        formula(HalfRow<R, Spreads, Input...>{y.row(i), {x[Input].row(i)...}, y.columns});
      } else {
        apply_to_row(formula, FormulaRow<R, Spreads, Input...>{
                                  y.row(i), {x[Input].row(i)...}, y.columns, share, passes_caches});
      }
    }
  };
  constexpr auto inputs = std::make_integer_sequence<int, F::inputs>{};
  if constexpr (spreads_column<F>) {
    if (piece.x[0].columns == 1) return run(std::true_type{}, inputs);
  }
  run(std::false_type{}, inputs);
}

}  // namespace nnlayers::detail::cpu::NNL_SET
