#pragma once

#include <type_traits>

#include <nnlayers/core/sample.hpp>
#include <nnlayers/layers/branches.hpp>
#include <nnlayers/layers/final_softmax.hpp>
#include <nnlayers/layers/stages.hpp>
#include <nnlayers/train/general/joints.hpp>

// Builds the tree of nodes for a list of layers.

namespace nnlayers::detail::general {

// How many leading layers make one dense run; 0 unless there is a Linear among them.
template <class... Layers>
constexpr int dense_run_length(TypeList<Layers...> /*layers*/) {
  int length = 0;
  const bool all = (((IsLinear<Layers> || Activation<Layers>) && ++length > 0) && ...);
  int position = 0;
  return (((all || position++ < length) && IsLinear<Layers>) || ...) ? length : 0;
}

// Whether a device's own plan runs the whole model.
template <class Model>
inline constexpr bool is_dense = dense_run_length(FlatLayers<Model>{}) == FlatLayers<Model>::size;

// Its functions return a std::type_identity of the node.
template <class T, class Device>
struct Builder {
  using R = Real<T>;

  template <int In, class Layers>
  static auto list(Layers layers) {
    constexpr int run = dense_run_length(Layers{});
    if constexpr (Layers::size == 0) {
      return one<In>(TypeList<Identity>{});
    } else if constexpr (run == Layers::size) {
      return std::type_identity<DenseRun<decltype(as_sequence(layers)), T, Device>>{};
    } else if constexpr (Layers::size == 1) {
      return one<In>(layers);
    } else {
      // A final Softmax is split off first, so that a loss can be given what comes before it.
      constexpr int before_softmax = layers_before_final_softmax(Layers{});
      constexpr int cut = before_softmax > 0 ? before_softmax : std::max(run, 1);
      using First = typename decltype(list<In>(sublist<0, cut>(layers)))::type;
      using Second = typename decltype(list<First::outputs>(sublist<cut, Layers::size - cut>(layers)))::type;
      return std::type_identity<InTurn<First, Second, R, Device>>{};
    }
  }

  template <int In, class Layer>
  static auto one(TypeList<Layer> /*layer*/) {
    return std::type_identity<Leaf<Layer, In, T, Device>>{};
  }

  template <int In, class Branch>
  static auto one(TypeList<ResidualOf<Branch>> /*layer*/) {
    return std::type_identity<
        PlusInput<typename decltype(list<In>(FlatLayers<Branch>{}))::type, R, Device>>{};
  }

  template <int In, class First, class Second>
  static auto one(TypeList<ConcatOf<First, Second>> /*layer*/) {
    return std::type_identity<
        SideBySide<typename decltype(list<In>(FlatLayers<First>{}))::type,
                   typename decltype(list<In>(FlatLayers<Second>{}))::type, R, Device>>{};
  }
};

template <class Layers, int In, class T, class Device>
using Tree = typename decltype(Builder<T, Device>::template list<In>(Layers{}))::type;

// Runs one sample through a tree, in one thread and on its stack.
template <class Sampler, class R, int In, int Out>
class Evaluator {
 public:
  explicit Evaluator(Sampler sampler) : sampler_(sampler) {}

  template <class Input, class Output>
  NNL_HOST_DEVICE void operator()(const Input& input, Output&& output) const noexcept {
    R y[Out];  // the output may be the input's memory
    sampler_(sample_data<const R, In>(input), y);
    for (int i = 0; i < Out; ++i) sample_data<R, Out>(output)[i] = y[i];
  }

 private:
  Sampler sampler_;
};

template <class Node, class R>
auto evaluator_of(const Node& node, const Buffers<R>& buffers) {
  return Evaluator<decltype(node.sampler(buffers)), R, Node::inputs, Node::outputs>(node.sampler(buffers));
}

// Inference, a bounded number of rows at a time, so that the values between nodes are bounded too.
template <class Node, class R>
void infer(const Node& node, const Buffers<R>& buffers, Matrix<const R> x, Matrix<R> y) {
  constexpr Index most_rows = Index{1} << 16;
  const ScratchOnly scratch_only;
  for (Index first = 0; first < x.rows; first += most_rows) {
    const Index rows = std::min(most_rows, x.rows - first);
    node.forward({false, buffers}, x.slice(first, rows), y.slice(first, rows));
  }
}

}  // namespace nnlayers::detail::general
