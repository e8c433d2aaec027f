#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include <nnlayers/core/batch.hpp>
#include <nnlayers/core/strided.hpp>

namespace nnlayers {

// A matrix in a device's memory, owned by something else, whose sizes and strides are known only at run time.
template <class T, class Device>
class DynamicView {
 public:
  using value_type = std::remove_const_t<T>;
  using device_type = Device;

  DynamicView(const Device& device, detail::Strided<T> elements) : device_(device), elements_(elements) {}

  const Device& device() const { return device_; }
  T* data() const { return elements_.data; }
  Index rows() const { return elements_.rows; }
  Index columns() const { return elements_.columns; }
  Index row_stride() const { return elements_.row_stride; }
  Index column_stride() const { return elements_.column_stride; }
  Index size() const { return elements_.size(); }
  detail::Strided<T> strided() const { return elements_; }
  const detail::Keeper& keeper() const { return keeper_; }

 private:
  template <class AnyView, class X>
  friend AnyView detail::keeping(AnyView view, X&& x);

  Device device_;
  detail::Strided<T> elements_;
  detail::Keeper keeper_;
};

// Owns packed rows whose width is known only at run time. Move-only.
template <class T, class Device>
class DynamicBatch {
 public:
  using value_type = T;
  using device_type = Device;

  // The elements are uninitialised.
  DynamicBatch(const Device& device, Index rows, Index columns)
      : elements_(device, checked_size(rows, columns)), rows_(rows), columns_(columns) {}

  // The source is left with no rows.
  DynamicBatch(DynamicBatch&& other) noexcept
      : elements_(std::move(other.elements_)),
        rows_(std::exchange(other.rows_, 0)),
        columns_(other.columns_) {}
  DynamicBatch& operator=(DynamicBatch&& other) noexcept {
    elements_ = std::move(other.elements_);
    rows_ = std::exchange(other.rows_, 0);
    columns_ = other.columns_;
    return *this;
  }

  const Device& device() const { return elements_.device(); }
  T* data() { return elements_.data(); }
  const T* data() const { return elements_.data(); }
  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Index size() const { return elements_.size(); }
  detail::Strided<T> strided() { return {data(), {rows_, columns_}}; }
  detail::Strided<const T> strided() const { return {data(), {rows_, columns_}}; }

 private:
  static Index checked_size(Index rows, Index columns) {
    detail::require(
        rows >= 0 && columns >= 0 && (columns == 0 || rows <= std::numeric_limits<Index>::max() / columns),
        "allocate", "cannot make a batch of ", rows, " x ", columns);
    return rows * columns;
  }

  Batch<T, 1, Device> elements_;
  Index rows_;
  Index columns_;
};

template <class X>
concept Dynamic = requires(const std::remove_cvref_t<X>& x) {
  x.strided();
  x.device();
};

// What operations take: a Batch, View, DynamicBatch or DynamicView.
template <class X>
concept Elements = Rows<X> || Dynamic<X>;

namespace detail {

template <Elements X>
auto strided_of(X& x) {
  if constexpr (Dynamic<X>) {
    return x.strided();
  } else {
    return Strided<std::remove_pointer_t<decltype(x.data())>>(x.matrix());
  }
}

}  // namespace detail

// Your own memory as a matrix. Strides count elements; 0 repeats a row or a column.
template <class Device, class T>
DynamicView<T, Device> dynamic_view(const Device& device, T* data, Index rows, Index columns,
                                    Index row_stride, Index column_stride = 1) {
  constexpr Index most = std::numeric_limits<Index>::max() / Index{2 * sizeof(T)};
  const auto fits = [](Index count, Index step) {
    return count >= 0 && step >= 0 && (step == 0 || count <= most / step);
  };
  detail::require(fits(rows, columns) && fits(rows, row_stride) && fits(columns, column_stride),
                  "dynamic_view", "no memory holds ", rows, " x ", columns, " elements with strides ",
                  row_stride, " and ", column_stride);
  detail::require(data != nullptr || rows * columns == 0, "dynamic_view", "a null pointer cannot hold ", rows,
                  " x ", columns, " elements");
  return {device, {data, {rows, columns, row_stride, column_stride}}};
}

template <class Device, class T>
DynamicView<T, Device> dynamic_view(const Device& device, T* data, Index rows, Index columns) {
  return dynamic_view(device, data, rows, columns, columns);
}

template <Elements X>
auto dynamic_view(X&& x) {
  return detail::keeping(DynamicView(x.device(), detail::strided_of(x)), std::forward<X>(x));
}

template <Elements X>
auto transposed(X&& x) {
  return detail::keeping(DynamicView(x.device(), detail::strided_of(x).transposed()), std::forward<X>(x));
}

// One row, one column or one element, repeated to the given size.
template <Elements X>
auto broadcast(X&& x, Index rows, Index columns) {
  const detail::Strided<const ValueOf<X>> from = detail::strided_of(x);
  detail::require((from.rows == rows || from.rows == 1) && (from.columns == columns || from.columns == 1),
                  "broadcast", "cannot repeat ", from.rows, " x ", from.columns, " to ", rows, " x ",
                  columns);
  auto repeated = dynamic_view(x.device(), from.data, rows, columns, from.rows == 1 ? 0 : from.row_stride,
                               from.columns == 1 ? 0 : from.column_stride);
  return detail::keeping(std::move(repeated), std::forward<X>(x));
}

template <Elements X, Elements Like>
auto broadcast(X&& x, const Like& like) {
  return broadcast(std::forward<X>(x), like.rows(), detail::strided_of(like).columns);
}

}  // namespace nnlayers
