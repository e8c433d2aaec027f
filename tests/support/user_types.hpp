#pragma once

#include "reference.hpp"

// What a user might write in a file of their own.

// Branches, so it serves scalars only.
struct Squareplus {
  static constexpr auto slope_from = nn::SlopeFrom::input;
  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    const T root = nn::math::sqrt(x * x + 4);
    return x > 0 ? (x + root) / 2 : 2 / (root - x);
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T x) {
    return value(x) / nn::math::sqrt(x * x + 4);
  }
};

inline reference::Function definition(Squareplus) {
  return [](reference::Wide x) { return (x + std::sqrt(x * x + 4)) / 2; };
}

// Has an option of its own.
struct Quartic {
  double gain = 1;

  template <class T>
  NNL_HOST_DEVICE T value(T y, T t) const {
    return T(gain) * (y - t) * (y - t) * (y - t) * (y - t);
  }
  template <class T>
  NNL_HOST_DEVICE T slope(T y, T t) const {
    return T(4 * gain) * (y - t) * (y - t) * (y - t);
  }
};

// A rule whose step depends on its number, and on the last two gradients.
struct Optimistic {
  double learning_rate = 0.1;

  static constexpr int moments = 1;

  template <class R>
  struct Step {
    R rate;

    template <class T>
    NNL_HOST_DEVICE void operator()(T& parameter, T gradient, T* last_gradient) const {
      parameter -= T(rate) * (T(2) * gradient - *last_gradient);
      *last_gradient = gradient;
    }
  };

  template <class R>
  NNL_HOST_DEVICE Step<R> at_step(double rate, Index step) const {
    return {R(rate) / R(step)};
  }

  void check() const {}
};
