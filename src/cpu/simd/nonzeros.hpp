#pragma once

#include <array>

#include "simd/vector.hpp"

// Finds the numbers that are not zero. A NaN is one of them.

namespace nnlayers::detail::cpu::NNL_SET {

// A bit for each lane, set unless it is zero.
template <class R>
NNL_INLINE unsigned nonzero_lanes(Vector<R> x) {
#if defined(__AVX512F__)
  if constexpr (sizeof(R) == 4) {
    return _mm512_cmpneq_ps_mask(x, _mm512_setzero_ps());
  } else {
    return _mm512_cmpneq_pd_mask(x, _mm512_setzero_pd());
  }
#else
  const auto nonzero = native(x) != 0;
#if defined(__AVX__)
  if constexpr (sizeof(R) == 4) return _mm256_movemask_ps(std::bit_cast<__m256>(nonzero));
  return _mm256_movemask_pd(std::bit_cast<__m256d>(nonzero));
#elif defined(__SSE2__)
  if constexpr (sizeof(R) == 4) return _mm_movemask_ps(std::bit_cast<__m128>(nonzero));
  return _mm_movemask_pd(std::bit_cast<__m128d>(nonzero));
#else
  unsigned bits = 0;
  for (int i = 0; i < lanes<R>; ++i) bits |= (nonzero[i] & 1U) << i;
  return bits;
#endif
#endif
}

using Position = std::uint16_t;

struct SetBits {
  Native<Position, 4> positions;
  Index count;
};

// For each number of four bits.
inline constexpr auto set_bits = [] {
  std::array<SetBits, 16> table{};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    Position found[4] = {};
    Index count = 0;
    for (Position bit = 0; bit < 4; ++bit) {
      if ((bits >> bit & 1U) != 0) found[count++] = bit;
    }
    table[bits] = {Native<Position, 4>{found[0], found[1], found[2], found[3]}, count};
  }
  return table;
}();

// Returns their count. Reads whole vectors of x, and may write four positions more than it finds.
template <class R>
NNL_INLINE Index list_nonzeros(const R* x, Index count, Position* positions) {
  constexpr Position at_once = lanes<R> < 4 ? lanes<R> : 4;
  Index found = 0;
  Native<Position, 4> first{};
  for_vectors<R>(count, [&](Index i, auto part) {
    const unsigned nonzero = nonzero_lanes(part.or_else(load(x + i), Vector<R>(R(0))));
    NNL_UNROLL
    for (int lane = 0; lane < lanes<R>; lane += at_once, first += at_once) {
      const SetBits& set = set_bits[nonzero >> lane & 15U];
      const Native<Position, 4> some = first + set.positions;
      std::memcpy(positions + found, &some, sizeof some);
      found += set.count;
    }
  });
  return found;
}

}  // namespace nnlayers::detail::cpu::NNL_SET
