#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

#include <nnlayers/core/backend.hpp>
#include <nnlayers/core/batch.hpp>
#include <nnlayers/core/element.hpp>
#include <nnlayers/core/huge_pages.hpp>
#include <nnlayers/core/shape_checks.hpp>

namespace nnlayers {
namespace detail {

template <class Range>
concept Contiguous = requires(const Range& range) {
  std::data(range);
  std::size(range);
};

template <Contiguous Range>
using ElementOf = std::remove_cvref_t<decltype(*std::data(std::declval<const Range&>()))>;

// A wrapped or rounded label would be another class, so a conversion to an integer must be exact.
template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_integral_v<To>) {
    const auto wide = static_cast<long double>(value);
    require(wide >= std::numeric_limits<To>::lowest() && wide <= std::numeric_limits<To>::max() &&
                static_cast<long double>(static_cast<To>(value)) == wide,
            "upload", "the value ", value, " does not fit the batch's integer type");
  }
  return static_cast<To>(value);
}

template <class T, class Device, class From>
void upload_elements(const Device& device, T* to, const From* host, std::size_t count) {
  if constexpr (std::is_same_v<T, From>) {
    Kernels<Device>::upload(device, to, host, count * sizeof(T));
  } else {
    constexpr std::size_t piece = 1 << 18;  // converted in cache, never as a second copy of the whole
    std::vector<T> converted(std::min(count, piece));
    for (std::size_t first = 0; first < count; first += piece) {
      const std::size_t size = std::min(piece, count - first);
      std::transform(host + first, host + first + size, converted.begin(),
                     [](From value) { return convert_element<T>(value); });
      upload_elements(device, to + first, converted.data(), size);
    }
  }
}

template <class T, class Device>
void download_into(const Device& device, T* host, std::type_identity_t<Matrix<const T>> from) {
  Kernels<Device>::download(device, from,
                            [&](std::span<const T> some) { host = std::ranges::copy(some, host).out; });
}

template <class T, class Device>
T download_one(const Device& device, const T* from) {
  T one{};
  Kernels<Device>::download(device, Matrix<const T>{from, 1, 1},
                            [&](std::span<const T> only) { one = only[0]; });
  return one;
}

// The vector grows as the elements arrive, which spares filling it with zeros first.
template <class T, class Device>
std::vector<T> download_elements(const Device& device, Matrix<const T> from) {
  auto host = room_on_huge_pages<T>(static_cast<std::size_t>(from.rows * from.columns));
  Kernels<Device>::download(
      device, from, [&](std::span<const T> some) { host.insert(host.end(), some.begin(), some.end()); });
  return host;
}

// While the result lives, `device` may use the batches, even those made by another device object.
template <class Device, class... Batches>
auto share(const Device& device, const char* operation, const Batches&... batches) {
  using Guard = decltype(Kernels<Device>::share(device, device, operation));
  struct Guards {
    Guard each[sizeof...(Batches)];
  };
  return Guards{{Kernels<Device>::share(device, batches.device(), operation)...}};
}

// Call it before making a result on `device`. If the batches' stream is being captured, the device's then is
// too, and so its pool refuses the result.
template <class Device, class... Batches>
void join_capture(const Device& device, const char* operation, const Batches&... batches) {
  [[maybe_unused]] const auto shared = share(device, operation, batches...);
}

}  // namespace detail

// Copies a contiguous host range into a new batch, converting to T if one is named.
template <int Width, class T = void, class Device, detail::Contiguous Range>
auto upload(const Device& device, const Range& values) {
  using Element = std::conditional_t<std::is_void_v<T>, detail::ElementOf<Range>, T>;
  const auto count = static_cast<std::size_t>(std::size(values));
  detail::require(count % Width == 0, "upload", count, " values do not divide into rows of width ", Width);
  Batch<Element, Width, Device> batch(device, static_cast<Index>(count / Width));
  detail::upload_elements(device, batch.data(), std::data(values), count);
  return batch;
}

// The rows, packed, on the host. Waits for the device.
template <Rows X>
std::vector<ValueOf<X>> download(const X& x) {
  return detail::download_elements<ValueOf<X>>(x.device(), x.matrix());
}

template <int Width, class T = f32, class Device>
Batch<T, Width, Device> zeros(const Device& device, Index rows) {
  Batch<T, Width, Device> batch(device, rows);
  detail::Kernels<Device>::zero(device, batch.data(), static_cast<std::size_t>(batch.size()) * sizeof(T));
  return batch;
}

// Copies rows between batches of one shape. They may overlap.
template <Rows To, Rows From>
void copy(To&& to, const From& from) {
  using T = ValueOf<To>;
  using Device = DeviceOf<To>;
  if constexpr (detail::batch_matches<From, T, width_of<To>, Device>) {
    detail::require_same_rows("copy", "the destination", to.rows(), "the source", from.rows());
    [[maybe_unused]] const auto shared = detail::share(to.device(), "copy", from);
    const auto copy_apart = [&](detail::Matrix<T> target, detail::Matrix<const T> source) {
      detail::Kernels<Device>::copy(to.device(), target, source);
    };
    if (detail::overlap(to.matrix(), from.matrix())) {
      const detail::ScratchOnly scratch_only;
      Batch<T, width_of<To>, Device> spare(to.device(), from.rows());
      copy_apart(spare.matrix(), from.matrix());
      copy_apart(to.matrix(), spare.matrix());
    } else {
      copy_apart(to.matrix(), from.matrix());
    }
  }
}

}  // namespace nnlayers
