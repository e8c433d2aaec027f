#include <nnlayers/cuda/ops/matmul.hpp>

#include <nnlayers/cuda/ops/reduce_rows_kernel.cuh>

#include "matmul_half.cuh"

namespace nnlayers::detail::ops {
namespace {

// Each element of y is the sum of the products of a row of `a` with the one column of `b`.
template <class T>
void multiply_by_column(const Cuda& device, Strided<const T> a, Strided<const T> b, Strided<T> y) {
  const Strided<const T> repeated(b.data, {a.rows, a.columns, 0, b.row_stride});
  run_reduce_rows(device, Reduction<Real<T>, Times, Plus>{}, y,
                  StridedInputs<T, 2>{{a.rows, a.columns}, {a, repeated}});
}

}  // namespace

template <class T>
bool Matmul<T>::serves([[maybe_unused]] const Cuda& device, Strided<const T> a, Strided<const T> b) {
  if (a.rows == 1 || b.columns == 1) return true;
  if constexpr (Half<T>) {
    return half_matmul::serves<T>(device, {a.rows, b.columns}, a.columns);
  } else {
    return false;
  }
}

template <class T>
void Matmul<T>::run(const Cuda& device, Strided<const T> a, Strided<const T> b, Strided<T> y) {
  if (b.columns == 1) return multiply_by_column(device, a, b, y);
  if (a.rows == 1) return multiply_by_column(device, b.transposed(), a.transposed(), y.transposed());
  if constexpr (Half<T>) half_matmul::run(device, a, b, y);
}

template struct Matmul<f16>;
template struct Matmul<bf16>;
template struct Matmul<f32>;
template struct Matmul<f64>;

}  // namespace nnlayers::detail::ops
