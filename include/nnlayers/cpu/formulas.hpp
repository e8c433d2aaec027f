#pragma once

#include <cstring>
#include <ratio>
#include <utility>

#include <nnlayers/core/matrix.hpp>
#include <nnlayers/core/step_state.hpp>
#include <nnlayers/math/elementwise.hpp>
#include <nnlayers/math/losses.hpp>
#include <nnlayers/math/reductions.hpp>
#include <nnlayers/math/row_formulas.hpp>
#include <nnlayers/math/rules.hpp>

// How an activation, loss or rule reaches the compiled library: a built-in one as its position in a list of
// vector kernels, and any other as a scalar loop that is compiled in the file that uses it.

namespace nnlayers::detail::cpu {

// Stands for an activation's ratio in a kernel that is given the value at run time.
struct AnyRatio : std::ratio<1> {};

using VectorActivations = decltype(BuiltinActivations{} + ActivationsWith<AnyRatio>{});
using BuiltinLosses = TypeList<Mse, L1, Huber, RelativeL2, BinaryCrossEntropy, CrossEntropy>;
using BuiltinRules = TypeList<Sgd, Adagrad, RmsProp, Adam, AdamW>;

// An element-wise functor as a row formula, which gives it a vector kernel.
template <class F, int Inputs>
struct EachElement {
  static constexpr int inputs = Inputs;
  F f;

  void operator()(const auto& row) const { row.set(f); }
};

// Whether a formula's kernel takes a first input of one column, as the same in every column.
template <class Formula>
inline constexpr bool spreads_column = false;
template <class F, int Inputs>
inline constexpr bool spreads_column<EachElement<F, Inputs>> = Inputs > 1;

// These cost less than a pass that converts their operands, so they have kernels for 16-bit elements too.
template <class R>
using CheapFormulas =
    TypeList<EachElement<ops::Plus, 2>, EachElement<ops::Minus, 2>, EachElement<ops::Times, 2>,
             EachElement<ops::Scaled<R>, 1>, EachElement<ops::ScaledPlus<R>, 2>,
             EachElement<ops::ProductPlusScaled<R>, 3>, EachElement<ops::ActivationValue<Relu>, 1>>;
template <class R>
using CheapReductions = TypeList<ops::SumOfMagnitudes, ops::SumOfProducts, ops::EuclideanNorm<R>>;

template <class R>
using OtherFormulas =
    TypeList<ops::SoftmaxRow, ops::SoftmaxRowSlopes, ops::LayerNormRow<R>, ops::LayerNormRowSlopes<R>,
             EachElement<ops::Hypot, 2>, EachElement<ops::HypotOfF16, 2>, EachElement<ops::Same, 1>,
             EachElement<ops::Constant<R>, 0>, EachElement<ops::Leaked, 2>, EachElement<ops::Leaked, 3>,
             EachElement<ops::LeakGradient, 2>>;
template <class R>
using OtherReductions = TypeList<ops::WinningPosition<ops::Contest::largest, R>,
                                 ops::WinningPosition<ops::Contest::largest_magnitude, R>,
                                 ops::WinningPosition<ops::Contest::smallest_magnitude, R>,
                                 ops::Reduction<double, ops::LeakGradient, ops::Plus>>;

// Those with a kernel for pieces of T.
template <class T>
using RowFormulas =
    decltype(CheapFormulas<Real<T>>{} + std::conditional_t<Half<T>, TypeList<>, OtherFormulas<T>>{});
template <class T>
using RowReductions =
    decltype(CheapReductions<Real<T>>{} + std::conditional_t<Half<T>, TypeList<>, OtherReductions<T>>{});

template <class Kernel>
struct Formula {
  int builtin = -1;
  Kernel custom{};
};

// Both may work in place.
template <class R>
struct ActivationKernel {
  void (*values)(const Matrix<const R>& x, const Matrix<R>& y, double ratio);
  // dx = dy * slope(at)
  void (*slopes)(const Matrix<const R>& at, const Matrix<const R>& dy, const Matrix<R>& dx, double ratio);
};

// One of the two is given.
template <class R>
struct Targets {
  Matrix<const R> values;
  Matrix<const Label> labels;

  Targets(Matrix<const R> given) : values(given) {}
  Targets(Matrix<const Label> given) : labels(given) {}

  Targets slice(Index first, Index count) const {
    return labels.data ? Targets(labels.slice(first, count)) : Targets(values.slice(first, count));
  }
};

// Returns the sum of the rows' losses. Unless dy is null, sets it to `scale` times the slopes.
template <class R>
using LossKernel = double (*)(const void* loss, const Matrix<const R>& y, const Targets<R>& targets,
                              const Matrix<R>& dy, R scale);

// Each kind of moment lies `moment_stride` after the one before.
template <class R>
using RuleKernel = void (*)(const void* step, R* parameters, const R* gradients, R* moments,
                            Index moment_stride, Index count);

template <class R>
struct ActivationCall : Formula<ActivationKernel<R>> {
  double ratio = 0;
};

template <class R>
struct LossCall : Formula<LossKernel<R>> {
  const void* loss;
  double mean_factor;
};

template <class R>
struct RuleCall : Formula<RuleKernel<R>> {
  const void* step;
};

template <class Rule, class R>
using StepOf = decltype(std::declval<const Rule&>().template at_step<R>(0.0, Index{1}));

template <class R, class Rule>
StepOf<Rule, R> next_step(const Rule& rule, const StepState& state) {
  return rule.template at_step<R>(state.learning_rate, state.steps + 1);
}

// to[i] = f(i). Groups of a fixed size, which alias nothing, let compilers vectorise a simple f even at -O2.
template <class R, class F>
void fill_row(R* to, Index count, F f) {
  constexpr int group = 32;  // a shorter group is unrolled first, and then vectorised badly
  Index first = 0;
  for (; first + group <= count; first += group) {
    R results[group];
    for (int i = 0; i < group; ++i) results[i] = static_cast<R>(f(first + i));
    std::memcpy(to + first, results, sizeof results);
  }
  for (; first < count; ++first) to[first] = static_cast<R>(f(first));
}

template <class A, class R>
void scalar_values(const Matrix<const R>& x, const Matrix<R>& y, double /*ratio*/) {
  for (Index row = 0; row < y.rows; ++row) {
    fill_row(y.row(row), y.columns, [inputs = x.row(row)](Index i) { return A::value(inputs[i]); });
  }
}

template <class A, class R>
void scalar_slopes(const Matrix<const R>& at, const Matrix<const R>& dy, const Matrix<R>& dx,
                   double /*ratio*/) {
  for (Index row = 0; row < dx.rows; ++row) {
    fill_row(dx.row(row), dx.columns, [arguments = at.row(row), gradients = dy.row(row)](Index i) {
      return gradients[i] * static_cast<R>(A::slope(arguments[i]));
    });
  }
}

// A row as losses see it. Its members are annotated only because a loss's are, and nvcc checks the calls.
template <class R>
struct ScalarRow {
  using value_type = R;

  const R* outputs;
  const R* targets;  // null when there is a label
  Label label;
  R* slopes;
  Index width;
  R scale;

  template <class F>
  NNL_HOST_DEVICE R sum(F f) const {
    double total = 0;
    for (Index i = 0; i < width; ++i) total += at(f, i);
    return static_cast<R>(total);
  }

  template <class F>
  NNL_HOST_DEVICE R max(F f) const {
    R peak = at(f, 0);
    for (Index i = 1; i < width; ++i) peak = math::at_least(peak, at(f, i));
    return peak;
  }

  template <class F>
  NNL_HOST_DEVICE void set_slopes(F f) const {
    if (slopes == nullptr) return;
    for (Index i = 0; i < width; ++i) slopes[i] = scale * at(f, i);
  }

  template <class F>
  NNL_HOST_DEVICE R at(F& f, Index i) const {
    return static_cast<R>(f(outputs[i], targets ? targets[i] : R(i == label ? 1 : 0)));
  }
};

template <class Loss, class R>
double scalar_loss(const void* loss, const Matrix<const R>& y, const Targets<R>& targets, const Matrix<R>& dy,
                   R scale) {
  double total = 0;
  for (Index i = 0; i < y.rows; ++i) {
    const Label label = targets.labels.data ? targets.labels(i, 0) : 0;
    ScalarRow<R> row{y.row(i), targets.values.slice(i, 1).data, label, dy.slice(i, 1).data, y.columns, scale};
    total += row_loss(*static_cast<const Loss*>(loss), row);
  }
  return total;
}

template <class Rule, class R>
void scalar_rule(const void* step, R* parameters, const R* gradients, R* moments, Index moment_stride,
                 Index count) {
  for (Index i = 0; i < count; ++i) {
    R own[Rule::moments + 1] = {};  // a rule may keep none
    for (int m = 0; m != Rule::moments; ++m) own[m] = moments[m * moment_stride + i];
    (*static_cast<const StepOf<Rule, R>*>(step))(parameters[i], gradients[i], own);
    for (int m = 0; m != Rule::moments; ++m) moments[m * moment_stride + i] = own[m];
  }
}

template <class A>
struct WithAnyRatio {
  using type = A;
  static constexpr double ratio = 0;
};

template <template <class> class With, std::intmax_t Numerator, std::intmax_t Denominator>
struct WithAnyRatio<With<std::ratio<Numerator, Denominator>>> {
  using type = With<AnyRatio>;
  static constexpr double ratio = ratio_value<std::ratio<Numerator, Denominator>>;
};

template <class A, class R>
constexpr ActivationCall<R> activation_call() {
  constexpr int as_it_is = VectorActivations::position_of<A>;
  constexpr int position =
      as_it_is >= 0 ? as_it_is : VectorActivations::position_of<typename WithAnyRatio<A>::type>;
  ActivationCall<R> call{{position}, WithAnyRatio<A>::ratio};
  if constexpr (position < 0) call.custom = {scalar_values<A, R>, scalar_slopes<A, R>};
  return call;
}

template <class R, class Loss>
LossCall<R> loss_call(const Loss& loss, Index rows, Index width) {
  LossCall<R> call{{BuiltinLosses::position_of<Loss>}, &loss, mean_factor<Loss, R>(rows, width)};
  if constexpr (BuiltinLosses::position_of<Loss> < 0) call.custom = scalar_loss<Loss, R>;
  return call;
}

template <class Rule, class R>
RuleCall<R> rule_call(const StepOf<Rule, R>& step) {
  RuleCall<R> call{{BuiltinRules::position_of<Rule>}, &step};
  if constexpr (BuiltinRules::position_of<Rule> < 0) call.custom = scalar_rule<Rule, R>;
  return call;
}

}  // namespace nnlayers::detail::cpu
