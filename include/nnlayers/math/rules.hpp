#pragma once

#include <cmath>

#include <nnlayers/core/error.hpp>
#include <nnlayers/core/integer.hpp>
#include <nnlayers/math/functions.hpp>

// An optimizer's rule is a struct of options with:
//   moments                  how many values it keeps for each parameter, all starting at 0
//   check()                  throws on options that make no sense
//   at_step<R>(rate, step)   the constants of step number `step`, from 1, as a function object
//                            (T& parameter, T gradient, T* moments), where T is R or a vector of R.

namespace nnlayers {
namespace detail {

inline void require_fraction(const char* rule, const char* option, double value) {
  require(value >= 0 && value < 1, rule, option, " must be in [0, 1), not ", value);
}

inline void require_epsilon(const char* rule, double epsilon) {
  // The CPU takes a denormal number for 0.
  require(epsilon >= 1.2e-38, rule, "epsilon must be above 0, by at least 1.2e-38, not ", epsilon);
}

template <class Rule>
void check_adam(const char* name, const Rule& rule) {
  require_fraction(name, "beta1", rule.beta1);
  require_fraction(name, "beta2", rule.beta2);
  require_epsilon(name, rule.epsilon);
  require_not_negative(name, "weight_decay", rule.weight_decay);
}

// 1 - base^power, keeping its digits when base is near 1.
template <class R>
NNL_HOST_DEVICE R one_minus_power(double base, Index power) {
  return -math::expm1(R(power) * math::log1p(R(base - 1)));
}

}  // namespace detail

struct Sgd {
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;

  static constexpr int moments = 1;

  template <class R>
  struct Step {
    R rate, momentum, weight_decay;
    bool nesterov;

    template <class T>
    NNL_HOST_DEVICE void operator()(T& parameter, T gradient, T* velocity) const {
      gradient += T(weight_decay) * parameter;
      *velocity = T(momentum) * *velocity + gradient;
      parameter -= T(rate) * (nesterov ? gradient + T(momentum) * *velocity : *velocity);
    }
  };

  template <class R>
  NNL_HOST_DEVICE Step<R> at_step(double rate, Index /*step*/) const {
    return {R(rate), R(momentum), R(weight_decay), nesterov};
  }

  void check() const {
    detail::require_not_negative("Sgd", "momentum", momentum);
    detail::require_not_negative("Sgd", "weight_decay", weight_decay);
  }
};

struct Adagrad {
  double learning_rate = 1e-2;
  double learning_rate_decay = 0;
  double epsilon = 1e-10;
  double weight_decay = 0;
  double initial_sum = 0;

  static constexpr int moments = 1;

  template <class R>
  struct Step {
    R rate, epsilon, weight_decay, initial_sum;

    template <class T>
    NNL_HOST_DEVICE void operator()(T& parameter, T gradient, T* squares) const {
      gradient += T(weight_decay) * parameter;
      *squares += gradient * gradient;
      parameter -= T(rate) * gradient / (math::sqrt(*squares + T(initial_sum)) + T(epsilon));
    }
  };

  template <class R>
  NNL_HOST_DEVICE Step<R> at_step(double rate, Index step) const {
    return {R(rate) / (1 + R(step - 1) * R(learning_rate_decay)), R(epsilon), R(weight_decay),
            R(initial_sum)};
  }

  void check() const {
    detail::require_not_negative("Adagrad", "learning_rate_decay", learning_rate_decay);
    detail::require_epsilon("Adagrad", epsilon);
    detail::require_not_negative("Adagrad", "weight_decay", weight_decay);
    detail::require_not_negative("Adagrad", "initial_sum", initial_sum);
  }
};

struct RmsProp {
  double learning_rate = 1e-2;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;

  static constexpr int moments = 3;

  template <class R>
  struct Step {
    R rate, square_gain, mean_gain, epsilon, weight_decay, momentum;

    template <class T>
    NNL_HOST_DEVICE void operator()(T& parameter, T gradient, T* moments) const {
      T& square = moments[0];
      T& mean = moments[1];
      T& velocity = moments[2];
      gradient += T(weight_decay) * parameter;
      square = T(1 - square_gain) * square + T(square_gain) * gradient * gradient;
      mean += T(mean_gain) * (gradient - mean);
      // Rounding can take the variance of a steady gradient below 0.
      const T spread = math::sqrt(math::at_least(square - mean * mean, T(0)));
      velocity = T(momentum) * velocity + gradient / (spread + T(epsilon));
      parameter -= T(rate) * velocity;
    }
  };

  template <class R>
  NNL_HOST_DEVICE Step<R> at_step(double rate, Index /*step*/) const {
    return {R(rate), R(1 - alpha), R(centered ? 1 - alpha : 0), R(epsilon), R(weight_decay), R(momentum)};
  }

  void check() const {
    detail::require_fraction("RmsProp", "alpha", alpha);
    detail::require_epsilon("RmsProp", epsilon);
    detail::require_not_negative("RmsProp", "weight_decay", weight_decay);
    detail::require_not_negative("RmsProp", "momentum", momentum);
  }
};

struct Adam {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;

  static constexpr int moments = 2;

  template <class R>
  struct Step {
    R corrected_rate, root_correction, mean_gain, square_gain, epsilon, weight_decay;

    template <class T>
    NNL_HOST_DEVICE void operator()(T& parameter, T gradient, T* moments) const {
      T& mean = moments[0];
      T& square = moments[1];
      gradient += T(weight_decay) * parameter;
      mean += T(mean_gain) * (gradient - mean);
      square = T(1 - square_gain) * square + T(square_gain) * gradient * gradient;
      parameter -= T(corrected_rate) * mean / (math::sqrt(square) * T(root_correction) + T(epsilon));
    }
  };

  template <class R>
  NNL_HOST_DEVICE Step<R> at_step(double rate, Index step) const {
    return {R(rate) / detail::one_minus_power<R>(beta1, step),
            1 / math::sqrt(detail::one_minus_power<R>(beta2, step)),
            R(1 - beta1),
            R(1 - beta2),
            R(epsilon),
            R(weight_decay)};
  }

  void check() const { detail::check_adam("Adam", *this); }
};

// Adam whose weight decay shrinks the parameters directly, rather than through the gradient.
struct AdamW {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;

  static constexpr int moments = Adam::moments;

  template <class R>
  struct Step {
    Adam::Step<R> adam;
    R shrinkage;

    template <class T>
    NNL_HOST_DEVICE void operator()(T& parameter, T gradient, T* moments) const {
      parameter -= T(shrinkage) * parameter;
      adam(parameter, gradient, moments);
    }
  };

  template <class R>
  NNL_HOST_DEVICE Step<R> at_step(double rate, Index step) const {
    return {Adam{rate, beta1, beta2, epsilon, 0}.at_step<R>(rate, step), R(rate * weight_decay)};
  }

  void check() const { detail::check_adam("AdamW", *this); }
};

}  // namespace nnlayers
