#pragma once

#include <limits>
#include <numbers>

#include <nnlayers/math/functions.hpp>

#include "simd/shuffles.hpp"

namespace nnlayers::detail {

// Lets the formulas in math/ run on vectors.
template <class R>
struct VectorMath<xsimd::batch<R>> {
  using V = xsimd::batch<R>;

  NNL_INLINE static V select(xsimd::batch_bool<R> condition, V if_true, V if_false) {
    return xsimd::select(condition, if_true, if_false);
  }
  // Compilers make one x86 instruction of each, which they do not see through xsimd's comparisons.
  NNL_INLINE static V at_least(V x, V floor) {
    return std::bit_cast<V>(native(x) < native(floor) ? native(floor) : native(x));
  }
  NNL_INLINE static V at_most(V x, V ceiling) {
    return std::bit_cast<V>(native(x) > native(ceiling) ? native(ceiling) : native(x));
  }
  NNL_INLINE static V abs(V x) { return xsimd::abs(x); }
  NNL_INLINE static V sqrt(V x) {
#ifdef __aarch64__
    if constexpr (!is_wide) return vsqrtq_f32(x);  // xsimd's is an estimate, and NaN at infinity
#endif
    return xsimd::sqrt(x);
  }
  [[gnu::noinline]] static V expm1(V x) { return xsimd::expm1(x); }
  [[gnu::noinline]] static V log(V x) { return xsimd::log(x); }
  [[gnu::noinline]] static V log1p(V x) { return xsimd::log1p(x); }
  NNL_INLINE static V sin(V x) { return wave<false>(x); }
  NNL_INLINE static V cos(V x) { return wave<true>(x); }

  // e^x = 2^n e^r, with n whole and |r| <= ln(2) / 2. xsimd's overflows a little early, and is slower.
  NNL_INLINE static V exp(V x) {
    // So few bits that n times it is exact.
    constexpr R ln2_head = is_wide ? R(0x1.62e42fefa38p-1) : R(0.693359375);
    constexpr auto ln2_tail = static_cast<R>(std::numbers::ln2_v<long double> - ln2_head);
    x = within(x, is_wide ? 746 : 104);
    const V shifted = x * std::numbers::log2e_v<R> + shift;
    const V n = shifted - shift;
    return scaled(exp_series(x - n * ln2_head - n * ln2_tail), n, shifted);
  }

  // In f32, a minimax fit of 1 - 1 / P(|x|)^8. Its error is absolute, and shrinks as x grows, which suits
  // Gelu.
  NNL_INLINE static V erf(V x) {
    if constexpr (is_wide) {
      return wide_erf(x);
    } else {
      const V size = abs(x);
      V p = ((size * 4.1839122e-5F - 1.44593168e-4F) * size + 6.22305409e-4F) * size + 9.1627532e-4F;
      p = ((((p * size + 3.63971735e-3F) * size + 0.0244508278F) * size + 0.0895390183F) * size +
           0.141046633F) *
              size +
          1;
      for (int squaring = 0; squaring < 3; ++squaring) p *= p;
      return xsimd::copysign(1 - 1 / p, x);
    }
  }

  // In f32, a minimax fit of x P(x^2) / Q(x^2) on [0, 9]: within 4e-7, in a third of xsimd's operations.
  NNL_INLINE static V tanh(V x) {
    if constexpr (is_wide) {
      return xsimd::tanh(x);
    } else {
      const V s = at_most(x * x, V(100));  // past that, the result grows with x until it is clamped
      const V p = (((s * 0.0171944761F + 26.4727455F) * s + 4483.173F) * s + 171485.476F) * s + 1281274.14F;
      const V q = (((s + 421.672283F) * s + 33172.4525F) * s + 598576.696F) * s + 1281274.14F;
      return within(x * p / q, 1);
    }
  }

 private:
  using Bits = cpu::NNL_SET::Bits<R>;
  static constexpr bool is_wide = std::is_same_v<R, double>;
  static constexpr int fraction_bits = std::numeric_limits<R>::digits - 1;
  static constexpr R shift = 3 * R(Bits{1} << (fraction_bits - 1));  // adding it rounds into the lowest bits

  // xsimd's gives NaN for huge arguments.
  [[gnu::noinline]] static V wide_erf(V x) { return xsimd::erf(within(x, 8)); }

  template <bool IsCosine>
  [[gnu::noinline]] static V wave_of_any(V x) {
    return IsCosine ? xsimd::cos(x) : xsimd::sin(x);
  }

  // A sine or cosine is the sine of the way from its nearest zero, with a sign. xsimd's takes two series.
  template <bool IsCosine>
  NNL_INLINE static V wave(V x) {
    if constexpr (is_wide) {
      return wave_of_any<IsCosine>(x);
    } else {
      // Up to the limit, the first two parts of pi have so few bits that n times them is exact.
      constexpr R limit = 4096;
      constexpr R pi_head = 0x1.92p1F;
      constexpr R pi_middle = 0x1.fb4p-11F;
      constexpr auto pi_tail = static_cast<R>(std::numbers::pi - pi_head - pi_middle);
      const V half_turns = x * std::numbers::inv_pi_v<R>;
      const V shifted = (IsCosine ? half_turns + R(0.5) : half_turns) + shift;
      const V n = IsCosine ? shifted - shift - R(0.5) : shifted - shift;
      const V r = x - n * pi_head - n * pi_middle - n * pi_tail;
      const auto sign = std::bit_cast<cpu::NNL_SET::Native<Bits, V::size>>(shifted) << 31;
      const V near = within(r * sine_series(r * r), 1) ^ std::bit_cast<V>(sign);
      const auto is_far = abs(x) > limit;
      return xsimd::any(is_far) ? select(is_far, wave_of_any<IsCosine>(x), near) : near;
    }
  }

  // Taylor's terms from this power on, over r^Power.
  template <int Power = 1, std::int64_t Factorial = 1>
  NNL_INLINE static V sine_series([[maybe_unused]] V r_squared) {
    const V own(R(1) / static_cast<R>(Factorial));
    if constexpr (Power == 13) {
      return own;
    } else {
      return own - sine_series<Power + 2, Factorial*(Power + 1) * (Power + 2)>(r_squared) * r_squared;
    }
  }

  // Likewise.
  template <int Power = 0, std::int64_t Factorial = 1>
  NNL_INLINE static V exp_series([[maybe_unused]] V r) {
    const V own(R(1) / static_cast<R>(Factorial));
    if constexpr (Power == (is_wide ? 13 : 7)) {
      return own;
    } else {
      return exp_series<Power + 1, Factorial*(Power + 1)>(r) * r + own;
    }
  }

  // x 2^n, where n is also the lowest bits of `shifted`.
  NNL_INLINE static V scaled(V x, [[maybe_unused]] V n, [[maybe_unused]] V shifted) {
#ifdef __AVX512F__
    if constexpr (is_wide) {
      return _mm512_scalef_pd(x, n);
    } else {
      return _mm512_scalef_ps(x, n);
    }
#else
    // In two factors, since 2^n alone may lie outside the range.
    constexpr Bits bias = std::numeric_limits<R>::max_exponent - 1;
    const auto exponents =
        (std::bit_cast<cpu::NNL_SET::Native<Bits, V::size>>(shifted) + 2 * bias) & (4 * bias + 3);
    return x * std::bit_cast<V>(exponents / 2 << fraction_bits) *
           std::bit_cast<V>((exponents - exponents / 2) << fraction_bits);
#endif
  }

  NNL_INLINE static auto native(V x) { return cpu::NNL_SET::native<R>(x); }

  // Clamps to [-limit, limit] and keeps a NaN.
  NNL_INLINE static V within(V x, R limit) {
#ifdef __aarch64__
    if constexpr (!is_wide) return vminq_f32(V(limit), vmaxq_f32(V(-limit), x));
#endif
    return at_most(at_least(x, V(-limit)), V(limit));
  }
};

}  // namespace nnlayers::detail
