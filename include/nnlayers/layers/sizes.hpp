#pragma once

#include <concepts>

#include <nnlayers/core/type_list.hpp>
#include <nnlayers/layers/linear.hpp>

namespace nnlayers {

// One of a layer's tensors, in its `static constexpr std::array parameters`. It starts uniform within
// `spread` of `initial`.
struct Parameter {
  const char* name;
  Index size;
  double initial = 0;
  double spread = 0;
};

namespace detail {

// A layer that gives no `inputs` takes its width from its neighbours, and keeps it.
inline constexpr int any_width = 0;

// How much of each of a network's arrays a layer takes, or where in them it starts. Statistics and counters
// are what PyTorch calls buffers: training changes them, but not by gradients.
struct Extent {
  Index parameters = 0;
  Index statistics = 0;
  Index counters = 0;

  constexpr Extent operator+(const Extent& more) const {
    return {parameters + more.parameters, statistics + more.statistics, counters + more.counters};
  }
};

template <class Layer>
concept HasLayers = requires { typename Layer::layers; };

template <class Layer>
concept ListsParameters = requires { Layer::parameters.size(); };

template <class Layer>
concept IsLinear = std::derived_from<Layer, Linear<Layer::inputs, Layer::outputs, Layer::has_bias>>;

template <class Layer>
constexpr Extent extent_of() {
  Extent extent;
  if constexpr (HasLayers<Layer>) {
    for_each_index<Layer::layers::size>([&](auto i) {
      extent = extent + extent_of<typename Layer::layers::template At<decltype(i)::value>>();
    });
  } else if constexpr (IsLinear<Layer>) {
    extent.parameters = Layer::parameter_count;
  } else if constexpr (ListsParameters<Layer>) {
    for (const Parameter& tensor : Layer::parameters) extent.parameters += tensor.size;
  }
  if constexpr (requires { extent + Layer::buffers; }) extent = extent + Layer::buffers;
  return extent;
}

struct Widths {
  int inputs = any_width;
  int outputs = any_width;
};

template <class Layer>
constexpr Widths widths_of() {
  if constexpr (requires { Layer::inputs; }) {
    return {Layer::inputs, Layer::outputs};
  } else {
    return {};
  }
}

template <class Layer, int Inputs>
inline constexpr int outputs_of =
    widths_of<Layer>().inputs == any_width ? Inputs : widths_of<Layer>().outputs;

// Whether `Test<Leaf>` holds for any layer within.
template <template <class> class Test, class Layer>
constexpr bool any_leaf() {
  if constexpr (HasLayers<Layer>) {
    return []<class... Each>(TypeList<Each...>) {
      return (any_leaf<Test, Each>() || ...);
    }(typename Layer::layers{});
  } else {
    return Test<Layer>::value;
  }
}

}  // namespace detail
}  // namespace nnlayers
