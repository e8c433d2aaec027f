#pragma once

#include <nnlayers/cuda/tiles/sums.cuh>
#include <nnlayers/layers/dense_chain.hpp>
#include <nnlayers/math/losses.hpp>

// Reached through a __host__ __device__ helper, a function that lacks NNL_HOST_DEVICE compiles to a kernel
// that does nothing, with no error. Kernels call these first: a direct call from device code is always
// checked.

namespace nnlayers::detail {

template <class R, class A>
__device__ void expect_on_device(TypeList<A> /*activation*/) {
  if (false) A::slope(R(A::value(R{})));
}

template <class R, class First, class Second>
__device__ void expect_on_device(TypeList<Composed<First, Second>> /*activation*/) {
  expect_on_device<R>(TypeList<First>{});
  expect_on_device<R>(TypeList<Second>{});
}

// A user's loss may branch on what its row holds, and a warp has several rows.
template <class Loss, class R>
inline constexpr bool rows_may_diverge = !ElementwiseLoss<Loss, R> && !std::is_same_v<Loss, CrossEntropy>;

// The lanes that are sure to reach a row's sums together, where each row has `lanes` neighbouring ones.
template <class Loss, class R>
__device__ __forceinline__ unsigned lanes_in_step(int lanes) {
  return rows_may_diverge<Loss, R> ? whole_warp >> (warp_size - lanes) << (lane() & -lanes) : whole_warp;
}

template <class Loss, class Row, class R = typename Row::value_type>
__device__ __forceinline__ R device_row_loss(const Loss& loss, Row& row) {
  if constexpr (ElementwiseLoss<Loss, R>) {
    if (false) loss.slope(R(loss.value(R{}, R{})), R{});
    return row_loss(loss, row);
  } else {
    const R of_row = loss.of_row(row);
    if constexpr (rows_may_diverge<Loss, R>) __syncwarp();
    return of_row;
  }
}

}  // namespace nnlayers::detail
