#pragma once

#include <nnlayers/core/integer.hpp>
#include <nnlayers/math/functions.hpp>

// Formulas that need a whole row. As with a loss, the row may be spread over lanes or threads, so it is
// reached only through functions of one element of each input: row.sum(f), row.max(f), and last row.set(f).
// row.share() is 1 / width, and row.first() the first element of the first input.

namespace nnlayers::detail::ops {

struct SoftmaxRow {
  static constexpr int inputs = 1;

  template <class Row, class T = typename Row::value_type>
  NNL_HOST_DEVICE void operator()(Row& row) const {
    const T peak = row.max([](T x) { return x; });
    const T scale = T(1) / row.sum([=](T x) { return math::exp(x - peak); });
    row.set([=](T x) { return math::exp(x - peak) * scale; });
  }
};

// (y, dy) to dx
struct SoftmaxRowSlopes {
  static constexpr int inputs = 2;

  template <class Row, class T = typename Row::value_type>
  NNL_HOST_DEVICE void operator()(Row& row) const {
    const T shared = row.sum([](T y, T dy) { return y * dy; });
    row.set([=](T y, T dy) { return y * (dy - shared); });
  }
};

// Brings values to mean 0 and variance 1.
template <class T>
struct Standardised {
  T mean;
  T scale;

  NNL_HOST_DEVICE static T scale_for(T variance, T epsilon) { return T(1) / math::sqrt(variance + epsilon); }

  // Of the first of three inputs. The variance takes a pass of its own, since a mean of squares would cancel.
  template <class Row>
  NNL_HOST_DEVICE static Standardised of_row(Row& row, T epsilon) {
    // Measured from one of the elements, a constant row's mean is exact. The scale would magnify its error.
    const T origin = row.first();
    const T mean = origin + row.sum([=](T x, T, T) { return x - origin; }) * row.share();
    const T variance = row.sum([=](T x, T, T) { return (x - mean) * (x - mean); }) * row.share();
    return {mean, scale_for(variance, epsilon)};
  }

  NNL_HOST_DEVICE T operator()(T x) const { return (x - mean) * scale; }

  // The gradient at x, given dy at the result, and the means of dy and of dy times the result.
  NNL_HOST_DEVICE T slope(T x, T dy, T mean_dy, T mean_product) const {
    return scale * (dy - mean_dy - (*this)(x)*mean_product);
  }
};

// (x, gain, shift) to y
template <class R>
struct LayerNormRow {
  static constexpr int inputs = 3;
  R epsilon;

  template <class Row, class T = typename Row::value_type>
  NNL_HOST_DEVICE void operator()(Row& row) const {
    const auto standard = Standardised<T>::of_row(row, T(epsilon));
    row.set([=](T x, T gain, T shift) { return standard(x) * gain + shift; });
  }
};

// (x, gain, dy) to dx
template <class R>
struct LayerNormRowSlopes {
  static constexpr int inputs = 3;
  R epsilon;

  template <class Row, class T = typename Row::value_type>
  NNL_HOST_DEVICE void operator()(Row& row) const {
    const auto standard = Standardised<T>::of_row(row, T(epsilon));
    const T mean_dy = row.sum([](T, T gain, T dy) { return gain * dy; }) * row.share();
    const T mean_product = row.sum([=](T x, T gain, T dy) { return gain * dy * standard(x); }) * row.share();
    row.set([=](T x, T gain, T dy) { return standard.slope(x, gain * dy, mean_dy, mean_product); });
  }
};

}  // namespace nnlayers::detail::ops
