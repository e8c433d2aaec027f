#pragma once

#include <algorithm>

#include <nnlayers/core/frozen.hpp>
#include <nnlayers/train/general/normalising_layers.hpp>

// The general plan runs a model as a tree of nodes. Each has:
//   inputs, outputs, extent
//   Node(Site), parameters_changed(FrozenParameters unchanged)
//   Saved forward(Mode, x, y) const                   whatever `backward` needs besides x and y
//   backward(Buffers, Saved, x, y, dy, dx, Gradients) const   sets dx, unless it is null, and adds to those
//   sampler(Buffers) const                            a trivially copyable function (const R* x, R* y)

namespace nnlayers::detail::general {

// Where a node's tensors start among its network's.
template <class R, class Device>
struct Site {
  const Device& device;
  R* parameters;
  Extent at = {};

  Site after(const Extent& extent) const { return {device, parameters, at + extent}; }
};

template <class R>
struct Mode {
  bool training;
  Buffers<R> buffers;  // the whole network's; in training, a copy that the pass changes
};

// A network's flat gradients, which may be null.
template <class R>
struct Gradients {
  R* data;
  const FrozenParameters& unwanted;

  // Those of a node, or null if none of them is wanted.
  R* of(Index first, Index count) const {
    return data == nullptr || unwanted.covers(first, count) ? nullptr : data + first;
  }
};

// Values between two nodes; none at all for 0 rows.
template <class R>
class Between {
 public:
  Between() = default;
  template <class Device>
  Between(const Device& device, Index rows, Index columns)
      : memory_(device.pool().allocate(sizeof(R) * static_cast<std::size_t>(rows * columns))),
        matrix_{memory_.as<R>(), rows, columns} {}

  Matrix<R> matrix() const { return matrix_; }

 private:
  Allocation memory_;
  Matrix<R> matrix_;
};

// y = a + b
template <class Device, class R>
void add_matrices(const Device& device, Matrix<R> y, std::type_identity_t<Matrix<const R>> a,
                  std::type_identity_t<Matrix<const R>> b) {
  ops::run_transform(device, ops::Plus{}, Strided<R>(y), StridedInputs<R, 2>{{y.rows, y.columns}, {a, b}});
}

// Calls a device's evaluator, which runs on that device only, from code that is compiled for both.
template <class Evaluator, class R>
struct DenseSampler {
  Evaluator evaluator;

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  NNL_HOST_DEVICE void operator()(const R* x, R* y) const { evaluator(x, y); }
};

// A run of Linear layers and activations, in its device's own plan.
template <class Model, class T, class Device>
class DenseRun {
  using R = Real<T>;

 public:
  static constexpr int inputs = Model::inputs;
  static constexpr int outputs = Model::outputs;
  static constexpr Extent extent = extent_of<Model>();
  using Saved = Allocation;

  explicit DenseRun(const Site<R, Device>& site)
      : plan_(site.device, site.parameters + site.at.parameters), at_(site.at.parameters) {}

  void parameters_changed(const FrozenParameters& unchanged) {
    if (!unchanged.covers(at_, extent.parameters)) plan_.parameters_changed();
  }

  Saved forward(const Mode<R>& mode, Matrix<const R> x, Matrix<R> y) const {
    if (mode.training) return plan_.forward(x, y);
    plan_.predict(x, y);
    return {};
  }

  void backward(const Buffers<R>& /*buffers*/, const Saved& saved, Matrix<const R> x, Matrix<const R> y,
                Matrix<const R> dy, Matrix<R> dx, const Gradients<R>& gradients) const {
    R* const own = gradients.of(at_, extent.parameters);
    if (dx.data != nullptr || own != nullptr) plan_.backward(saved, x, y, dy, dx, own);
  }

  auto sampler(const Buffers<R>& /*buffers*/) const {
    return DenseSampler<decltype(plan_.evaluator()), R>{plan_.evaluator()};
  }

 private:
  Plan<Model, T, Device> plan_;
  Index at_;
};

template <class Layer, class R, int In, int Out>
struct LeafSampler {
  const R* parameters;
  const R* statistics;

  NNL_HOST_DEVICE void operator()(const R* x, R* y) const {
    LayerCode<Layer>::sample(nnlayers::SampleCall<R, In, Out>{x, y, parameters, statistics});
  }
};

// Any other layer, the library's or a user's. See train/layer_calls.hpp.
template <class Layer, int In, class T, class Device>
class Leaf {
  using R = Real<T>;

 public:
  static constexpr int inputs = In;
  static constexpr int outputs = outputs_of<Layer, In>;
  static constexpr Extent extent = extent_of<Layer>();
  struct Saved {};

  explicit Leaf(const Site<R, Device>& site)
      : device_(site.device), parameters_(site.parameters + site.at.parameters), at_(site.at) {}

  void parameters_changed(const FrozenParameters& /*unchanged*/) {}

  Saved forward(const Mode<R>& mode, Matrix<const R> x, Matrix<R> y) const {
    LayerCode<Layer>::forward(ForwardCall<R, inputs, outputs, row_width, Device>{
        as_view<inputs>(x), as_view<outputs>(y), parameters(), mode.training, mode.buffers.from(at_)});
    return {};
  }

  // The layer's code always has somewhere to write both results, so it need not ask which are wanted.
  void backward(const Buffers<R>& buffers, const Saved& /*saved*/, Matrix<const R> x, Matrix<const R> y,
                Matrix<const R> dy, Matrix<R> dx, const Gradients<R>& gradients) const {
    const Matrix<R> total{gradients.of(at_.parameters, extent.parameters), 1, row_width};
    if (dx.data == nullptr && total.data == nullptr) return;
    const Between<R> unwanted(device_, dx.data == nullptr ? x.rows : 0, inputs);
    const Between<R> own(device_, has_parameters ? 1 : 0, row_width);
    LayerCode<Layer>::backward(BackwardCall<R, inputs, outputs, row_width, Device>{
        as_view<inputs>(x), as_view<outputs>(y), parameters(), as_view<outputs>(dy),
        as_view<inputs>(dx.data != nullptr ? dx : unwanted.matrix()), as_view<row_width>(own.matrix()),
        buffers.from(at_)});
    if (total.data != nullptr) add_matrices(device_, total, total, own.matrix());
  }

  auto sampler(const Buffers<R>& buffers) const {
    return LeafSampler<Layer, R, inputs, outputs>{parameters_, buffers.from(at_).statistics};
  }

 private:
  static constexpr bool has_parameters = extent.parameters > 0;
  static constexpr int row_width = static_cast<int>(std::max<Index>(1, extent.parameters));

  template <int Width, class Element>
  View<Element, Width, Device> as_view(Matrix<Element> x) const {
    return {device_, x.data, x.rows, x.stride};
  }

  View<const R, row_width, Device> parameters() const {
    return {device_, parameters_, has_parameters ? 1 : 0};
  }

  Device device_;
  const R* parameters_;
  Extent at_;
};

// Whether a node's output is its input, but for training.
template <class Node>
inline constexpr bool only_trains = false;
template <class Probability, int In, class T, class Device>
inline constexpr bool only_trains<Leaf<DropoutWith<Probability>, In, T, Device>> = true;

}  // namespace nnlayers::detail::general
