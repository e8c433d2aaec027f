#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>

#include <nnlayers/core/annotations.hpp>

namespace nnlayers {
namespace detail {

// std::bit_cast cannot be called in device code.
template <class To, class From>
NNL_HOST_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// A 16-bit floating-point number, for storage only: it widens to float for arithmetic. Its layout is that of
// CUDA's __half or __nv_bfloat16, but it is the same type in every file, whichever compiler builds it.
template <int FractionBits>
struct Float16 {
  static constexpr int fraction_bits = FractionBits;

  std::uint16_t bits;

  Float16() = default;

  // Rounds to nearest, ties to even.
  NNL_HOST_DEVICE explicit Float16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (FractionBits == 10) {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    } else {
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
#else
    const auto wide = same_bits<std::uint32_t>(value);
    const std::uint32_t size = wide & 0x7fffffffU;
    const std::uint32_t rounding = (1U << (dropped_bits - 1)) - 1 + ((wide >> dropped_bits) & 1U);
    // Every case is worked out and one is chosen, so that a loop of these vectorises.
    const bool is_nan = static_cast<std::int32_t>(size) > 0x7f800000;
    if constexpr (has_floats_range) {
      bits = static_cast<std::uint16_t>(choose(is_nan, wide | 0x7fff0000U, wide + rounding) >> 16);
    } else {
      // For a small number, adding one whose last place is our smallest step makes the hardware round.
      constexpr std::uint32_t anchor = smallest_normal + (dropped_bits << 23);
      const std::uint32_t small =
          same_bits<std::uint32_t>(same_bits<float>(size) + same_bits<float>(anchor)) - anchor;
      const std::uint32_t normal = (size - exponent_shift + rounding) >> dropped_bits;
      const std::uint32_t narrow = choose(
          is_nan, 0x7fffU, choose(size < smallest_normal, small, normal < infinity ? normal : infinity));
      bits = static_cast<std::uint16_t>(((wide >> 16) & 0x8000U) | narrow);
    }
#endif
  }

  NNL_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float value = same_bits<float>(std::uint32_t{bits} << 16);
    if constexpr (FractionBits == 10) asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    if constexpr (has_floats_range) return same_bits<float>(std::uint32_t{bits} << 16);
    const std::uint32_t size = bits & 0x7fffU;
    std::uint32_t wide = (size << dropped_bits) + exponent_shift;
    if (size >= infinity) {
      wide = 0x7f800000U | size << dropped_bits;
    } else if (size < 1U << FractionBits) {
      const float above = same_bits<float>(smallest_normal + (size << dropped_bits));
      wide = same_bits<std::uint32_t>(above - same_bits<float>(smallest_normal));
    }
    return same_bits<float>((bits & 0x8000U) << 16 | wide);
#endif
  }

 private:
  // GCC turns the conditional operator into a branch here.
  NNL_HOST_DEVICE static std::uint32_t choose(bool first, std::uint32_t a, std::uint32_t b) {
    return b ^ ((a ^ b) & (0U - static_cast<std::uint32_t>(first)));
  }

  static constexpr std::uint32_t dropped_bits = 23 - FractionBits;
  static constexpr std::uint32_t infinity = 0x7fffU >> FractionBits << FractionBits;
  // As bits of a float: the gap between the two exponent biases, and our smallest normal number.
  static constexpr std::uint32_t exponent_shift = (128 - (1U << (14 - FractionBits))) << 23;
  static constexpr std::uint32_t smallest_normal = exponent_shift + (1U << 23);
  static constexpr bool has_floats_range = exponent_shift == 0;
};

}  // namespace detail

using f16 = detail::Float16<10>;
using bf16 = detail::Float16<7>;
using f32 = float;
using f64 = double;

// A class index: the target of a classification.
using Label = std::int32_t;

template <class T>
concept Half = std::same_as<T, f16> || std::same_as<T, bf16>;

// What a network can be built with.
template <class T>
concept Precision = Half<T> || std::same_as<T, f32> || std::same_as<T, f64>;

// The type of the parameters, sums, inputs and outputs of a network of precision T. Only the operands of its
// matrix products have type T itself.
template <Precision T>
using Real = std::conditional_t<std::same_as<T, f64>, f64, f32>;

namespace detail {

template <Precision A, Precision B>
using WiderReal = decltype(Real<A>{} + Real<B>{});

// A result as it is stored.
template <class T, class From>
NNL_HOST_DEVICE T to_element(From value) {
  return static_cast<T>(static_cast<std::conditional_t<Half<T>, f32, T>>(value));
}

}  // namespace detail
}  // namespace nnlayers
