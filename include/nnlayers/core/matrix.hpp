#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#include <nnlayers/core/annotations.hpp>
#include <nnlayers/core/integer.hpp>

namespace nnlayers {

// Whether a kernel replaces its output or adds to it.
enum class Write { overwrite, add };

namespace detail {

// What kernels see of a batch: row-major memory, sized at run time. A null `data` is an operand left out.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index stride = columns;  // elements from one row to the next

  NNL_HOST_DEVICE T* row(Index index) const { return data + index * stride; }
  NNL_HOST_DEVICE T& operator()(Index row_index, Index column) const { return row(row_index)[column]; }

  NNL_HOST_DEVICE Matrix slice(Index first, Index count) const {
    return {data ? row(first) : nullptr, count, columns, stride};
  }

  template <std::same_as<const T> Constant>
  NNL_HOST_DEVICE operator Matrix<Constant>() const {
    return {data, rows, columns, stride};
  }
};

using Bytes = Matrix<std::byte>;
using ConstBytes = Matrix<const std::byte>;

template <class T>
auto as_bytes(Matrix<T> matrix) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  constexpr Index size = sizeof(T);
  return Matrix<Byte>{reinterpret_cast<Byte*>(matrix.data), matrix.rows, matrix.columns * size,
                      matrix.stride * size};
}

}  // namespace detail
}  // namespace nnlayers
