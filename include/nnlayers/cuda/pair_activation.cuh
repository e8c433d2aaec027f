#pragma once

#include <nnlayers/cuda/device_float.cuh>
#include <nnlayers/cuda/tiles/parts.cuh>
#include <nnlayers/cuda/user_code.cuh>

namespace nnlayers::detail {

// An f16 operand that overflowed makes all the next sums of its row non-finite, and an activation could hide
// that. So in the first block of columns, such a sum gives NaN, which the layers after it pass on.
template <class T>
__device__ __forceinline__ void pass_on_overflow(float sum, Pair& output) {
  if (std::is_same_v<T, f16> && !isfinite(sum)) output |= 0x7fffU;
}

// An activation between two products on 16-bit tensor cores, applied to a pair of neighbouring columns.
// The backward pass needs a memo of each pair: the outputs themselves or, where the slope takes the input,
// the slopes, which are cheapest to work out beside the values.
template <class A, class T>
struct PairActivation {
  static constexpr bool memo_is_output = A::slope_from == SlopeFrom::output;

  __device__ static Parts<T> outputs(float first, float second, int block) {
    Parts<T> pair;
    if constexpr (is_relu) {
      pair.at[0] = pack_positive<T>(first, second);
    } else {
      pair = Parts<T>::of(value(first), value(second));
    }
    if (block == 0) pass_on_overflow<T>(first, pair.at[0]);
    return pair;
  }

  __device__ static Parts<T> slopes(float first, float second) {
    return Parts<T>::of(slope(first), slope(second));
  }

  // The gradient at the inputs, from the gradient at the outputs.
  __device__ static Parts<T> backward(float first, float second, const Parts<T>& memo) {
    if constexpr (is_relu) {
      return Parts<T>::of(first, second) & positive_mask<T>(memo.at[0]);
    } else {
      const float2 kept = memo.values();
      return memo_is_output ? Parts<T>::of(first * slope(kept.x), second * slope(kept.y))
                            : Parts<T>::of(first * kept.x, second * kept.y);
    }
  }

  // One number at a time, unrounded.
  __device__ static float value(float x) {
    expect_on_device<float>(TypeList<A>{});
    return plain(A::value(Number(x)));
  }
  __device__ static float slope(float x) { return plain(A::slope(Number(x))); }

 private:
  // The commonest activation has instructions of its own.
  static constexpr bool is_relu = std::is_same_v<A, Relu> && Half<T> && compiled_for_sm80;

  using Number = NumberFor<A, Half<T> ? Accuracy::quick : Accuracy::full>;
};

// Keeps as many of a pair's numbers as lie inside a matrix.
__device__ inline Pair pair_mask(int inside) { return inside >= 2 ? ~Pair{0} : inside == 1 ? 0xffffU : 0; }

// Clears the columns from `width` on. They are padding, where an activation might have made NaN out of 0.
template <class T>
__device__ Parts<T> without_padding(const Parts<T>& pair, int block, int width) {
  return 8 * block + 8 <= width ? pair : pair & pair_mask(width - 8 * block - 2 * quad_lane());
}

}  // namespace nnlayers::detail
