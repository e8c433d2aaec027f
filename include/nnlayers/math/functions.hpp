#pragma once

#include <cmath>
#include <type_traits>

#include <nnlayers/core/annotations.hpp>

// The functions that formulas are written in. One formula then serves a CUDA thread, a CPU scalar and a CPU
// vector. Write constants as T(0.5), and choices with `select`, since a vector cannot branch.

namespace nnlayers {
namespace detail {

// Specialised for each vector type, with a static member for each function below.
template <class Vector>
struct VectorMath {};

}  // namespace detail

namespace math {

#define NNL_MATH_FUNCTION(name)                  \
  template <class T>                             \
  NNL_HOST_DEVICE T name(T x) {                  \
    if constexpr (std::is_floating_point_v<T>) { \
      return std::name(x);                       \
    } else {                                     \
      return detail::VectorMath<T>::name(x);     \
    }                                            \
  }
NNL_MATH_FUNCTION(abs)
NNL_MATH_FUNCTION(sqrt)
NNL_MATH_FUNCTION(exp)
NNL_MATH_FUNCTION(expm1)
NNL_MATH_FUNCTION(log)
NNL_MATH_FUNCTION(log1p)
NNL_MATH_FUNCTION(tanh)
NNL_MATH_FUNCTION(erf)
NNL_MATH_FUNCTION(sin)
NNL_MATH_FUNCTION(cos)
#undef NNL_MATH_FUNCTION

template <class Condition, class T>
NNL_HOST_DEVICE T select(Condition condition, T if_true, T if_false) {
  if constexpr (std::is_floating_point_v<T>) {
    return condition ? if_true : if_false;
  } else {
    return detail::VectorMath<T>::select(condition, if_true, if_false);
  }
}

// Unlike fmax and fmin, these keep a NaN. A vector type may have a quicker form.
template <class T>
NNL_HOST_DEVICE T at_least(T x, T floor) {
  if constexpr (requires { detail::VectorMath<T>::at_least(x, floor); }) {
    return detail::VectorMath<T>::at_least(x, floor);
  } else {
    return math::select(x < floor, floor, x);
  }
}
template <class T>
NNL_HOST_DEVICE T at_most(T x, T ceiling) {
  if constexpr (requires { detail::VectorMath<T>::at_most(x, ceiling); }) {
    return detail::VectorMath<T>::at_most(x, ceiling);
  } else {
    return math::select(x > ceiling, ceiling, x);
  }
}
template <class T>
NNL_HOST_DEVICE T clamp(T x, T floor, T ceiling) {
  return math::at_most(math::at_least(x, floor), ceiling);
}

template <class T>
NNL_HOST_DEVICE T sigmoid(T x) {
  return T(1) / (T(1) + math::exp(-x));
}

// log(1 + exp(x)), without overflow.
template <class T>
NNL_HOST_DEVICE T softplus(T x) {
  return math::at_least(x, T(0)) + math::log1p(math::exp(-math::abs(x)));
}

// Exact at both ends, between finite numbers: tau = 1 gives `to`.
template <class T>
NNL_HOST_DEVICE T lerp(T from, T to, T tau) {
  return math::select(tau < T(0.5), from + tau * (to - from), to - (T(1) - tau) * (to - from));
}

}  // namespace math
}  // namespace nnlayers
