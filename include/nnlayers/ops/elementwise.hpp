#pragma once

#include <vector>

#include <nnlayers/ops/call.hpp>

// Operations on each element. See call.hpp for `where`.

namespace nnlayers {
namespace detail::ops {

// `Converted` is the result's element type, if it is not the inputs'.
template <class Converted = void, class F, class... X, class... Where>
auto transform(const char* operation, const F& f, const std::tuple<const X&...>& operands, Where&&... where) {
  using Checked = Call<X...>;
  using Out = std::conditional_t<std::is_void_v<Converted>, typename Checked::T, Converted>;
  const Checked call(operation, operands);
  const auto x = call.inputs();
  const auto compute = [&](const auto& device, Strided<Out> y) {
    if constexpr (Precision<typename Checked::T>) {
      write_apart(device, y, x, [&](Strided<Out> to) { run_transform(device, f, to, x); });
    }
  };
  return call.template deliver<Out, Checked::width>(x.positions, compute, where...);
}

// One row of x's width, repeated for each of its rows.
template <class Row, class X>
auto for_each_row_of(const char* operation, const char* name, const Row& row, const X& x) {
  expect_width<known_width<Row>, known_width<X>>();
  require_same_size(operation, name, strided_of(row), "a row of the input", {1, strided_of(x).columns});
  return broadcast(row, x);
}

template <class X>
using RealOf = std::conditional_t<std::is_same_v<ValueOf<X>, f64>, f64, f32>;

}  // namespace detail::ops

// f(x), or f(a, b, ...) for `zip(a, b, ...)`, at each element. `f` is marked NNL_HOST_DEVICE and sees 16-bit
// elements as f32.
template <class F, class... X, class... Where>
auto transform(const F& f, const std::tuple<const X&...>& inputs, Where&&... where) {
  return detail::ops::transform("transform", f, inputs, where...);
}

template <class F, Elements X, class... Where>
auto transform(const F& f, const X& x, Where&&... where) {
  return nnlayers::transform(f, zip(x), where...);
}

template <Elements Y, class... OnDevice>
void fill(Y&& y, double value, const OnDevice&... device) {
  using T = ValueOf<Y>;
  using R = detail::ops::RealOf<Y>;
  const auto compute = [&](const auto& on, detail::Strided<T> to) {
    if constexpr (Precision<T>)
      detail::ops::generate(on, detail::ops::Constant<R>{static_cast<R>(value)}, to);
  };
  detail::ops::Call("fill", zip(y))
      .template deliver<T, detail::ops::run_time_width>(detail::strided_of(y), compute, y, device...);
}

template <Elements A, Elements B, class... Where>
auto add(const A& a, const B& b, Where&&... where) {
  return detail::ops::transform("add", detail::ops::Plus{}, zip(a, b), where...);
}

template <Elements A, Elements B, class... Where>
auto subtract(const A& a, const B& b, Where&&... where) {
  return detail::ops::transform("subtract", detail::ops::Minus{}, zip(a, b), where...);
}

template <Elements A, Elements B, class... Where>
auto multiply(const A& a, const B& b, Where&&... where) {
  return detail::ops::transform("multiply", detail::ops::Times{}, zip(a, b), where...);
}

// sqrt(a^2 + b^2), with no overflow or underflow on the way.
template <Elements A, Elements B, class... Where>
auto hypot(const A& a, const B& b, Where&&... where) {
  using Formula =
      std::conditional_t<std::is_same_v<ValueOf<A>, f16>, detail::ops::HypotOfF16, detail::ops::Hypot>;
  return detail::ops::transform("hypot", Formula{}, zip(a, b), where...);
}

template <Elements X, class... Where>
auto scale(const X& x, double factor, Where&&... where) {
  using R = detail::ops::RealOf<X>;
  return detail::ops::transform("scale", detail::ops::Scaled<R>{static_cast<R>(factor)}, zip(x), where...);
}

// factor * x + y. BLAS's in-place form is axpy(factor, x, y, y).
template <Elements X, Elements Y, class... Where>
auto axpy(double factor, const X& x, const Y& y, Where&&... where) {
  using R = detail::ops::RealOf<X>;
  return detail::ops::transform("axpy", detail::ops::ScaledPlus<R>{static_cast<R>(factor)}, zip(x, y),
                                where...);
}

// Adds one row to each row of x.
template <Elements X, Elements Row, class... Where>
auto add_bias(const X& x, const Row& bias, Where&&... where) {
  const auto repeated = detail::ops::for_each_row_of("add_bias", "the bias", bias, x);
  return detail::ops::transform("add_bias", detail::ops::Plus{}, zip(x, repeated), where...);
}

template <Activation A, Elements X, class... Where>
auto activate(const X& x, Where&&... where) {
  return detail::ops::transform("activate", detail::ops::ActivationValue<A>{}, zip(x), where...);
}

// The same numbers as elements of type To, rounded to nearest. To x's own type, it packs or copies any view.
template <Precision To, Elements X, class... Where>
auto convert(const X& x, Where&&... where) {
  return detail::ops::transform<To>("convert", detail::ops::Same{}, zip(x), where...);
}

// The elements, row by row, on the host. Waits for the device.
template <Dynamic X>
std::vector<ValueOf<X>> download(const X& x) {
  using T = ValueOf<X>;
  const detail::Strided<const T> from = x.strided();
  const auto download_rows = [&](detail::Strided<const T> rows) {
    return detail::download_elements(x.device(),
                                     rows.size() == 0 ? detail::Matrix<const T>{} : rows.matrix());
  };
  if (from.is_row_major()) return download_rows(from);
  const detail::ops::Spare<T> packed(x.device(), from);
  detail::ops::copy_elements(x.device(), packed, from);
  return download_rows(packed);
}

}  // namespace nnlayers
