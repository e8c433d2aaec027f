#pragma once

#include <cmath>
#include <type_traits>

#include <nnlayers/math/activations.hpp>

// The functors of the element-wise operations. They see 16-bit elements as f32.

namespace nnlayers::detail::ops {

// Such a functor is given the element's number, counted row by row, before the values.
template <class F>
concept TakesPosition = F::takes_position;

// How many of a functor's last inputs must each repeat one row. A GPU then loads those less often.
template <class F>
inline constexpr int row_inputs_of = 0;

template <class R>
struct Constant {
  R value;
  NNL_HOST_DEVICE R operator()() const { return value; }
};

struct Same {
  template <class T>
  NNL_HOST_DEVICE T operator()(T x) const {
    return x;
  }
};

struct Plus {
  template <class T>
  NNL_HOST_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Minus {
  template <class R>
  NNL_HOST_DEVICE R operator()(R a, R b) const {
    return a - b;
  }
};

struct Times {
  template <class R>
  NNL_HOST_DEVICE R operator()(R a, R b) const {
    return a * b;
  }
};

template <class R>
struct Scaled {
  R factor;
  template <class T>
  NNL_HOST_DEVICE T operator()(T x) const {
    return T(factor) * x;
  }
};

template <class R>
struct ScaledPlus {
  R factor;
  template <class T>
  NNL_HOST_DEVICE T operator()(T x, T y) const {
    return T(factor) * x + y;
  }
};

// As in BLAS, a factor of 0 ignores even a NaN in c.
template <class R>
struct ProductPlusScaled {
  R of_product;
  R of_c;
  template <class T>
  NNL_HOST_DEVICE T operator()(T x, T y, T c) const {
    return T(of_product) * x * y + (of_c == 0 ? T(0) : T(of_c) * c);
  }
};

// The hypotenuse of sides that are not negative, given what it is if both are finite.
template <class R>
NNL_HOST_DEVICE R unless_infinite(R a, R b, R hypotenuse) {
  const R infinity(INFINITY);
  return math::select(a == infinity, a, math::select(b == infinity, b, hypotenuse));
}

// Only a ratio of at most 1 is squared, so nothing overflows or underflows on the way.
struct Hypot {
  template <class R>
  NNL_HOST_DEVICE R operator()(R a, R b) const {
    a = math::abs(a);
    b = math::abs(b);
    const R larger = math::select(a < b, b, a);
    const R ratio = math::select(a < b, a, b) / math::select(larger == R(0), R(1), larger);
    return unless_infinite(a, b, larger * math::sqrt(R(1) + ratio * ratio));
  }
};

// f32 holds the square of any f16.
struct HypotOfF16 {
  template <class R>
  NNL_HOST_DEVICE R operator()(R a, R b) const {
    return unless_infinite(math::abs(a), math::abs(b), math::sqrt(a * a + b * b));
  }
};

// Prelu's output, or with dy for `value`, its input's gradient.
struct Leaked {
  template <class R>
  NNL_HOST_DEVICE R operator()(R x, R leak, R value) const {
    return math::select(x > R(0), value, leak * value);
  }
  template <class R>
  NNL_HOST_DEVICE R operator()(R x, R leak) const {
    return (*this)(x, leak, x);
  }
};

struct LeakGradient {
  template <class R>
  NNL_HOST_DEVICE R operator()(R x, R dy) const {
    return math::select(x > R(0), R(0), x * dy);
  }
};

// Devices know these two by `activation`: the CPU has vector kernels for them.
template <Activation A>
struct ActivationValue {
  using activation = A;
  template <class R>
  NNL_HOST_DEVICE R operator()(R x) const {
    return static_cast<R>(A::value(x));
  }
};

template <Activation A>
struct ActivationSlope {
  using activation = A;
  template <class R>
  NNL_HOST_DEVICE R operator()(R at, R dy) const {
    return dy * static_cast<R>(A::slope(at));
  }
};

template <class F>
concept OfActivation = std::is_same_v<F, ActivationValue<typename F::activation>> ||
                       std::is_same_v<F, ActivationSlope<typename F::activation>>;

}  // namespace nnlayers::detail::ops
