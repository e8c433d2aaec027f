#pragma once

#include <concepts>
#include <ratio>

#include <nnlayers/core/type_list.hpp>
#include <nnlayers/math/functions.hpp>

namespace nnlayers {

// The argument of an activation's `slope`. With `output`, the backward pass need not keep the input.
enum class SlopeFrom { input, output };

// A struct with `slope_from` and static `value` and `slope`, both marked NNL_HOST_DEVICE.
template <class A>
concept Activation = std::same_as<decltype(A::slope_from), const SlopeFrom>;

namespace detail {

// Formulas take it as a default argument, so that one CPU kernel serves every ratio.
template <class Ratio>
inline constexpr double ratio_value = static_cast<double>(Ratio::num) / Ratio::den;

// x * gate(x), for a gate that goes from 0 to 1. The limit at -inf is 0, where the product would be NaN.
template <class T>
NNL_HOST_DEVICE T gated(T x, T gate) {
  if constexpr (requires { VectorMath<T>::gated(x, gate); }) {
    return VectorMath<T>::gated(x, gate);
  } else {
    return math::select(gate == T(0), T(0), x * gate);
  }
}

// The same for a gate's slope, which goes to 0 at both ends.
template <class T>
NNL_HOST_DEVICE T faded(T x, T bump) {
  if constexpr (requires { VectorMath<T>::faded(x, bump); }) {
    return VectorMath<T>::faded(x, bump);
  } else {
    return gated(x, bump);
  }
}

// A sigmoid for such a gate, which need only be close in absolute terms. A number type may have a quicker
// one.
template <class T>
NNL_HOST_DEVICE T sigmoid_gate(T x) {
  if constexpr (requires { VectorMath<T>::sigmoid_gate(x); }) {
    return VectorMath<T>::sigmoid_gate(x);
  } else {
    return math::sigmoid(x);
  }
}

}  // namespace detail

struct Identity {
  static constexpr auto slope_from = SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return x;
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T /*y*/) {
    return T(1);
  }
};

struct Relu {
  static constexpr auto slope_from = SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return math::at_least(x, T(0));
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T y) {
    return math::select(y > T(0), T(1), T(0));
  }
};

template <class Leak>
struct LeakyReluWith {
  // A negative leak gives positive outputs on both sides.
  static constexpr auto slope_from = Leak::num < 0 ? SlopeFrom::input : SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x, double leak = detail::ratio_value<Leak>) {
    return math::select(x < T(0), x * T(leak), x);
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T x_or_y, double leak = detail::ratio_value<Leak>) {
    return math::select(x_or_y > T(0), T(1), T(leak));
  }
};
using LeakyRelu = LeakyReluWith<std::ratio<1, 100>>;

template <class Ceiling>
struct ClippedReluWith {
  // The slope's formula suits either. A GPU keeps outputs in 16 bits, and one that was clipped must not round
  // to less than the ceiling.
  static constexpr bool is_exact_in_16_bits =
      Ceiling::num <= 256 && Ceiling::den <= 256 && (Ceiling::den & (Ceiling::den - 1)) == 0;
  static constexpr auto slope_from = is_exact_in_16_bits ? SlopeFrom::output : SlopeFrom::input;
  template <class T>
  NNL_HOST_DEVICE static T value(T x, double ceiling = detail::ratio_value<Ceiling>) {
    return math::clamp(x, T(0), T(ceiling));
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T y, double ceiling = detail::ratio_value<Ceiling>) {
    return math::select(y < T(ceiling), Relu::slope(y), T(0));
  }
};
using ClippedRelu = ClippedReluWith<std::ratio<1>>;

template <class Alpha>
struct EluWith {
  static_assert(Alpha::num > 0, "nnlayers: Elu's alpha must be above 0");
  static constexpr auto slope_from = SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x, double alpha = detail::ratio_value<Alpha>) {
    return math::select(x < T(0), T(alpha) * math::expm1(math::at_most(x, T(0))), x);
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T y, double alpha = detail::ratio_value<Alpha>) {
    return math::select(y > T(0), T(1), y + T(alpha));
  }
};
using Elu = EluWith<std::ratio<1>>;

struct Tanh {
  static constexpr auto slope_from = SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return math::tanh(x);
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T y) {
    return T(1) - y * y;
  }
};

struct Sigmoid {
  static constexpr auto slope_from = SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return math::sigmoid(x);
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T y) {
    return y * (T(1) - y);
  }
};

struct Silu {
  static constexpr auto slope_from = SlopeFrom::input;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return detail::gated(x, detail::sigmoid_gate(x));
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T x) {
    const T gate = detail::sigmoid_gate(x);
    return gate + detail::faded(x, Sigmoid::slope(gate));
  }
};

template <class Beta>
struct SoftplusWith {
  static constexpr auto slope_from = SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x, double beta = detail::ratio_value<Beta>) {
    return math::softplus(x * T(beta)) * T(1 / beta);
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T y, double beta = detail::ratio_value<Beta>) {
    return -math::expm1(-y * T(beta));
  }
};
using Softplus = SoftplusWith<std::ratio<1>>;

struct Gelu {
  static constexpr auto slope_from = SlopeFrom::input;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return detail::gated(x, normal_cdf(x));
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T x) {
    constexpr double inverse_root_two_pi = 0.3989422804014326779;
    return normal_cdf(x) + detail::faded(x, T(inverse_root_two_pi) * math::exp(T(-0.5) * x * x));
  }

 private:
  template <class T>
  NNL_HOST_DEVICE static T normal_cdf(T x) {
    constexpr double inverse_root_two = 0.7071067811865475244;
    return T(0.5) + T(0.5) * math::erf(x * T(inverse_root_two));
  }
};

// GELU's tanh approximation, written with (1 + tanh(u)) / 2 = sigmoid(2u), which does not cancel.
struct GeluTanh {
  static constexpr auto slope_from = SlopeFrom::input;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return detail::gated(x, detail::sigmoid_gate(logit(x)));
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T x) {
    // The gate and 1 minus it, each found directly: a subtraction would cancel, and x^3 magnify the error.
    const T odds = math::exp(-math::abs(logit(x)));
    const T larger = T(1) / (T(1) + odds);
    const T smaller = odds * larger;
    return math::select(x < T(0), smaller, larger) +
           detail::faded(x * (T(linear) + T(3 * cubic) * x * x), smaller * larger);
  }

 private:
  static constexpr double linear = 1.5957691216057307118;  // 2 sqrt(2 / pi)
  static constexpr double cubic = 0.044715 * linear;

  template <class T>
  NNL_HOST_DEVICE static T logit(T x) {
    return x * (T(linear) + T(cubic) * x * x);
  }
};

template <class Frequency>
struct SineWith {
  static constexpr auto slope_from = SlopeFrom::input;
  template <class T>
  NNL_HOST_DEVICE static T value(T x, double frequency = detail::ratio_value<Frequency>) {
    return math::sin(x * T(frequency));
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T x, double frequency = detail::ratio_value<Frequency>) {
    return T(frequency) * math::cos(x * T(frequency));
  }
};
using Sine = SineWith<std::ratio<1>>;

struct Exp {
  static constexpr auto slope_from = SlopeFrom::output;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return math::exp(x);
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T y) {
    return y;
  }
};

namespace detail {

// The GPU's kernels for these are compiled once, in the library, and any other's in the file that uses it.
// The CPU has a longer list: see cpu/formulas.hpp.
using BuiltinActivations = TypeList<Identity, Relu, LeakyRelu, ClippedRelu, Tanh, Sigmoid, Silu, Softplus,
                                    Gelu, GeluTanh, Sine, Exp>;

template <class Ratio>
using ActivationsWith = TypeList<LeakyReluWith<Ratio>, ClippedReluWith<Ratio>, SoftplusWith<Ratio>,
                                 SineWith<Ratio>, EluWith<Ratio>>;

// Whether it is one of those above, whose formulas take any kind of number.
template <class A>
inline constexpr bool is_library_activation = BuiltinActivations::position_of<A> >= 0;
template <template <class> class With, class Ratio>
inline constexpr bool is_library_activation<With<Ratio>> =
    ActivationsWith<Ratio>::template position_of<With<Ratio>> >= 0;

}  // namespace detail
}  // namespace nnlayers
