#pragma once

#include <concepts>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>

#include <nnlayers/core/error.hpp>
#include <nnlayers/core/matrix.hpp>

namespace nnlayers {
namespace detail {

// Null, unless a view was taken of a temporary batch, which it then keeps alive.
using Keeper = std::shared_ptr<const void>;

// For a view of x, which this moves from if it is a temporary batch.
template <class X>
Keeper keeper_of([[maybe_unused]] X&& x) {
  if constexpr (requires { x.keeper(); }) {
    return x.keeper();
  } else if constexpr (std::is_same_v<X, std::remove_cvref_t<X>>) {
    return std::make_shared<X>(std::forward<X>(x));
  } else {
    return {};
  }
}

// `view`, which has been taken of x.
template <class AnyView, class X>
AnyView keeping(AnyView view, X&& x) {
  view.keeper_ = keeper_of(std::forward<X>(x));
  return view;
}

}  // namespace detail

// Rows of `Width` elements in a device's memory, owned by something else. T may be const.
template <class T, int Width, class Device>
class View {
  static_assert(Width > 0, "nnlayers: a width must be at least 1");

 public:
  using value_type = std::remove_const_t<T>;
  using device_type = Device;
  static constexpr int width = Width;

  View(const Device& device, T* data, Index rows, Index stride = Width)
      : device_(device), matrix_{data, rows, Width, stride} {}

  template <class Mutable>
    requires std::same_as<const Mutable, T>
  View(const View<Mutable, Width, Device>& other)
      : device_(other.device()), matrix_(other.matrix()), keeper_(other.keeper()) {}

  const Device& device() const { return device_; }
  T* data() const { return matrix_.data; }
  Index rows() const { return matrix_.rows; }
  Index stride() const { return matrix_.stride; }
  Index size() const { return rows() * Width; }
  detail::Matrix<T> matrix() const { return matrix_; }
  const detail::Keeper& keeper() const { return keeper_; }

  View slice(Index first, Index count) const {
    detail::require(first >= 0 && count >= 0 && first <= rows() && count <= rows() - first, "slice", count,
                    " rows from row ", first, " do not lie within ", rows(), " rows");
    return detail::keeping(View(device_, matrix_.slice(first, count).data, count, stride()), *this);
  }

 private:
  template <class AnyView, class X>
  friend AnyView detail::keeping(AnyView view, X&& x);

  Device device_;
  detail::Matrix<T> matrix_;
  detail::Keeper keeper_;
};

// A Batch or a View.
template <class X>
concept Rows = requires(const std::remove_cvref_t<X>& x) {
  x.matrix();
  x.device();
};

template <Rows X>
inline constexpr int width_of = std::remove_cvref_t<X>::width;
template <class X>
using ValueOf = typename std::remove_cvref_t<X>::value_type;
template <class X>
using DeviceOf = typename std::remove_cvref_t<X>::device_type;

namespace detail {

template <Rows X>
Matrix<const ValueOf<X>> read(const X& x) {
  return x.matrix();
}

}  // namespace detail

// Your own memory as a batch. `stride` counts the elements from one row to the next.
template <int Width, class Device, class T>
View<T, Width, Device> view(const Device& device, T* data, Index rows, Index stride = Width) {
  detail::require(rows >= 0, "view", "cannot have ", rows, " rows");
  detail::require(stride >= Width, "view", "stride ", stride, " is less than width ", Width);
  detail::require(rows <= std::numeric_limits<Index>::max() / Index{sizeof(T)} / stride, "view", rows,
                  " rows of stride ", stride, " are more than memory can hold");
  detail::require(data != nullptr || rows == 0, "view", "a null pointer cannot hold ", rows, " rows");
  return {device, data, rows, stride};
}

// Columns First to First + Count - 1 of every row.
template <int First, int Count, Rows X>
auto columns(X&& x) {
  static_assert(First >= 0 && First + Count <= width_of<X>, "nnlayers: the columns lie outside the batch");
  auto some = view<Count>(x.device(), x.data() ? x.data() + First : x.data(), x.rows(), x.stride());
  return detail::keeping(std::move(some), std::forward<X>(x));
}

}  // namespace nnlayers
