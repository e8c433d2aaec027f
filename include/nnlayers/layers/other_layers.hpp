#pragma once

#include <array>
#include <ratio>
#include <type_traits>

#include <nnlayers/layers/sizes.hpp>

// The layers that are neither Linear nor an activation. Their code is in train/general/.

namespace nnlayers {
namespace detail {

template <int Width, int ParametersEach>
struct SameWidth {
  static_assert(Width > 0, "nnlayers: a width must be at least 1");
  static constexpr int inputs = Width;
  static constexpr int outputs = Width;
  static constexpr Index parameter_count = Index{Width} * ParametersEach;
};

template <int Width>
struct Normalising : SameWidth<Width, 2> {
  static constexpr std::array parameters = {Parameter{"weight", Width, 1}, Parameter{"bias", Width, 0}};
  static constexpr double epsilon = 1e-5;
};

struct Counter {
  // Only checkpoints hold the last two, since PyTorch has no names for them.
  enum class Kind { batches, seed, draws };
  const char* name;
  Kind kind;
};

}  // namespace detail

struct Softmax {};

template <int Width>
struct Bias : detail::SameWidth<Width, 1> {
  static constexpr std::array parameters = {Parameter{"bias", Width}};
};

template <int Width>
struct LayerNorm : detail::Normalising<Width> {};

// Training uses each batch's statistics and moves the running ones towards them; `predict` uses the running
// ones.
template <int Width>
struct BatchNorm : detail::Normalising<Width> {
  static constexpr double momentum = 0.1;
  static constexpr bool mixes_rows = true;
  static constexpr std::array statistics = {Parameter{"running_mean", Width, 0},
                                            Parameter{"running_var", Width, 1}};
  static constexpr std::array counters = {
      detail::Counter{"num_batches_tracked", detail::Counter::Kind::batches}};
  // A pass keeps its own mean and scale after the running statistics.
  static constexpr detail::Extent buffers{.statistics = Index{4} * Width, .counters = 1};
};

// In training, zeroes each element with this probability and scales up the rest.
template <class Probability>
struct DropoutWith {
  static_assert(Probability::num >= 0 && Probability::num < Probability::den,
                "nnlayers: Dropout's probability must be in [0, 1)");
  static constexpr std::array counters = {detail::Counter{"seed", detail::Counter::Kind::seed},
                                          detail::Counter{"draws", detail::Counter::Kind::draws}};
  static constexpr detail::Extent buffers{.counters = 2};
};
using Dropout = DropoutWith<std::ratio<1, 2>>;

// A leaky ReLU that learns its leak: one for all columns, or one for each of `Leaks` columns.
template <int Leaks>
struct PreluWith {
  static_assert(Leaks > 0, "nnlayers: a width must be at least 1");
  static constexpr int inputs = Leaks == 1 ? detail::any_width : Leaks;
  static constexpr int outputs = inputs;
  static constexpr Index parameter_count = Leaks;
  static constexpr std::array parameters = {Parameter{"weight", Leaks, 0.25}};
};
using Prelu = PreluWith<1>;

// For each input x in turn: sin(pi x), cos(pi x), sin(2 pi x), cos(2 pi x), sin(4 pi x) and so on.
template <int In, int Octaves>
struct FrequencyEncoding {
  static_assert(In > 0, "nnlayers: a width must be at least 1");
  static_assert(Octaves > 0 && Octaves <= 32, "nnlayers: an encoding has 1 to 32 octaves");
  static constexpr int inputs = In;
  static constexpr int outputs = 2 * Octaves * In;
  static constexpr Index parameter_count = 0;
};

namespace detail {

template <class Layer>
using MixesRows = std::bool_constant<requires { Layer::mixes_rows; }>;

}  // namespace detail
}  // namespace nnlayers
