#pragma once

#include <cmath>

#include <nnlayers/ops/rows.hpp>
#include <nnlayers/train/general/elementwise_layers.hpp>

// The code of Softmax, LayerNorm and BatchNorm.

namespace nnlayers::detail {

// A row that one thread has to itself. See math/row_formulas.hpp.
template <class R, int Width, int... Input>
struct SampleRow {
  using value_type = R;

  R* y;
  const R* x[sizeof...(Input)];

  NNL_HOST_DEVICE R share() const { return R(1) / Width; }
  NNL_HOST_DEVICE R first() const { return x[0][0]; }

  // In halves, so that a wide row's rounding errors do not pile up.
  template <int Count = Width, class F>
  NNL_HOST_DEVICE R sum(F f, int start = 0) const {
    R total = 0;
    if constexpr (Count <= 16) {
      for (int i = start; i < start + Count; ++i) total += f(x[Input][i]...);
    } else {
      constexpr int half = Count / 2;
      for (int at = start; at < start + 2 * half; at += half) total += sum<half>(f, at);
      if constexpr (Count % 2 == 1) total += sum<1>(f, start + 2 * half);
    }
    return total;
  }

  template <class F>
  NNL_HOST_DEVICE R max(F f) const {
    R peak = f(x[Input][0]...);
    for (int i = 1; i < Width; ++i) peak = math::at_least(peak, f(x[Input][i]...));
    return peak;
  }

  template <class F>
  NNL_HOST_DEVICE void set(F f) const {
    for (int i = 0; i < Width; ++i) y[i] = f(x[Input][i]...);
  }
};

template <>
struct LayerCode<Softmax> {
  static void forward(const auto& call) { softmax(call.x, call.y); }

  static void backward(const auto& call) {
    ops::transform_rows("backward", ops::SoftmaxRowSlopes{}, zip(call.y, call.dy), call.dx);
  }

  template <class Call>
  NNL_HOST_DEVICE static void sample(const Call& call) {
    const SampleRow<typename Call::value_type, Call::outputs, 0> row{call.y, {call.x}};
    ops::SoftmaxRow{}(row);
  }
};

// The two halves of a norm's parameters, or of their gradients.
template <class Both>
auto gain_of(const Both& both) {
  return columns<0, Both::width / 2>(both);
}

template <class Both>
auto shift_of(const Both& both) {
  return columns<Both::width / 2, Both::width / 2>(both);
}

template <int Width>
struct LayerCode<LayerNorm<Width>> {
  static constexpr double epsilon = LayerNorm<Width>::epsilon;

  static void forward(const auto& call) {
    layer_norm(call.x, gain_of(call.parameters), shift_of(call.parameters), Epsilon{epsilon}, call.y);
  }

  template <class Call, class R = typename Call::value_type>
  static void backward(const Call& call) {
    // The terms of the gain's gradient are the forward pass with dy for the gain and no shift.
    const auto shift_gradient = shift_of(call.gradients);
    Kernels<DeviceOf<decltype(call.x)>>::zero(call.x.device(), shift_gradient.data(), sizeof(R) * Width);
    ops::transform_rows("backward", ops::LayerNormRow<R>{R(epsilon)},
                        zip(call.x, call.dy, broadcast(shift_gradient, call.x)), call.dx);
    column_sums(call.dx, gain_of(call.gradients));
    column_sums(call.dy, shift_gradient);
    ops::transform_rows("backward", ops::LayerNormRowSlopes<R>{R(epsilon)},
                        zip(call.x, broadcast(gain_of(call.parameters), call.x), call.dy), call.dx);
  }

  template <class Call, class R = typename Call::value_type>
  NNL_HOST_DEVICE static void sample(const Call& call) {
    const SampleRow<R, Width, 0, 1, 2> row{call.y, {call.x, call.parameters, call.parameters + Width}};
    ops::LayerNormRow<R>{R(epsilon)}(row);
  }
};

namespace batch_norm {

// The rows of a BatchNorm's statistics.
enum Row { running_mean, running_variance, batch_mean, batch_scale, row_count };

template <class R>
struct SumToMean {
  R* sums;
  R rows;
  NNL_HOST_DEVICE void operator()(Index column) const { sums[column] /= rows; }
};

struct SquaredDeviation {
  template <class R>
  NNL_HOST_DEVICE R operator()(R x, R mean) const {
    return (x - mean) * (x - mean);
  }
};

// Turns a column's sum of squared deviations into its scale, and tracks its mean and variance.
template <class R>
struct FinishColumn {
  Matrix<R> statistics;
  Index* batches;
  R rows, epsilon, momentum;

  NNL_HOST_DEVICE void operator()(Index column) const {
    const R mean = statistics(batch_mean, column);
    const R squares = statistics(batch_scale, column);
    statistics(batch_scale, column) = ops::Standardised<R>::scale_for(squares / rows, epsilon);
    if (column == 0) ++*batches;
    if (!std::isfinite(squares)) return;  // the running ones would never recover
    statistics(running_mean, column) = math::lerp(statistics(running_mean, column), mean, momentum);
    statistics(running_variance, column) =
        math::lerp(statistics(running_variance, column), squares / (rows - 1), momentum);
  }
};

template <class R>
struct ScaleFor {
  R epsilon;
  NNL_HOST_DEVICE R operator()(R variance) const {
    return ops::Standardised<R>::scale_for(variance, epsilon);
  }
};

struct Output {
  template <class R>
  NNL_HOST_DEVICE R operator()(R x, R mean, R scale, R gain, R shift) const {
    return ops::Standardised<R>{mean, scale}(x)*gain + shift;
  }
};

struct GainTerm {
  template <class R>
  NNL_HOST_DEVICE R operator()(R x, R dy, R mean, R scale) const {
    return Output{}(x, mean, scale, dy, R(0));
  }
};

template <class R>
struct InputSlope {
  R share;
  NNL_HOST_DEVICE R operator()(R x, R dy, R mean, R scale, R gain, R gain_gradient, R shift_gradient) const {
    return gain *
           ops::Standardised<R>{mean, scale}.slope(x, dy, shift_gradient * share, gain_gradient * share);
  }
};

// For a short batch: all the passes over a column, one after another.
template <class R>
struct MeasureColumn {
  Matrix<const R> x;
  FinishColumn<R> finish;

  NNL_HOST_DEVICE void operator()(Index column) const {
    R mean = 0;
    R squares = 0;
    for (Index row = 0; row < x.rows; ++row) mean += x(row, column);
    mean /= finish.rows;
    for (Index row = 0; row < x.rows; ++row) squares += SquaredDeviation{}(x(row, column), mean);
    finish.statistics(batch_mean, column) = mean;
    finish.statistics(batch_scale, column) = squares;
    finish(column);
  }
};

// Likewise.
template <class R>
struct ColumnGradients {
  Matrix<const R> x, dy, statistics;
  R *gain, *shift;

  NNL_HOST_DEVICE void operator()(Index column) const {
    R of_gain = 0;
    R of_shift = 0;
    for (Index row = 0; row < x.rows; ++row) {
      of_gain += GainTerm{}(x(row, column), dy(row, column), statistics(batch_mean, column),
                            statistics(batch_scale, column));
      of_shift += dy(row, column);
    }
    gain[column] = of_gain;
    shift[column] = of_shift;
  }
};

}  // namespace batch_norm

template <>
inline constexpr int ops::row_inputs_of<batch_norm::SquaredDeviation> = 1;
template <>
inline constexpr int ops::row_inputs_of<batch_norm::Output> = 4;
template <>
inline constexpr int ops::row_inputs_of<batch_norm::GainTerm> = 2;
template <class R>
inline constexpr int ops::row_inputs_of<batch_norm::InputSlope<R>> = 5;

template <int Width>
struct LayerCode<BatchNorm<Width>> {
  static constexpr double epsilon = BatchNorm<Width>::epsilon;

  template <class Call, class R = typename Call::value_type>
  static void forward(const Call& call) {
    const auto normalise = [&](const auto& mean, const auto& scale) {
      const auto& x = call.x;
      nnlayers::transform(
          batch_norm::Output{},
          zip(x, broadcast(mean, x), broadcast(scale, x), broadcast(gain_of(call.parameters), x),
              broadcast(shift_of(call.parameters), x)),
          call.y);
    };
    if (call.training) {
      measure(call);
      normalise(row(call, batch_norm::batch_mean), row(call, batch_norm::batch_scale));
    } else {
      normalise(
          row(call, batch_norm::running_mean),
          nnlayers::transform(batch_norm::ScaleFor<R>{R(epsilon)}, row(call, batch_norm::running_variance)));
    }
  }

  template <class Call, class R = typename Call::value_type>
  static void backward(const Call& call) {
    const auto& x = call.x;
    const auto mean = broadcast(row(call, batch_norm::batch_mean), x);
    const auto scale = broadcast(row(call, batch_norm::batch_scale), x);
    if (is_short(x)) {
      for_each_column(
          x, batch_norm::ColumnGradients<R>{x.matrix(), call.dy.matrix(), statistics_of(call),
                                            gain_of(call.gradients).data(), shift_of(call.gradients).data()});
    } else {
      nnlayers::transform(batch_norm::GainTerm{}, zip(x, call.dy, mean, scale), call.dx);
      column_sums(call.dx, gain_of(call.gradients));
      column_sums(call.dy, shift_of(call.gradients));
    }
    nnlayers::transform(batch_norm::InputSlope<R>{1 / static_cast<R>(x.rows())},
                        zip(x, call.dy, mean, scale, broadcast(gain_of(call.parameters), x),
                            broadcast(gain_of(call.gradients), x), broadcast(shift_of(call.gradients), x)),
                        call.dx);
  }

  template <class Call, class R = typename Call::value_type>
  NNL_HOST_DEVICE static void sample(const Call& call) {
    const Matrix<const R> statistics{call.statistics, batch_norm::row_count, Width};
    for (int i = 0; i < Width; ++i) {
      const R scale = batch_norm::ScaleFor<R>{R(epsilon)}(statistics(batch_norm::running_variance, i));
      call.y[i] = batch_norm::Output{}(call.x[i], statistics(batch_norm::running_mean, i), scale,
                                       call.parameters[i], call.parameters[Width + i]);
    }
  }

 private:
  static auto row(const auto& call, batch_norm::Row which) {
    return view<Width>(call.x.device(), call.buffers.statistics + Index{which} * Width, 1);
  }

  template <class Call>
  static Matrix<typename Call::value_type> statistics_of(const Call& call) {
    return {call.buffers.statistics, batch_norm::row_count, Width};
  }

  template <class X>
  static bool is_short(const X& x) {
    return x.rows() <= Kernels<DeviceOf<X>>::looped_rows;
  }

  template <class X>
  static void for_each_column(const X& x, const auto& visit) {
    Kernels<DeviceOf<X>>::for_each(x.device(), Width, visit);
  }

  // The variance takes a pass of its own, since a mean of squares would cancel.
  template <class Call, class R = typename Call::value_type>
  static void measure(const Call& call) {
    require(call.x.rows() > 1, "BatchNorm", "training needs at least 2 rows, not ", call.x.rows());
    const auto rows = static_cast<R>(call.x.rows());
    const batch_norm::FinishColumn<R> finish{statistics_of(call), call.buffers.counters, rows, R(epsilon),
                                             R(BatchNorm<Width>::momentum)};
    if (is_short(call.x))
      return for_each_column(call.x, batch_norm::MeasureColumn<R>{call.x.matrix(), finish});
    const auto mean = row(call, batch_norm::batch_mean);
    column_sums(call.x, mean);
    for_each_column(call.x, batch_norm::SumToMean<R>{mean.data(), rows});
    nnlayers::transform(batch_norm::SquaredDeviation{}, zip(call.x, broadcast(mean, call.x)), call.y);
    column_sums(call.y, row(call, batch_norm::batch_scale));
    for_each_column(call.x, finish);
  }
};

}  // namespace nnlayers::detail
