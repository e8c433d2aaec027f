#pragma once

#include <cmath>
#include <string_view>

#include <nnlayers/core/element.hpp>
#include <nnlayers/core/error.hpp>
#include <nnlayers/core/integer.hpp>
#include <nnlayers/math/functions.hpp>

// A loss is a struct of one of two kinds, with its members marked NNL_HOST_DEVICE.
//
// Element-wise: `value(y, t)` and `slope(y, t)` for an output y and its target t. The loss is the mean over
// all elements.
//
// Row-wise: `of_row(row)` returns one row's loss and sets its slopes. The loss is the mean over the rows.
// A row may be spread over lanes or threads, so it is reached only through functions f(y, t):
//   row.sum(f), row.max(f), row.set_slopes(f), and the type Row::value_type.
// With `takes_labels = true` it also accepts class indices, which it sees as one-hot targets.
// With `applies_softmax = true` it is given the input of a model's final Softmax, not the output.
//
// Either kind may have `check()`, on the host, which throws on options that make no sense.

namespace nnlayers {

struct Mse {
  template <class T>
  NNL_HOST_DEVICE T value(T y, T t) const {
    return (y - t) * (y - t);
  }
  template <class T>
  NNL_HOST_DEVICE T slope(T y, T t) const {
    return T(2) * (y - t);
  }
};

struct L1 {
  template <class T>
  NNL_HOST_DEVICE T value(T y, T t) const {
    return math::abs(y - t);
  }
  template <class T>
  NNL_HOST_DEVICE T slope(T y, T t) const {
    const T error = y - t;  // 0 and NaN pass through
    return math::select(error > T(0), T(1), math::select(error < T(0), T(-1), error));
  }
};

struct Huber {
  double delta = 1;

  template <class T>
  NNL_HOST_DEVICE T value(T y, T t) const {
    const T clipped = slope(y, t);
    return clipped * (y - t - T(0.5) * clipped);
  }
  template <class T>
  NNL_HOST_DEVICE T slope(T y, T t) const {
    return math::clamp(y - t, T(-delta), T(delta));
  }

  void check() const { detail::require(delta > 0, "Huber", "delta must be above 0, not ", delta); }
};

// The squared error over the squared output, for targets of a wide range. The slope treats the divisor as a
// constant, as Noise2Noise does, so that noisy targets still train towards their mean.
struct RelativeL2 {
  double epsilon = 0.01;

  template <class T>
  NNL_HOST_DEVICE T value(T y, T t) const {
    return Mse{}.value(y, t) / (y * y + T(epsilon));
  }
  template <class T>
  NNL_HOST_DEVICE T slope(T y, T t) const {
    return Mse{}.slope(y, t) / (y * y + T(epsilon));
  }

  void check() const { detail::require_not_negative("RelativeL2", "epsilon", epsilon); }
};

// On logits.
struct BinaryCrossEntropy {
  template <class T>
  NNL_HOST_DEVICE T value(T y, T t) const {
    return math::at_least(y, T(0)) - y * t + math::softplus(-math::abs(y));
  }
  template <class T>
  NNL_HOST_DEVICE T slope(T y, T t) const {
    return math::sigmoid(y) - t;
  }
};

// On logits, against class indices or probabilities.
struct CrossEntropy {
  static constexpr bool takes_labels = true;
  static constexpr bool applies_softmax = true;

  template <class Row, class T = typename Row::value_type>
  NNL_HOST_DEVICE T of_row(Row& row) const {
    const T peak = row.max([](T y, T) { return y; });
    const T total = row.sum([=](T y, T) { return math::exp(y - peak); });
    const T log_total = math::log(total);
    const T scale = row.sum([](T, T t) { return t; }) / total;
    row.set_slopes([=](T y, T t) { return math::exp(y - peak) * scale - t; });
    // A class ruled out by a logit of -inf costs nothing unless it is the target.
    return row.sum([=](T y, T t) { return math::select(t == T(0), T(0), t * (peak - y + log_total)); });
  }
};

namespace detail {

template <class Loss, class T>
concept ElementwiseLoss = requires(const Loss& loss, T x) {
  loss.value(x, x);
  loss.slope(x, x);
};

template <class Loss>
concept LabelLoss = Loss::takes_labels;

template <class Loss>
concept SoftmaxLoss = Loss::applies_softmax;

template <class Loss>
void check_loss(const Loss& loss) {
  if constexpr (requires { loss.check(); }) loss.check();
}

// One row's share of either kind of loss; sets the row's slopes. Scale both by `mean_factor`.
template <class Loss, class Row, class T = typename Row::value_type>
NNL_HOST_DEVICE T row_loss(const Loss& loss, Row& row) {
  if constexpr (ElementwiseLoss<Loss, T>) {
    row.set_slopes([&](T y, T t) -> T { return loss.slope(y, t); });
    return row.sum([&](T y, T t) -> T { return loss.value(y, t); });
  } else {
    return loss.of_row(row);
  }
}

template <class Loss, class T>
NNL_HOST_DEVICE constexpr double mean_factor(Index rows, Index width) {
  return 1 / static_cast<double>(ElementwiseLoss<Loss, T> ? rows * width : rows);
}

NNL_HOST_DEVICE constexpr bool label_in_range(Label label, Index classes) {
  return label >= 0 && label < classes;
}

[[noreturn]] inline void fail_label(std::string_view operation, Label label, Index row, Index classes) {
  fail(operation, "label ", label, " in row ", row, " is out of range for ", classes, " classes");
}

}  // namespace detail
}  // namespace nnlayers
