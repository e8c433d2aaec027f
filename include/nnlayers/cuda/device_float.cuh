#pragma once

#include <cfloat>
#include <concepts>
#include <numbers>

#include <nnlayers/cuda/sine.cuh>
#include <nnlayers/math/activations.hpp>

// Floats for the activations' formulas. CUDA's division, sine and cosine each branch to a slow path, which
// stops a thread from working on several elements at once. These do not.

namespace nnlayers::detail {

enum class Accuracy {
  full,   // a few units in the last place; for erf, sin and cos, in that of 1
  quick,  // the hardware's approximations: 2^-11 or better, for a value about to be rounded to 16 bits
};

template <Accuracy Level>
struct DeviceFloat {
  float value;

  NNL_HOST_DEVICE explicit DeviceFloat(double constant) : value(static_cast<float>(constant)) {}
  NNL_HOST_DEVICE explicit DeviceFloat(int constant) : value(static_cast<float>(constant)) {}
  NNL_HOST_DEVICE DeviceFloat(float exact) : value(exact) {}

  NNL_HOST_DEVICE DeviceFloat operator-() const { return -value; }
  NNL_HOST_DEVICE DeviceFloat operator+(DeviceFloat other) const { return value + other.value; }
  NNL_HOST_DEVICE DeviceFloat operator-(DeviceFloat other) const { return value - other.value; }
  NNL_HOST_DEVICE DeviceFloat operator*(DeviceFloat other) const { return value * other.value; }
  __device__ DeviceFloat operator/(DeviceFloat other) const {
    if constexpr (Level == Accuracy::quick) {
      asm("rcp.approx.ftz.f32 %0,%0;" : "+f"(other.value));
      return value * other.value;
    } else {
      asm("div.full.f32 %0,%1,%0;" : "+f"(other.value) : "f"(value));
      return other;
    }
  }
  NNL_HOST_DEVICE bool operator<(DeviceFloat other) const { return value < other.value; }
  NNL_HOST_DEVICE bool operator>(DeviceFloat other) const { return value > other.value; }
  NNL_HOST_DEVICE bool operator==(DeviceFloat other) const { return value == other.value; }
};

template <Accuracy Level>
struct VectorMath<DeviceFloat<Level>> {
  using F = DeviceFloat<Level>;
  static constexpr bool quick = Level == Accuracy::quick;

  __device__ static F exp(F x) {
    return quick ? exp2(x.value * std::numbers::log2e_v<float>) : expf(x.value);
  }
  // The special function unit bounds these layers, and this uses it once where an exponential and a division
  // take two turns.
  __device__ static F sigmoid_gate(F x)
    requires quick
  {
    return tanh(x.value / 2).value / 2 + 0.5F;
  }
  // Clamping x takes fewer instructions than testing for 0. A NaN comes through the other factor.
  __device__ static F gated(F x, F gate)
    requires quick
  {
    return fmaxf(x.value, -FLT_MAX) * gate.value;
  }
  __device__ static F faded(F x, F bump)
    requires quick
  {
    return fminf(fmaxf(x.value, -FLT_MAX), FLT_MAX) * bump.value;
  }
  __device__ static F tanh(F x) {
    if constexpr (quick) {
      asm("tanh.approx.f32 %0,%0;" : "+f"(x.value));
      return x;
    } else {
      return tanhf(x.value);
    }
  }
  __device__ static F abs(F x) { return fabsf(x.value); }
  __device__ static F expm1(F x) { return expm1f(x.value); }
  __device__ static F log1p(F x) { return log1pf(x.value); }
  __device__ static F erf(F x) {
    if constexpr (quick) {
      // A minimax fit, within 4e-5 of erf before tanh's own error.
      const float square = fminf(x.value * x.value, 16);
      return tanh(x.value * (1.128143F + square * (0.1040812F + square * -0.001786479F)));
    } else {
      // A minimax fit of log2(1 - erf), which falls for ever. Gelu needs only a small absolute error, which
      // takes fewer instructions than erff's small relative one.
      const float size = fabsf(x.value);
      float tail = size * -4.53585557e-5F + 4.45507322e-4F;
      tail = (tail * size - 1.48944067e-3F) * size - 7.74631092e-4F;
      tail = (tail * size + 0.0282536822F) * size - 0.148481616F;
      tail = ((tail * size - 0.918416393F) * size - 1.62790859F) * size;
      return copysignf(1 - exp2(tail), x.value);
    }
  }
  // The hardware's sine is good to 2^-21 only in absolute terms, which tiny angles would show.
  __device__ static F sin(F x) { return sine::Angle<>(x.value).sin(); }
  __device__ static F cos(F x) { return sine::Angle<>(x.value).cos(); }
  __device__ static F select(bool condition, F if_true, F if_false) { return condition ? if_true : if_false; }

 private:
  // CUDA's own spends three more instructions on denormal results.
  __device__ static float exp2(float x) {
    asm("ex2.approx.ftz.f32 %0,%0;" : "+f"(x));
    return x;
  }
};

// What an activation is given in place of a float. A user's formula may be written for float alone.
template <class A, Accuracy Level>
using NumberFor = std::conditional_t<is_library_activation<A>, DeviceFloat<Level>, float>;

template <Accuracy Level>
__device__ float plain(DeviceFloat<Level> x) {
  return x.value;
}
template <std::floating_point R>
__device__ R plain(R x) {
  return x;
}

// The same for a number that keeps its full accuracy.
template <class A, class R>
__device__ auto number_for(R x) {
  return std::conditional_t<std::is_same_v<R, float>, NumberFor<A, Accuracy::full>, R>(x);
}

}  // namespace nnlayers::detail
