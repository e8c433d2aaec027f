#pragma once

#include <limits>

#include "kernel_tables.hpp"
#include "simd/halves.hpp"
#include "simd/vector_math.hpp"

// How each precision rounds numbers into the words of an operand, and multiplies those.

namespace nnlayers::detail::cpu::NNL_SET {

// One number to a word.
template <class R>
struct Plain {
  using Word = R;
  static constexpr bool pairs = false;
  NNL_INLINE static Vector<R> total(Vector<R> words) { return words; }
  NNL_INLINE static Vector<R> multiply_add(Vector<R> a, Vector<R> b, Vector<R> sum) {
    return xsimd::fma(a, b, sum);
  }
};

// The result keeps f32's range.
template <class T>
NNL_INLINE Vector<f32> round_fraction(Vector<f32> x) {
  return xsimd::select(xsimd::isnan(x), x, std::bit_cast<Vector<f32>>(round_bits<T>(x)));
}

// An overflow becomes NaN rather than infinity, which a later Relu or Tanh could turn into a finite number.
NNL_INLINE Vector<f32> round_to_f16(Vector<f32> x) {
  using V = Vector<f32>;
  const V anchor(0.75F);  // its last place is the step between f16's denormal numbers
  x = xsimd::select(xsimd::abs(x) < V(0x1p-14F), (x + anchor) - anchor, round_fraction<f16>(x));
  return xsimd::select(xsimd::abs(x) > V(65504.0F), V(std::numeric_limits<f32>::quiet_NaN()), x);
}

template <Vector<f32> (*Round)(Vector<f32>)>
void round_matrix(const Matrix<const f32>& from, const Matrix<f32>& to) {
  for (Index row = 0; row < from.rows; ++row) {
    const f32* numbers = from.row(row);
    f32* words = to.row(row);
    for_vectors<f32>(from.columns,
                     [=](Index i, auto part) { part.store(words + i, Round(part.load(numbers + i))); });
  }
}

template <Vector<f32> (*Round)(Vector<f32>)>
inline constexpr Conversions<f32> rounded_by{round_matrix<Round>, round_matrix<Round>};

#ifdef __AVX512BF16__

// Two bf16 numbers to a word, which one instruction multiplies and adds. An odd count ends with a zero.
struct Bf16Pairs {
  using Word = f32;
  using V = Vector<f32>;
  static constexpr bool pairs = true;

  // The sum of each word's two numbers.
  NNL_INLINE static V total(V words) { return multiply_add(narrow(V(1.0F), V(1.0F)), words, V(0.0F)); }

  NNL_INLINE static V multiply_add(V a, V b, V sum) {
    return _mm512_dpbf16_ps(sum, std::bit_cast<__m512bh>(a), std::bit_cast<__m512bh>(b));
  }

  // Writes whole vectors.
  template <int Count>
  NNL_INLINE static void store_pairs(f32* words, const V (&numbers)[Count], Part<f32> last) {
    const auto at = [&](int v) {
      return v < Count - 1 ? numbers[v] : v < Count ? last.or_else(numbers[v], V(0.0F)) : V(0.0F);
    };
    NNL_UNROLL
    for (int v = 0; v < Count; v += 2) store(words + v / 2 * lanes<f32>, narrow(at(v), at(v + 1)));
  }

  static void along_rows(const Matrix<const f32>& from, const Matrix<f32>& to) {
    constexpr Index run = 2 * Index{lanes<f32>};
    const Index whole = from.columns / run * run;
    const Index rest = from.columns - whole;
    for (Index row = 0; row < from.rows; ++row) {
      const f32* numbers = from.row(row);
      f32* words = to.row(row);
      for (const f32* end = numbers + whole; numbers != end; numbers += run, words += lanes<f32>) {
        store(words, narrow(load(numbers), load(numbers + lanes<f32>)));
      }
      if (rest == 0) continue;
      const V low = part_of<f32>(rest).load(numbers);
      const V high = part_of<f32>(rest - lanes<f32>).load(numbers + lanes<f32>);
      part_of<f32>((rest + 1) / 2).store(words, narrow(low, high));
    }
  }

  static void down_columns(const Matrix<const f32>& from, const Matrix<f32>& to) {
    constexpr Native<std::uint16_t, 32> in_turn = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                                   21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                                   11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    for (Index row = 0; row < from.rows; row += 2) {
      const f32* even = from.row(row);
      const f32* odd = row + 1 < from.rows ? from.row(row + 1) : nullptr;
      f32* words = to.row(row / 2);
      for_vectors<f32>(from.columns, [=](Index i, auto part) {
        const V both = narrow(part.load(even + i), odd ? part.load(odd + i) : V(0.0F));
        const __m512i mixed =
            _mm512_permutexvar_epi16(std::bit_cast<__m512i>(in_turn), std::bit_cast<__m512i>(both));
        part.store(words + i, std::bit_cast<V>(mixed));
      });
    }
  }

 private:
  NNL_INLINE static V narrow(V low, V high) { return std::bit_cast<V>(_mm512_cvtne2ps_pbh(high, low)); }
};

#endif

}  // namespace nnlayers::detail::cpu::NNL_SET
