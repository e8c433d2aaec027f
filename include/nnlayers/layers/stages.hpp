#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include <nnlayers/layers/sequential.hpp>

// A model as plans run it: a flat list of stages, each a Linear with the activation that follows it.
// An activation that follows no Linear is a stage of its own.

namespace nnlayers::detail {

struct Stage {
  int inputs = 0;
  int outputs = 0;
  bool has_weight = false;
  bool has_bias = false;
  Index weight_at = 0;  // positions in the flat parameters
  Index bias_at = 0;
  int activation_layer = -1;  // its position among the flattened layers; -1 for none
  SlopeFrom slope_from = SlopeFrom::output;
};

template <class Layer>
constexpr auto flatten(TypeList<Layer> layer) {
  return layer;
}

template <class... Layers>
constexpr auto flatten(TypeList<Sequence<Layers...>> /*nested*/) {
  return (TypeList<>{} + ... + flatten(TypeList<Layers>{}));
}

template <class Model>
using FlatLayers = decltype(flatten(TypeList<Model>{}));

template <class Model>
class Stages {
  static_assert(Model::inputs != any_width, "nnlayers: a network needs at least one Linear layer");

  using Layers = FlatLayers<Model>;

  struct Table {
    std::array<Stage, Layers::size> stages;
    std::size_t count = 0;
  };

  static constexpr Table table = [] {
    Table built{};
    int width = Model::inputs;
    Index offset = 0;
    for_each_index<Layers::size>([&](auto position) {
      using Layer = typename Layers::template At<decltype(position)::value>;
      if constexpr (Activation<Layer>) {
        if (built.count == 0 || built.stages[built.count - 1].activation_layer >= 0) {
          built.stages[built.count++] = {.inputs = width, .outputs = width};
        }
        built.stages[built.count - 1].activation_layer = position;
        built.stages[built.count - 1].slope_from = Layer::slope_from;
      } else {
        static_assert(IsLinear<Layer>, "nnlayers: this takes a model of Linear layers and activations only");
        built.stages[built.count++] = {.inputs = width,
                                       .outputs = Layer::outputs,
                                       .has_weight = true,
                                       .has_bias = Layer::has_bias,
                                       .weight_at = offset,
                                       .bias_at = offset + Layer::weight_count};
        width = Layer::outputs;
        offset += Layer::parameter_count;
      }
    });
    return built;
  }();

 public:
  static constexpr int count = static_cast<int>(table.count);

  static constexpr std::array<Stage, table.count> all = [] {
    std::array<Stage, table.count> stages{};
    for (std::size_t i = 0; i < stages.size(); ++i) stages[i] = table.stages[i];
    return stages;
  }();

  template <int I>
  static constexpr Stage at = all[I];

  template <int I>
  using ActivationAt =
      typename decltype(TypeList<Identity>{} + Layers{})::template At<at<I>.activation_layer + 1>;
};

}  // namespace nnlayers::detail
