#pragma once

#include <optional>

#include <nnlayers/ops/elementwise.hpp>

// Products of matrices and vectors. See call.hpp for `where`.

namespace nnlayers {
namespace detail::ops {

// An operand as Linear's kernels need it: rows of R. Any other is copied.
template <class R>
class RowsOfReals {
 public:
  template <class Device, class T>
  RowsOfReals(const Device& device, Strided<const T> x) {
    if constexpr (std::is_same_v<T, R>) {
      if (x.is_row_major()) {
        matrix_ = x.matrix();
        return;
      }
    }
    const Spare<R>& spare = copy_.emplace(device, x);
    copy_elements(device, spare, x);
    matrix_ = spare.matrix();
  }

  Matrix<const R> matrix() const { return matrix_; }

 private:
  std::optional<Spare<R>> copy_;
  Matrix<const R> matrix_;
};

// Picks whichever of Linear's three products reads the operands as they lie.
template <class Device, class T, class R>
void multiply_into_rows(const Device& device, Strided<const T> a, Strided<const T> b, Matrix<R> y) {
  using Linear = Kernels<Device>;
  const auto rows = [&](Strided<const T> x) { return RowsOfReals<R>(device, x); };
  // Only the weight gradient, and the dot products with a vector, add this many terms without drifting.
  constexpr Index long_sum = 16384;
  const bool is_forward = b.transposed().is_row_major() && (a.is_row_major() || !b.is_row_major());
  const bool would_drift = a.columns > long_sum && !(is_forward && (a.rows == 1 || b.columns == 1));
  if (is_forward && !would_drift) {
    Linear::template linear_forward<Identity, R>(device, rows(a).matrix(), rows(b.transposed()).matrix(),
                                                 nullptr, y, Write::overwrite);
  } else if (would_drift || (!a.is_row_major() && a.transposed().is_row_major())) {
    Linear::template linear_weight_gradient<R>(device, rows(a.transposed()).matrix(), rows(b).matrix(), y,
                                               nullptr, Write::overwrite);
  } else {
    Linear::linear_backward(device, rows(a).matrix(), rows(b).matrix(), y, Write::overwrite);
  }
}

template <class Device, class T>
void multiply_matrices(const Device& device, Strided<const T> a, Strided<const T> b, Strided<T> y) {
  using R = Real<T>;
  if (y.size() == 0) return;
  if (a.columns == 0) return generate(device, Constant<R>{0}, y);
  [[maybe_unused]] const bool is_apart = sharing(y, a) == Sharing::none && sharing(y, b) == Sharing::none;
  if constexpr (requires { Kernels<Device>::has_matmul(device, a, b); }) {
    if (Kernels<Device>::has_matmul(device, a, b)) {
      if (is_apart) return Kernels<Device>::matmul(device, a, b, y);
      const Spare<T> product(device, y);
      Kernels<Device>::matmul(device, a, b, product);
      return copy_elements(device, y, product);
    }
  }
  if constexpr (std::is_same_v<T, R>) {
    if (y.is_row_major() && is_apart) return multiply_into_rows(device, a, b, y.matrix());
  }
  const Spare<R> sums(device, y);
  multiply_into_rows(device, a, b, sums.matrix());
  copy_elements(device, y, sums);
}

// A row or a column, as a row.
template <class X>
auto as_row(const char* operation, const char* name, const X& vector) {
  const Strided<const ValueOf<X>> elements = strided_of(vector);
  require(elements.rows == 1 || elements.columns == 1, operation, name,
          " must be one row or one column, not ", elements.rows, " x ", elements.columns);
  return DynamicView(vector.device(), elements.rows == 1 ? elements : elements.transposed());
}

// x down the columns and y along the rows. A product with one term in each sum is element-wise.
template <class X, class Y>
auto outer_factors(const char* operation, const X& x, const Y& y) {
  const auto down = as_row(operation, "x", x);
  const auto along = as_row(operation, "y", y);
  return std::pair(broadcast(transposed(down), down.size(), along.size()),
                   broadcast(along, down.size(), along.size()));
}

}  // namespace detail::ops

// The matrix product. `a` may be one row and `b` one column, and either may be `transposed`.
template <Elements A, Elements B, class... Where>
auto matmul(const A& a, const B& b, Where&&... where) {
  using T = ValueOf<A>;
  const detail::ops::Call call("matmul", zip(a, b));
  const auto left = detail::strided_of(a);
  const auto right = detail::strided_of(b);
  detail::require(left.columns == right.rows, "matmul", "cannot multiply ", left.rows, " x ", left.columns,
                  " by ", right.rows, " x ", right.columns);
  const auto compute = [&]<class Device>(const Device& device, detail::Strided<T> y) {
    if constexpr (Precision<T>) detail::ops::multiply_matrices<Device, T>(device, left, right, y);
  };
  return call.template deliver<T, detail::ops::known_width<B>>({left.rows, right.columns}, compute, where...);
}

// Element (i, j) is x[i] * y[j]. Each of x and y is one row or one column.
template <Elements X, Elements Y, class... Where>
auto outer(const X& x, const Y& y, Where&&... where) {
  const auto [down, along] = detail::ops::outer_factors("outer", x, y);
  return detail::ops::transform("outer", detail::ops::Times{}, zip(down, along), where...);
}

// c = a * outer(x, y) + b * c. With b = 0, what c held does not matter.
template <Elements X, Elements Y, Elements C, class... OnDevice>
void add_outer(double a, const X& x, const Y& y, double b, C&& c, const OnDevice&... device) {
  using R = detail::ops::RealOf<C>;
  const auto [down, along] = detail::ops::outer_factors("add_outer", x, y);
  detail::ops::require_same_size("add_outer", "the product", down.strided(), "c", detail::strided_of(c));
  detail::ops::transform("add_outer", detail::ops::ProductPlusScaled<R>{static_cast<R>(a), static_cast<R>(b)},
                         zip(down, along, c), c, device...);
}

}  // namespace nnlayers
