#pragma once

#include <cstddef>
#include <limits>
#include <type_traits>
#include <utility>

#include <nnlayers/core/pool.hpp>
#include <nnlayers/core/view.hpp>

namespace nnlayers {

// Owns `rows` packed rows of `Width` elements from a device's pool. Move-only.
template <class T, int Width, class Device>
class Batch {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>);

 public:
  using value_type = T;
  using device_type = Device;
  static constexpr int width = Width;

  // The elements are uninitialised: see `zeros` and `upload`.
  Batch(const Device& device, Index rows)
      : device_(device), memory_(device.pool().allocate(bytes(rows))), rows_(rows) {}

  // The source is left with no rows, and with its device.
  Batch(Batch&& other) noexcept
      : device_(other.device()), memory_(std::move(other.memory_)), rows_(std::exchange(other.rows_, 0)) {}
  Batch& operator=(Batch&& other) noexcept {
    device_ = other.device_;
    memory_ = std::move(other.memory_);
    rows_ = std::exchange(other.rows_, 0);
    return *this;
  }

  const Device& device() const { return device_; }
  T* data() { return memory_.template as<T>(); }
  const T* data() const { return memory_.template as<T>(); }
  Index rows() const { return rows_; }
  Index stride() const { return Width; }
  Index size() const { return rows_ * Width; }
  detail::Matrix<T> matrix() { return {data(), rows_, Width}; }
  detail::Matrix<const T> matrix() const { return {data(), rows_, Width}; }

  View<T, Width, Device> view() & { return {device_, data(), rows_}; }
  View<const T, Width, Device> view() const& { return {device_, data(), rows_}; }
  operator View<T, Width, Device>() & { return view(); }
  operator View<const T, Width, Device>() const& { return view(); }

  View<T, Width, Device> slice(Index first, Index count) & { return view().slice(first, count); }
  View<const T, Width, Device> slice(Index first, Index count) const& { return view().slice(first, count); }

  // A view of a temporary keeps it alive.
  View<T, Width, Device> view() && { return detail::keeping(view(), std::move(*this)); }
  operator View<T, Width, Device>() && { return std::move(*this).view(); }
  operator View<const T, Width, Device>() && { return std::move(*this).view(); }
  View<T, Width, Device> slice(Index first, Index count) && {
    return std::move(*this).view().slice(first, count);
  }

 private:
  static std::size_t bytes(Index rows) {
    constexpr Index row_bytes = Index{sizeof(T)} * Width;
    detail::require(rows >= 0 && rows <= std::numeric_limits<Index>::max() / row_bytes, "allocate",
                    "cannot make a batch of ", rows, " rows of ", row_bytes, " bytes");
    return static_cast<std::size_t>(rows * row_bytes);
  }

  Device device_;
  detail::Allocation memory_;
  Index rows_;
};

}  // namespace nnlayers
