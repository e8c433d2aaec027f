#pragma once

#include <ratio>
#include <type_traits>

#include <nnlayers/layers/branches.hpp>
#include <nnlayers/layers/other_layers.hpp>
#include <nnlayers/layers/stages.hpp>

// Whether a model's outputs come from a Softmax, which matters to a loss that applies one itself.

namespace nnlayers::detail {

// Whether a layer leaves every number from 0 to 1 as it is.
template <class Layer>
inline constexpr bool keeps_probabilities = std::is_same_v<Layer, Identity> || std::is_same_v<Layer, Relu>;
template <class Leak>
inline constexpr bool keeps_probabilities<LeakyReluWith<Leak>> = true;
template <class Alpha>
inline constexpr bool keeps_probabilities<EluWith<Alpha>> = true;
template <int Leaks>
inline constexpr bool keeps_probabilities<PreluWith<Leaks>> = true;
template <class Ceiling>
inline constexpr bool keeps_probabilities<ClippedReluWith<Ceiling>> = Ceiling::num >= Ceiling::den;
template <class Probability>
inline constexpr bool keeps_probabilities<DropoutWith<Probability>> = Probability::num == 0;

// Among flat layers, how many come before a Softmax whose outputs are also the last layer's. 0 if there is no
// such Softmax.
template <class... Layers>
constexpr int layers_before_final_softmax(TypeList<Layers...> /*layers*/) {
  int position = 0;
  int found = 0;
  ((found = std::is_same_v<Layers, Softmax> ? position
            : keeps_probabilities<Layers>   ? found
                                            : 0,
    ++position),
   ...);
  return found;
}

// Whether any of a layer's outputs are a Softmax's, perhaps thinned or scaled, given whether its inputs are.
template <class Layer>
struct PassesSoftmax {
  static constexpr bool after(bool given) {
    return std::is_same_v<Layer, Softmax> || (given && keeps_probabilities<Layer>);
  }
};

template <class Probability>
struct PassesSoftmax<DropoutWith<Probability>> : PassesSoftmax<Identity> {};

template <class... Layers>
struct PassesSoftmax<Sequence<Layers...>> {
  static constexpr bool after(bool given) {
    ((given = PassesSoftmax<Layers>::after(given)), ...);
    return given;
  }
};

template <class Branch>
struct PassesSoftmax<ResidualOf<Branch>> {
  static constexpr bool after(bool given) { return given && PassesSoftmax<Branch>::after(given); }
};

template <class First, class Second>
struct PassesSoftmax<ConcatOf<First, Second>> {
  static constexpr bool after(bool given) {
    return PassesSoftmax<First>::after(given) || PassesSoftmax<Second>::after(given);
  }
};

// Whether a model ends in logits, or in a Softmax of logits.
template <class Model>
inline constexpr bool has_logits =
    !PassesSoftmax<Model>::after(false) || layers_before_final_softmax(FlatLayers<Model>{}) > 0;

}  // namespace nnlayers::detail
