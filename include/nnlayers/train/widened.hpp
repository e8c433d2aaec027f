#pragma once

#include <type_traits>

#include <nnlayers/ops/elementwise.hpp>

// A network that takes f32 batches takes 16-bit ones too, through an f32 copy.

namespace nnlayers::detail {

// The element type that X must have, where batches of R are wanted.
template <class X, class R>
using Accepted = std::conditional_t<Half<ValueOf<X>> && std::is_same_v<R, f32>, ValueOf<X>, R>;

// From the scratch memory of the device that does the work, so that a graph can capture the call. Share the
// caller's batches first, which tells that device of a capture on their stream.
template <Rows X>
Batch<f32, width_of<X>, DeviceOf<X>> wide_batch_like(const DeviceOf<X>& device, const X& x) {
  const ScratchOnly scratch_only;
  return {device, x.rows()};
}

// A copy of a 16-bit batch; any other is passed on.
template <Rows X>
decltype(auto) widened([[maybe_unused]] const DeviceOf<X>& device, const X& x) {
  if constexpr (Half<ValueOf<X>>) {
    auto wide = wide_batch_like(device, x);
    convert<f32>(x, wide);
    return wide;
  } else {
    return x;
  }
}

}  // namespace nnlayers::detail
