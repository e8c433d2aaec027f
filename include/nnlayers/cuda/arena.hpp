#pragma once

#include <nnlayers/core/matrix.hpp>

namespace nnlayers::detail {

// Hands out one block of memory piece by piece. Given none, it only counts.
struct Arena {
  float* memory;
  Index size = 0;

  float* take(Index elements) {
    float* piece = memory != nullptr ? memory + size : nullptr;
    size += round_up(elements, 32);
    return piece;
  }
  Matrix<float> wide(Index rows, Index columns) { return {take(rows * columns), rows, columns}; }
};

}  // namespace nnlayers::detail
