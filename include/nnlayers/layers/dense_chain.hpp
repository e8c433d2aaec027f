#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include <nnlayers/layers/stages.hpp>

namespace nnlayers::detail {

// Two activations in a row, as one.
template <Activation First, Activation Second>
struct Composed {
  static constexpr auto slope_from = SlopeFrom::input;

  template <class T>
  NNL_HOST_DEVICE static T value(T x) {
    return Second::value(First::value(x));
  }
  template <class T>
  NNL_HOST_DEVICE static T slope(T x) {
    const T between = First::value(x);
    return First::slope(First::slope_from == SlopeFrom::input ? x : between) *
           Second::slope(Second::slope_from == SlopeFrom::input ? between : T(Second::value(between)));
  }
};

// Any number of them.
constexpr Identity composed(TypeList<> /*activations*/) { return {}; }

template <class First, class... Rest>
constexpr auto composed(TypeList<First, Rest...> /*activations*/) {
  if constexpr (sizeof...(Rest) == 0) {
    return First{};
  } else {
    return Composed<First, decltype(composed(TypeList<Rest...>{}))>{};
  }
}

// The same activation, for a caller that has kept its input.
template <Activation A>
using SlopeFromInput = Composed<Identity, A>;

// A model as an activation (nearly always Identity) and then Linear layers, each with exactly one activation.
template <class Model>
class DenseChain {
  using All = Stages<Model>;

  // The position of the nth stage with a weight, or the count of stages if there are fewer.
  static constexpr int stage_of(int nth) {
    int position = 0;
    for (const Stage& stage : All::all) {
      if (stage.has_weight && nth-- == 0) break;
      ++position;
    }
    return position;
  }

  template <int First, int... I>
  static auto compose(std::integer_sequence<int, I...> /*offsets*/) {
    return composed(TypeList<typename All::template ActivationAt<First + I>...>{});
  }

 public:
  static constexpr int count = [] {
    int weighted = 0;
    for (const Stage& stage : All::all) weighted += stage.has_weight ? 1 : 0;
    return weighted;
  }();

  // Layer -1 is the input: it has only `outputs` and an activation.
  template <int I>
  struct Layer {
    static constexpr int stage = stage_of(std::max(I, 0));
    static constexpr int first = I < 0 ? 0 : stage;
    using Activation = decltype(compose<first>(std::make_integer_sequence<int, stage_of(I + 1) - first>{}));
    static constexpr bool is_plain = std::is_same_v<Activation, Identity>;
    static constexpr bool keeps_sums = Activation::slope_from == SlopeFrom::input;
    static constexpr int inputs = All::template at<stage>.inputs;
    static constexpr int outputs = I < 0 ? inputs : All::template at<stage>.outputs;
    static constexpr bool has_bias = All::template at<stage>.has_bias;
    static constexpr Index weight_at = All::template at<stage>.weight_at;
    static constexpr Index bias_at = All::template at<stage>.bias_at;
  };
};

}  // namespace nnlayers::detail
