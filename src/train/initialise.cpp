#include <nnlayers/layers/initialise.hpp>

#include <cmath>
#include <numbers>

#include <nnlayers/core/element.hpp>
#include <nnlayers/core/random.hpp>
#include <nnlayers/core/strided.hpp>

#include "basis.hpp"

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
    return std::sqrt(-2 * std::log(1 - random_.fork(radii).uniform(at))) * cosine_of_half_turns(uniform(at));
  }

  Index seed(Index at) const { return static_cast<Index>(random_.fork(seeds).bits(at) >> 1); }

 private:
  enum Fork : std::uint8_t { seeds = 1, radii };  // with seed 0, fork 0 is the generator itself

  Random random_;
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
