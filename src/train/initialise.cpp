#include <nnlayers/layers/initialise.hpp>

#include <algorithm>
#include <array>
#include <numbers>

#include <nnlayers/core/element.hpp>
#include <nnlayers/core/random.hpp>
#include <nnlayers/core/strided.hpp>

namespace nnlayers::detail {
namespace {

// Of x in [-1, 1], by the sine's series. std::cos branches on its argument, which a random one makes slow.
double cosine_of_half_turns(double x) {
  const double angle = std::numbers::pi * (0.5 - std::abs(x));
  double series = 1;
#pragma GCC unroll 10
  for (int n = 20; n > 0; n -= 2) series = 1 - angle * angle * (1.0 / (n * (n + 1))) * series;
  return angle * series;
}

// A parameter's draw depends only on the seed and its position.
class Draws {
 public:
  explicit Draws(Index seed) : random_(static_cast<std::uint64_t>(seed)) {}

  double uniform(Index at) const { return 2 * random_.uniform(at) - 1; }

  // Box and Muller's method.
  double normal(Index at) const {
    return std::sqrt(-2 * std::log(1 - random_.fork(0).uniform(at))) * cosine_of_half_turns(uniform(at));
  }

  Index seed(Index at) const { return static_cast<Index>(random_.fork(1).bits(at) >> 1); }

 private:
  Random random_;
};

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

template <class R>
void draw_orthogonal(Strided<R> weight, const Draws& draws, Index at, double gain) {
  if (weight.rows > weight.columns) weight = weight.transposed();
  Basis basis(weight.rows, weight.columns);
  for (Index row = 0; row < weight.rows; ++row) {
    for (Index i = 0; i < weight.columns; ++i) basis(row, i) = draws.normal(at + row * weight.columns + i);
  }
  basis.make_orthonormal();
  for (Index row = 0; row < weight.rows; ++row) {
    for (Index i = 0; i < weight.columns; ++i) weight(row, i) = static_cast<R>(gain * basis(row, i));
  }
}

template <class R>
void draw_matrix(R* to, const Slot& slot, const BuildOptions& options, double siren_bound) {
  const Draws draws(options.seed);
  const Index columns = slot.tensor.size / slot.rows;
  const auto fill = [&](double (Draws::*draw)(Index) const, double factor) {
    for (Index i = 0; i < slot.tensor.size; ++i)
      to[i] = static_cast<R>(options.gain * factor * (draws.*draw)(slot.at + i));
  };
  const double xavier = std::sqrt(2 / static_cast<double>(columns + slot.rows));
  const double he = std::sqrt(2 / static_cast<double>(columns));
  switch (options.initialiser) {
    case Initialiser::pytorch:
      return fill(&Draws::uniform, slot.tensor.spread);
    case Initialiser::xavier_uniform:
      return fill(&Draws::uniform, std::numbers::sqrt3 * xavier);
    case Initialiser::xavier_normal:
      return fill(&Draws::normal, xavier);
    case Initialiser::he_uniform:
      return fill(&Draws::uniform, std::numbers::sqrt3 * he);
    case Initialiser::he_normal:
      return fill(&Draws::normal, he);
    case Initialiser::orthogonal:
      return draw_orthogonal(Strided<R>(to, {slot.rows, columns}), draws, slot.at, options.gain);
    case Initialiser::siren:
      return fill(&Draws::uniform, siren_bound);
  }
  fail("build", "there is no initialiser number ", static_cast<int>(options.initialiser));
}

}  // namespace

template <class R>
void initialise(HostWeights<R>& weights, const std::vector<Slot>& slots, const BuildOptions& options,
                double frequency) {
  require(std::isfinite(options.gain), "build", "gain must be finite, not ", options.gain);
  const Draws draws(options.seed);
  bool first_matrix = true;
  for (const Slot& slot : slots) {
    if (slot.kind == Slot::Kind::matrix) {
      const double inputs = static_cast<double>(slot.tensor.size) / static_cast<double>(slot.rows);
      draw_matrix(&weights.parameters[slot.at], slot, options,
                  first_matrix ? 1 / inputs : std::sqrt(6 / inputs) / frequency);
      first_matrix = false;
    } else if (slot.kind == Slot::Kind::counter) {
      weights.buffers().counters[slot.at] = slot.counts == Counter::Kind::seed ? draws.seed(slot.at) : 0;
    } else {
      R* const all =
          slot.kind == Slot::Kind::parameter ? weights.parameters.data() : weights.buffers().statistics;
      for (Index i = slot.at; i < slot.at + slot.tensor.size; ++i)
        all[i] = static_cast<R>(slot.tensor.initial + slot.tensor.spread * draws.uniform(i));
    }
  }
}

template void initialise(HostWeights<f32>&, const std::vector<Slot>&, const BuildOptions&, double);
template void initialise(HostWeights<f64>&, const std::vector<Slot>&, const BuildOptions&, double);

}  // namespace nnlayers::detail
