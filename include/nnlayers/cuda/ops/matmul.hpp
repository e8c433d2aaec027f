#pragma once

#include <nnlayers/core/element.hpp>
#include <nnlayers/core/strided.hpp>
#include <nnlayers/cuda/context.hpp>

namespace nnlayers::detail::ops {

// The products that Linear's kernels would make slowly: any with a vector, and shallow ones of 16-bit
// matrices. They read and write any strides in place, and are compiled in the library. No size is 0.
template <class T>
struct Matmul {
  static bool serves(const Cuda& device, Strided<const T> a, Strided<const T> b);

  // Requires: y is apart from a and b.
  static void run(const Cuda& device, Strided<const T> a, Strided<const T> b, Strided<T> y);
};

}  // namespace nnlayers::detail::ops
