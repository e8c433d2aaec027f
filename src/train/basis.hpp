#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include <nnlayers/core/integer.hpp>

namespace nnlayers::detail {

// Gram-Schmidt, which gives the Q of a QR with a positive diagonal. Vectors lie in panels, one in each lane,
// so that the work is small matrix products and no sum's order depends on the processor.
class Basis {
 public:
  Basis(Index vectors, Index length)
      : vectors_(vectors), length_(length), elements_(ceil_div(vectors, lanes) * length) {}

  double& operator()(Index vector, Index i) { return panel(vector)[i][vector % lanes]; }

  void make_orthonormal() {
#ifdef __x86_64__
    __builtin_cpu_init();  // a network may be built before main
    if (__builtin_cpu_supports("avx")) return all_panels_with_avx();
#endif
    all_panels();
  }

 private:
  static constexpr int lanes = 8;
  static constexpr int at_once = 4;  // as many as have registers for their products
  using Four [[gnu::vector_size(32)]] = double;

  // One element of each vector of a panel.
  struct alignas(64) Lanes {
    Four low, high;

    double& operator[](Index lane) { return reinterpret_cast<double*>(this)[lane]; }
    void add(double factor, const Lanes& x) {
      low += factor * x.low;
      high += factor * x.high;
    }
  };

  Lanes* panel(Index vector) { return &elements_[vector / lanes * length_]; }

#ifdef __x86_64__
  // Without fused multiply-adds, which would round differently.
  [[gnu::target("avx"), gnu::flatten]] void all_panels_with_avx() { all_panels(); }
#endif

  // Rounding errors grow as a vector shrinks, and a second round removes them.
  void all_panels() {
    for (Index first = 0; first < vectors_; first += lanes) {
      if (one_round(first) < 0.25) one_round(first);
    }
  }

  // On the panel that starts with vector `first`. Returns the least share of its length that a vector kept.
  double one_round(Index first) {
    Lanes* const own = panel(first);
    Lanes squares{};
    for (Index i = 0; i < length_; ++i) {
      for (int lane = 0; lane < lanes; ++lane) squares[lane] += own[i][lane] * own[i][lane];
    }
    for (Index earlier = 0; earlier < first; earlier += lanes) {
      Lanes along[lanes] = {};
      for_blocks([&](int k, Index begin, Index end) {
        add_products<at_once>(along + k, own, earlier + k, begin, end);
      });
      for_blocks(
          [&](int k, Index begin, Index end) { subtract<at_once>(along + k, own, earlier + k, begin, end); });
    }

    double kept = 1;
    for (int lane = 0; lane < lanes && first + lane < vectors_; ++lane) {
      Lanes along{};
      add_products<1>(&along, own, first + lane, 0, length_);
      const double norm = std::sqrt(along[lane]);
      for (int other = 0; other < lanes; ++other) along[other] = other > lane ? along[other] / norm : 0;
      for (Index i = 0; i < length_; ++i) own[i][lane] /= norm;
      subtract<1>(&along, own, first + lane, 0, length_);
      kept = std::min(kept, norm / std::sqrt(squares[lane]));
    }
    return kept;
  }

  // A block of two panels stays in the first cache for all its lanes.
  void for_blocks(auto body) const {
    constexpr Index block = 64;
    for (Index begin = 0; begin < length_; begin += block) {
      for (int k = 0; k < lanes; k += at_once) body(k, begin, std::min(begin + block, length_));
    }
  }

  // The dot products of `Count` vectors, from `first` on, with each of a panel's.
  template <int Count>
  void add_products(Lanes* along, const Lanes* own, Index first, Index begin, Index end) {
    Lanes* const others = panel(first);
    Lanes sums[Count] = {};
    for (Index i = begin; i < end; ++i) {
#pragma GCC unroll 4
      for (int k = 0; k < Count; ++k) sums[k].add(others[i][first % lanes + k], own[i]);
    }
    for (int k = 0; k < Count; ++k) along[k].add(1, sums[k]);
  }

  // Takes those vectors, times `along`, from each of a panel's.
  template <int Count>
  void subtract(const Lanes* along, Lanes* own, Index first, Index begin, Index end) {
    Lanes* const others = panel(first);
    Lanes against[Count] = {};
    for (int k = 0; k < Count; ++k) against[k].add(-1, along[k]);
    for (Index i = begin; i < end; ++i) {
      Lanes rest = own[i];
#pragma GCC unroll 4
      for (int k = 0; k < Count; ++k) rest.add(others[i][first % lanes + k], against[k]);
      own[i] = rest;
    }
  }

  Index vectors_;
  Index length_;
  std::vector<Lanes> elements_;
};

}  // namespace nnlayers::detail
