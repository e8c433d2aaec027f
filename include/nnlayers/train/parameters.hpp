#pragma once

#include <cmath>
#include <string_view>

#include <nnlayers/train/network.hpp>

namespace nnlayers {
namespace detail {

template <class Found, Index At>
struct PlacedLayer {
  using Layer = Found;
  static constexpr Index at = At;  // of its first parameter
};

// Follows a path of positions into nested layers.
template <class Layer, Index At>
constexpr auto find_layer() {
  return PlacedLayer<Layer, At>{};
}

template <class Layer, Index At, int Position, int... Deeper>
constexpr auto find_layer() {
  using Layers = typename Layer::layers;
  static_assert(Position >= 0 && Position < Layers::size,
                "nnlayers: the model has no layer at this position");
  constexpr Index before = decltype(as_sequence(sublist<0, Position>(Layers{})))::parameter_count;
  return find_layer<typename Layers::template At<Position>, At + before, Deeper...>();
}

struct TensorPlace {
  Index at = 0;
  Index rows = 0;  // 0 if there is no such tensor
  int width = 1;
};

template <class Layer>
constexpr TensorPlace find_tensor(std::string_view name) {
  if constexpr (IsLinear<Layer>) {
    if (name == "weight") return {0, Layer::outputs, Layer::inputs};
    return {Layer::weight_count, Layer::has_bias ? 1 : 0, Layer::outputs};
  } else {
    if constexpr (ListsParameters<Layer>) {
      Index at = 0;
      for (const Parameter& tensor : Layer::parameters) {
        if (name == tensor.name) return {at, 1, static_cast<int>(tensor.size)};
        at += tensor.size;
      }
    }
    return {};
  }
}

template <bool IsWeight, int... Path, class Net>
auto layer_tensor(const Net& net) {
  using Placed = decltype(find_layer<typename Net::model_type, 0, Path...>());
  constexpr TensorPlace tensor = find_tensor<typename Placed::Layer>(IsWeight ? "weight" : "bias");
  static_assert(tensor.rows > 0,
                "nnlayers: the layer at this position has no such tensor; positions count activations too");
  return view<tensor.width>(net.device(), net.parameters().data() + Placed::at + tensor.at, tensor.rows);
}

template <int... Path, class Net>
void set_frozen(const char* operation, Net& net, bool frozen) {
  using Placed = decltype(find_layer<typename Net::model_type, 0, Path...>());
  constexpr Index count = extent_of<typename Placed::Layer>().parameters;
  static_assert(count > 0,
                "nnlayers: the layer at this position has no parameters; positions count activations too");
  auto& state = *NetworkAccess::state(net, operation);
  FrozenParameters changed = state.frozen;
  changed.set(Placed::at, count, frozen);
  state.set_frozen(std::move(changed));
}

}  // namespace detail

// Layer I's weight: a Linear's as Out rows of width In, and any other's as one row. I counts activations too;
// further positions go into a nested layer, so PyTorch's "2.0.weight" is weight<2, 0>.
template <int... Path, class Model, class Device, class T>
auto weight(const Network<Model, Device, T>& net) {
  return detail::layer_tensor<true, Path...>(net);
}

// Layer I's bias, as one row.
template <int... Path, class Model, class Device, class T>
auto bias(const Network<Model, Device, T>& net) {
  return detail::layer_tensor<false, Path...>(net);
}

// Keeps updates from changing layer I and all within it; with no position, the whole model.
template <int... Path, class Model, class Device, class T>
void freeze(Network<Model, Device, T>& net) {
  detail::set_frozen<Path...>("freeze", net, true);
}

template <int... Path, class Model, class Device, class T>
void unfreeze(Network<Model, Device, T>& net) {
  detail::set_frozen<Path...>("unfreeze", net, false);
}

// Moves the target's parameters and running statistics a fraction `tau` of the way to the source's.
template <class Model, class Device, class T>
void lerp(Network<Model, Device, T>& target, const Network<Model, Device, T>& source, double tau) {
  detail::require(std::isfinite(tau), "lerp", "tau must be finite, not ", tau);
  auto& state = *detail::NetworkAccess::state(target, "lerp");
  auto& from = *detail::NetworkAccess::state(source, "lerp");
  [[maybe_unused]] const auto shared = detail::share(state.device, "lerp", from.weights.parameters);
  const auto move = [&](Real<T>* to, const Real<T>* towards, Index count) {
    if (count > 0) detail::Kernels<Device>::lerp(state.device, to, towards, count, static_cast<Real<T>>(tau));
  };
  move(state.weights.parameters.data(), from.weights.parameters.data(), Model::parameter_count);
  move(state.weights.buffers().statistics, from.weights.buffers().statistics,
       state.weights.extent.statistics);
  state.parameters_written();
}

}  // namespace nnlayers
