#pragma once

#include <cstdint>

#include <nnlayers/core/annotations.hpp>
#include <nnlayers/core/integer.hpp>

namespace nnlayers::detail {

// A counter-based generator: draw number n depends only on the seed and n, so any thread on either device can
// make it. The mixing function is SplitMix64's.
class Random {
 public:
  NNL_HOST_DEVICE explicit constexpr Random(std::uint64_t seed) : key_(mix(seed)) {}

  // An independent generator, for one layer or one epoch; but fork 0 of seed 0 is that generator again.
  NNL_HOST_DEVICE constexpr Random fork(std::uint64_t name) const { return Random(bits(~name)); }

  NNL_HOST_DEVICE constexpr std::uint64_t bits(std::uint64_t counter) const {
    return mix(key_ + (counter + 1) * 0x9e3779b97f4a7c15U);
  }

  // In [0, 1).
  NNL_HOST_DEVICE constexpr double uniform(std::uint64_t counter) const {
    return static_cast<double>(bits(counter) >> 11) * 0x1p-53;
  }

 private:
  NNL_HOST_DEVICE static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
  }

  std::uint64_t key_;
};

// A random order of [0, size) that needs no table, so that both devices shuffle alike and in parallel.
// A Feistel network permutes the next power of four; it is applied until the result falls below `size`.
class Permutation {
 public:
  constexpr Permutation(Index size, Random random) : size_(size), random_(random) {
    while ((std::uint64_t{1} << 2 * half_bits_) < static_cast<std::uint64_t>(size)) ++half_bits_;
  }

  NNL_HOST_DEVICE constexpr Index operator()(Index position) const {
    do {
      Halves halves = split(position);
      for (std::uint64_t round = 0; round < rounds; ++round) halves = mix(halves, round);
      position = join(halves);
    } while (position >= size_);
    return position;
  }

  // found[i] = (*this)(first + i). The positions go through each round together, so that a processor need not
  // wait for one product before it starts the next.
  template <int Capacity>
  void fill(Index (&found)[Capacity], Index first, Index count) const {
    Index pending[Capacity];
    Halves halves[Capacity];
    for (Index i = 0; i < count; ++i) pending[i] = i, found[i] = first + i;
    while (count > 0) {
      for (Index i = 0; i < count; ++i) halves[i] = split(found[pending[i]]);
      for (std::uint64_t round = 0; round < rounds; ++round) {
        for (Index i = 0; i < count; ++i) halves[i] = mix(halves[i], round);
      }
      Index still = 0;
      for (Index i = 0; i < count; ++i) {
        const Index which = pending[i];
        found[which] = join(halves[i]);
        pending[still] = which;
        still += found[which] >= size_ ? 1 : 0;
      }
      count = still;
    }
  }

 private:
  static constexpr std::uint64_t rounds = 8;

  struct Halves {
    std::uint64_t left;
    std::uint64_t right;
  };

  NNL_HOST_DEVICE constexpr std::uint64_t mask() const { return (std::uint64_t{1} << half_bits_) - 1; }

  NNL_HOST_DEVICE constexpr Halves split(Index position) const {
    const auto value = static_cast<std::uint64_t>(position);
    return {value >> half_bits_, value & mask()};
  }

  NNL_HOST_DEVICE constexpr Halves mix(Halves halves, std::uint64_t round) const {
    return {halves.right, (halves.left + random_.bits(halves.right * rounds + round)) & mask()};
  }

  NNL_HOST_DEVICE constexpr Index join(Halves halves) const {
    return static_cast<Index>(halves.left << half_bits_ | halves.right);
  }

  Index size_;
  Random random_;
  int half_bits_ = 3;  // narrower halves would favour some orders of a few rows
};

}  // namespace nnlayers::detail
