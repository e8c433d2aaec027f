#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include <nnlayers/core/element.hpp>
#include <nnlayers/core/integer.hpp>
#include <nnlayers/math/elementwise.hpp>

namespace nnlayers::detail::ops {

// finish(combine(map(x...), map(x...), ...)), in an order that the device chooses.
template <class Partial, class Map, class Combine, class Finish = Same>
struct Reduction {
  Partial identity;
  Map map;
  Combine combine;
  Finish finish = {};
};

// Sums are in f64, in which no f32 product overflows and a long sum keeps its digits.
struct WideMagnitude {
  template <class T>
  NNL_HOST_DEVICE static T of(T x) {
    return math::abs(x);
  }
  NNL_HOST_DEVICE double operator()(double x) const { return of(x); }
};

struct WideProduct {
  NNL_HOST_DEVICE double operator()(double a, double b) const { return a * b; }
};

struct WideSquare {
  template <class T>
  NNL_HOST_DEVICE static T of(T x) {
    return x * x;
  }
  NNL_HOST_DEVICE double operator()(double x) const { return of(x); }
};

using SumOfMagnitudes = Reduction<double, WideMagnitude, Plus>;
using SumOfProducts = Reduction<double, WideProduct, Plus>;

struct Root {
  NNL_HOST_DEVICE double operator()(double sum) const { return math::sqrt(sum); }
};

// Blue's method for f64, which has no wider type: tiny and huge numbers are scaled and summed apart.
struct SplitSquares {
  static constexpr double lift = 0x1p600;

  double tiny = 0;
  double ordinary = 0;
  double huge = 0;

  NNL_HOST_DEVICE SplitSquares operator+(const SplitSquares& more) const {
    return {tiny + more.tiny, ordinary + more.ordinary, huge + more.huge};
  }

  struct Of {
    NNL_HOST_DEVICE SplitSquares operator()(double x) const {
      if (math::abs(x) < 0x1p-400) return {WideSquare{}(x * lift), 0, 0};
      if (math::abs(x) > 0x1p400) return {0, 0, WideSquare{}(x / lift)};
      return {0, x * x, 0};
    }
  };

  struct Root {
    NNL_HOST_DEVICE double operator()(const SplitSquares& sums) const {
      if (sums.huge > 0) return math::sqrt(sums.huge + sums.ordinary / lift / lift) * lift;
      return Hypot{}(math::sqrt(sums.ordinary), math::sqrt(sums.tiny) / lift);
    }
  };
};

template <class R>
using EuclideanNorm = std::conditional_t<std::is_same_v<R, f64>,
                                         Reduction<SplitSquares, SplitSquares::Of, Plus, SplitSquares::Root>,
                                         Reduction<double, WideSquare, Plus, Root>>;

// An element in a contest for the highest score.
template <class R>
struct Candidate {
  R score = -std::numeric_limits<R>::infinity();
  Index position = std::numeric_limits<Index>::max();
};

enum class Contest { largest, largest_magnitude, smallest_magnitude };

template <Contest Kind, class R>
NNL_HOST_DEVICE R score_in(R x) {
  return Kind == Contest::largest ? x : Kind == Contest::largest_magnitude ? math::abs(x) : -math::abs(x);
}

template <Contest Kind>
struct Enter {
  static constexpr bool takes_position = true;
  template <class R>
  NNL_HOST_DEVICE Candidate<R> operator()(Index position, R x) const {
    return {score_in<Kind>(x), position};
  }
};

// Whether a score takes the lead from one that came before it. A NaN beats every number, as in PyTorch.
template <class R>
NNL_HOST_DEVICE bool displaces(R later, R earlier) {
  const bool earlier_is_nan = std::isnan(earlier);
  return !(later <= earlier) & !earlier_is_nan;
}

// The earlier of two equals wins.
struct Winner {
  template <class R>
  NNL_HOST_DEVICE Candidate<R> operator()(Candidate<R> a, Candidate<R> b) const {
    // With no short circuits, this compiles to no branches.
    const bool b_leads = displaces(b.score, a.score);
    const bool a_leads = displaces(a.score, b.score);
    const bool b_wins = b_leads | (!a_leads & (b.position < a.position));
    return {b_wins ? b.score : a.score, b_wins ? b.position : a.position};
  }
};

struct PositionOf {
  template <class R>
  NNL_HOST_DEVICE Index operator()(Candidate<R> winner) const {
    return winner.position;
  }
};

template <Contest Kind, class R>
using WinningPosition = Reduction<Candidate<R>, Enter<Kind>, Winner, PositionOf>;

}  // namespace nnlayers::detail::ops
