#pragma once

#include <cstddef>
#include <limits>
#include <type_traits>

#include <nnlayers/core/transfer.hpp>
#include <nnlayers/math/activations.hpp>
#include <nnlayers/math/losses.hpp>

// The batched kernels that networks are made of. A weight is a batch of Out rows of width In; a bias is one
// row of width Out. Each runs on its output's device, and overwrites that output unless given Write::add.

namespace nnlayers {
namespace detail {

// Whether X is a batch of the given width with Like's element type and device.
template <class X, int Width, class Like>
inline constexpr bool goes_with = batch_matches<X, ValueOf<Like>, Width, DeviceOf<Like>>;

inline void require_rows(const char* operation, const char* name, Index rows, Index expected) {
  require(rows == expected, operation, name, " has ", rows, " rows but needs ", expected);
}

// Stands for a bias that is left out.
template <Rows Like>
View<ValueOf<Like>, width_of<Like>, DeviceOf<Like>> absent_row(const Like& like) {
  return {like.device(), nullptr, 1};
}

// Targets are one Label a row, for a loss that takes them, or else shaped like the outputs.
template <class Loss, class Targets, class R, int Outputs, class Device>
constexpr bool targets_match() {
  if constexpr (LabelLoss<Loss> && std::is_integral_v<ValueOf<Targets>>) {
    return batch_matches<Targets, Label, 1, Device>;
  } else {
    return batch_matches<Targets, R, Outputs, Device>;
  }
}

}  // namespace detail

// y = activation(x * transpose(weight) + bias)
template <Activation Then = Identity, Rows X, Rows Weight, Rows Bias, Rows Y>
void linear_forward(const X& x, const Weight& weight, const Bias& bias, Y&& y,
                    Write write = Write::overwrite) {
  using detail::read;
  constexpr const char* operation = "linear_forward";
  if constexpr (detail::goes_with<X, width_of<Weight>, Y> && detail::goes_with<Weight, width_of<Weight>, Y> &&
                detail::goes_with<Bias, width_of<Y>, Y>) {
    detail::require_same_rows(operation, "x", x.rows(), "y", y.rows());
    detail::require_rows(operation, "the weight", weight.rows(), width_of<Y>);
    detail::require_rows(operation, "the bias", bias.rows(), 1);
    detail::require_apart(operation, y.matrix(), read(x), read(weight), read(bias));
    [[maybe_unused]] const auto shared = detail::share(y.device(), operation, x, weight, bias);
    detail::Kernels<DeviceOf<Y>>::template linear_forward<Then>(y.device(), read(x), read(weight),
                                                                read(bias).data, y.matrix(), write);
  }
}

template <Activation Then = Identity, Rows X, Rows Weight, Rows Y>
void linear_forward(const X& x, const Weight& weight, Y&& y, Write write = Write::overwrite) {
  linear_forward<Then>(x, weight, detail::absent_row(y), y, write);
}

// dx = dy * weight
template <Rows Dy, Rows Weight, Rows Dx>
void linear_backward(const Dy& dy, const Weight& weight, Dx&& dx, Write write = Write::overwrite) {
  using detail::read;
  constexpr const char* operation = "linear_backward";
  if constexpr (detail::goes_with<Weight, width_of<Dx>, Dx> && detail::goes_with<Dy, width_of<Dy>, Dx>) {
    detail::require_same_rows(operation, "dy", dy.rows(), "dx", dx.rows());
    detail::require_rows(operation, "the weight", weight.rows(), width_of<Dy>);
    detail::require_apart(operation, dx.matrix(), read(dy), read(weight));
    [[maybe_unused]] const auto shared = detail::share(dx.device(), operation, dy, weight);
    detail::Kernels<DeviceOf<Dx>>::linear_backward(dx.device(), read(dy), read(weight), dx.matrix(), write);
  }
}

// dweight = transpose(dy) * x, and dbias = the column sums of dy
template <Rows Dy, Rows X, Rows Dweight, Rows Dbias>
void linear_weight_gradient(const Dy& dy, const X& x, Dweight&& dweight, Dbias&& dbias,
                            Write write = Write::overwrite) {
  using detail::read;
  constexpr const char* operation = "linear_weight_gradient";
  if constexpr (detail::goes_with<X, width_of<Dweight>, Dweight> &&
                detail::goes_with<Dy, width_of<Dy>, Dweight> &&
                detail::goes_with<Dbias, width_of<Dy>, Dweight>) {
    detail::require_same_rows(operation, "dy", dy.rows(), "x", x.rows());
    detail::require_rows(operation, "dweight", dweight.rows(), width_of<Dy>);
    detail::require_rows(operation, "dbias", dbias.rows(), 1);
    detail::require_apart(operation, dweight.matrix(), read(dy), read(x), read(dbias));
    detail::require_apart(operation, dbias.matrix(), read(dy), read(x));
    [[maybe_unused]] const auto shared = detail::share(dweight.device(), operation, dy, x, dbias);
    detail::Kernels<DeviceOf<Dweight>>::linear_weight_gradient(dweight.device(), read(dy), read(x),
                                                               dweight.matrix(), dbias.data(), write);
  }
}

template <Rows Dy, Rows X, Rows Dweight>
void linear_weight_gradient(const Dy& dy, const X& x, Dweight&& dweight, Write write = Write::overwrite) {
  linear_weight_gradient(dy, x, dweight, detail::absent_row(dy), write);
}

// sums = one row holding the sum of each column of x
template <Rows X, Rows Sums>
void column_sums(const X& x, Sums&& sums, Write write = Write::overwrite) {
  constexpr const char* operation = "column_sums";
  if constexpr (detail::goes_with<X, width_of<Sums>, Sums>) {
    detail::require_rows(operation, "the output", sums.rows(), 1);
    detail::require_apart(operation, sums.matrix(), detail::read(x));
    [[maybe_unused]] const auto shared = detail::share(sums.device(), operation, x);
    detail::Kernels<DeviceOf<Sums>>::column_sums(sums.device(), detail::read(x), sums.data(), write);
  }
}

// mean = one element holding the loss of the outputs against the targets; NaN when there are no rows
template <class Loss, Rows Outputs, Rows Targets, Rows Mean>
void mean_loss(const Loss& loss, const Outputs& outputs, const Targets& targets, Mean&& mean,
               Write write = Write::overwrite) {
  using R = ValueOf<Outputs>;
  using Kernels = detail::Kernels<DeviceOf<Outputs>>;
  constexpr const char* operation = "mean_loss";
  if constexpr (detail::goes_with<Mean, 1, Outputs> &&
                detail::targets_match<Loss, Targets, R, width_of<Outputs>, DeviceOf<Outputs>>()) {
    detail::require_same_rows(operation, "the output", outputs.rows(), "the target", targets.rows());
    detail::require_rows(operation, "the mean", mean.rows(), 1);
    detail::check_loss(loss);
    [[maybe_unused]] const auto shared = detail::share(mean.device(), operation, outputs, targets);
    if (outputs.rows() > 0) {
      Kernels::mean_loss(mean.device(), loss, detail::read(outputs), detail::read(targets), mean.data(),
                         write);
    } else {
      const R undefined = std::numeric_limits<R>::quiet_NaN();
      Kernels::upload(mean.device(), mean.data(), &undefined, sizeof(R));
    }
  }
}

}  // namespace nnlayers
