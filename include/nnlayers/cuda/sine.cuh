#pragma once

#include <cstdint>
#include <limits>
#include <numbers>

#include <nnlayers/cuda/launch.cuh>

// The sine and cosine of any f32, within 6e-7 and with no branch.

namespace nnlayers::detail::sine {

// Turns for each unit of an angle, as the sum of two f32.
struct alignas(8) Rate {
  float head = std::numeric_limits<float>::quiet_NaN();
  float tail = 0;
};

// A large angle is a whole number of units of 2^q radians, so whole turns in a unit do not matter. at[q] is
// 2^q / (2 pi) without them. The last, which stays NaN, is for infinities and NaN.
struct Rates {
  static constexpr int first_exponent = 127 + 23;  // as an f32 stores it
  static constexpr int count = 256 - first_exponent;

  Rate at[count];

  constexpr Rates() {
    // The first bits of 1 / (2 pi).
    constexpr std::uint64_t bits[] = {0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410};
    for (int q = 0; q + 1 < count; ++q) {
      const std::uint64_t window = bits[q / 64] << q % 64 | bits[q / 64 + 1] >> 1 >> (63 - q % 64);
      const double rate = static_cast<double>(static_cast<std::int64_t>(window)) * 0x1p-64;
      at[q] = {static_cast<float>(rate), static_cast<float>(rate - static_cast<float>(rate))};
    }
  }
};

// A template, so that only the files that use it hold it.
template <class Table>
__constant__ constexpr Table table{};

// An angle as a whole number of half turns, and the rest.
template <class Table = Rates>
class Angle {
 public:
  __device__ __forceinline__ explicit Angle(float radians) {
    const int bits = __float_as_int(radians);
    const int q = max((bits >> 23 & 255) - Table::first_exponent, 0);
    const float units = __int_as_float(bits - (q << 23));
    const Rate rate = table<Table>.at[q];
    const float turns = fmaf(units, rate.tail, fmaf(units, rate.head, -rintf(units * rate.head)));
    constexpr float shift = 0x1.8p23F;  // adding it rounds into the lowest bits
    const float shifted = fmaf(turns, 2, shift);
    rest_ = fmaf(turns, 2, shift - shifted);
    sign_ = __float_as_uint(shifted) << 31;
  }

  __device__ __forceinline__ float sin() const { return with_sign(rest_ * series<1>()); }
  __device__ __forceinline__ float cos() const { return with_sign(series<0>()); }

 private:
  // Every other term of Taylor's series, from this power on, over rest^Power.
  template <int Power>
  __device__ __forceinline__ float series() const {
    constexpr auto own = static_cast<float>(factor(Power));
    if constexpr (Power >= 12) {
      return own;
    } else {
      return fmaf(series<Power + 2>(), -rest_ * rest_, own);
    }
  }

  __host__ __device__ static constexpr double factor(int power) {
    return power == 0 ? 1 : factor(power - 1) * std::numbers::pi / power;
  }

  __device__ float with_sign(float value) const { return __uint_as_float(__float_as_uint(value) ^ sign_); }

  float rest_;  // in half turns
  unsigned sign_;
};

}  // namespace nnlayers::detail::sine
