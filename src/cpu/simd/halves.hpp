#pragma once

#include <array>

#include <nnlayers/core/element.hpp>

#include "simd/vector.hpp"

// Loads and stores 16-bit elements as vectors of f32. A NaN stays one, though its bits may change.

namespace nnlayers::detail::cpu::NNL_SET {

using Words = Native<std::uint32_t, lanes<f32>>;

// Rounds the bits of f32 numbers to T's fraction: to nearest, ties to even. It may spoil a NaN.
template <class T>
NNL_INLINE Words round_bits(Vector<f32> x) {
  constexpr int dropped = 23 - T::fraction_bits;
  constexpr std::uint32_t below_step = (1U << dropped) - 1;
  const auto bits = std::bit_cast<Words>(x);
  return (bits + below_step / 2 + ((bits >> dropped) & 1U)) & ~below_step;
}

// Neighbouring elements, in whatever order takes no shuffles: for bf16, the even ones and then the odd ones.
using TwoVectors = std::array<Vector<f32>, 2>;
inline constexpr int two_vectors = 2 * lanes<f32>;

NNL_INLINE TwoVectors load_two(const f32* from) { return {load(from), load(from + lanes<f32>)}; }

NNL_INLINE void store_two(f32* to, const TwoVectors& x) {
  store(to, x[0]);
  store(to + lanes<f32>, x[1]);
}

NNL_INLINE TwoVectors load_two(const bf16* from) {
  Words pairs;
  std::memcpy(&pairs, from, sizeof pairs);
  return {std::bit_cast<Vector<f32>>(pairs << 16), std::bit_cast<Vector<f32>>(pairs & 0xffff0000U)};
}

NNL_INLINE void store_two(bf16* to, const TwoVectors& x) {
  const auto rounded = [](Vector<f32> some) {
    return round_bits<bf16>(some) | std::bit_cast<Words>(native(some) != native(some));
  };
  const Words pairs = rounded(x[0]) >> 16 | (rounded(x[1]) & 0xffff0000U);
  std::memcpy(static_cast<void*>(to), &pairs, sizeof pairs);
}

#if defined(__F16C__) || defined(__aarch64__)

NNL_INLINE TwoVectors load_two(const f16* from) {
  const auto widen = [](const f16* some) -> Vector<f32> {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(some)));
#elif defined(__F16C__)
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(some)));
#else
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&some->bits)));
#endif
  };
  return {widen(from), widen(from + lanes<f32>)};
}

NNL_INLINE void store_two(f16* to, const TwoVectors& x) {
  const auto narrow = [](f16* some, Vector<f32> wide) {
#if defined(__AVX512F__)
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(some), _mm512_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(some), _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
#else
    vst1_u16(&some->bits, vreinterpret_u16_f16(vcvt_f16_f32(wide)));
#endif
  };
  narrow(to, x[0]);
  narrow(to + lanes<f32>, x[1]);
}

#else

// Unrolled first, these loops would not be vectorised.
NNL_INLINE TwoVectors load_two(const f16* from) {
  f32 wide[two_vectors];
#pragma GCC unroll 1
  for (int i = 0; i < two_vectors; ++i) wide[i] = from[i];
  return load_two(wide);
}

NNL_INLINE void store_two(f16* to, const TwoVectors& x) {
  f32 wide[two_vectors];
  store_two(wide, x);
#pragma GCC unroll 1
  for (int i = 0; i < two_vectors; ++i) to[i] = f16(wide[i]);
}

#endif

}  // namespace nnlayers::detail::cpu::NNL_SET
