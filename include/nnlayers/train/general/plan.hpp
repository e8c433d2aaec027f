#pragma once

#include <cstddef>
#include <type_traits>

#include <nnlayers/core/step_state.hpp>
#include <nnlayers/train/general/tree.hpp>

namespace nnlayers::detail::general {

template <class Device>
concept UpdateSkipsFrozen = Kernels<Device>::update_skips_frozen;

// Runs any model on any device: each dense run in that device's own plan, and the other layers with the
// operations on batches. Its members are those of `Plan` in core/backend.hpp, but for `train`.
template <class Model, class T, class Device>
class GeneralPlan {
  static_assert(Model::inputs != any_width, "nnlayers: a network needs a layer that has a width");

  using R = Real<T>;
  using Layers = FlatLayers<Model>;
  using Root = Tree<Layers, Model::inputs, T, Device>;
  static constexpr Index buffer_bytes = Buffers<R>::bytes(Root::extent);

  // A training pass changes a copy of the buffers, so that one which throws has changed nothing, and so that
  // its backward pass finds them as it left them.
  template <class Node>
  struct Pass {
    Allocation buffers;
    typename Node::Saved saved = {};
  };

 public:
  GeneralPlan(const Device& device, R* parameters, std::byte* buffers)
      : device_(device),
        parameters_(parameters),
        buffers_(buffers),
        root_(Site<R, Device>{device, parameters}) {}

  void parameters_changed() { root_.parameters_changed({}); }

  void set_frozen(const FrozenParameters& frozen)
    requires UpdateSkipsFrozen<Device>
  {
    frozen_ = frozen;
  }

  // Users' layers may take any scratch, so this rehearses on zeros until the pool has stopped growing.
  void reserve(Index rows, bool training) {
    if (rows == 0) return;
    rows = std::max<Index>(rows, 2);  // for BatchNorm
    const auto x = zeros<Model::inputs, R>(device_, rows);
    auto gradients = zeros<1, R>(device_, training ? Model::parameter_count : 0);
    const ScratchOnly scratch_only;
    // Bounded, since another thread may be allocating too.
    for (int turn = 0; turn < 8; ++turn) {
      const std::size_t before = device_.pool().statistics().allocations;
      infer(root_, own(buffers_), x.matrix(), Between<R>(device_, rows, Model::outputs).matrix());
      if (training) {
        train_with(root_, x.matrix(), gradients.data(),
                   [&](Matrix<const R> y, Matrix<R> dy) { Kernels<Device>::copy(device_, dy, y); });
      }
      if (device_.pool().statistics().allocations == before) break;
    }
  }

  void predict(Matrix<const R> x, Matrix<R> y) const { infer(root_, own(buffers_), x, y); }

  Pass<Root> forward(Matrix<const R> x, Matrix<R> y) const {
    Pass<Root> pass = begin_pass(root_, x, y);
    copy_buffers(buffers_, pass.buffers.template as<std::byte>());
    return pass;
  }

  void backward(const Pass<Root>& pass, Matrix<const R> x, Matrix<const R> y, Matrix<const R> dy,
                Matrix<R> dx, R* gradients) const {
    const ScratchOnly scratch_only;
    root_.backward(own(pass.buffers.template as<std::byte>()), pass.saved, x, y, dy, dx, {gradients, {}});
  }

  template <class Loss, class Target>
  void evaluate(const Loss& loss, Matrix<const R> x, Matrix<const Target> targets, BatchLoss* record) const {
    const ScratchOnly scratch_only;
    const Between<R> y(device_, x.rows, Model::outputs);
    infer(scored<Loss>(), own(buffers_), x, y.matrix());
    Kernels<Device>::template score<Loss, R>(device_, "evaluate", loss, y.matrix(), targets, {}, record);
  }

  template <class Loss, class Target>
  void gradients(const Loss& loss, Matrix<const R> x, Matrix<const Target> targets, BatchLoss* record,
                 R* gradients) const {
    const ScratchOnly scratch_only;
    const Allocation changed = train_with(scored<Loss>(), x, gradients, [&](Matrix<const R> y, Matrix<R> dy) {
      Kernels<Device>::score(device_, "step", loss, y, targets, dy, record);
    });
    copy_buffers(buffers_, changed.as<std::byte>());
  }

  template <class Rule>
  void update(const Rule& rule, OptimizerMemory<R> memory) {
    if constexpr (UpdateSkipsFrozen<Device>) {
      Kernels<Device>::update(device_, rule, parameters_, Model::parameter_count, memory, frozen_);
    } else {
      Kernels<Device>::update(device_, rule, parameters_, Model::parameter_count, memory);
    }
    root_.parameters_changed(frozen_);
  }

  auto evaluator() const { return evaluator_of(root_, own(buffers_)); }
  auto warp_evaluator() const { return evaluator(); }

 private:
  static Buffers<R> own(std::byte* block) { return Buffers<R>::in(block, Root::extent); }

  // The part of the model whose output a loss is given.
  template <class Loss>
  const auto& scored() const {
    if constexpr (SoftmaxLoss<Loss> && layers_before_final_softmax(Layers{}) > 0) {
      return root_.first();
    } else {
      return root_;
    }
  }

  void copy_buffers(std::byte* to, const std::byte* from) const {
    if constexpr (buffer_bytes > 0) {
      Kernels<Device>::copy(device_, Matrix<std::byte>{to, 1, buffer_bytes},
                            Matrix<const std::byte>{from, 1, buffer_bytes});
    }
  }

  template <class Node>
  Pass<Node> begin_pass(const Node& node, Matrix<const R> x, Matrix<R> y) const {
    Pass<Node> pass{device_.pool().allocate(buffer_bytes)};
    auto* const buffers = pass.buffers.template as<std::byte>();
    copy_buffers(buffers, buffers_);
    pass.saved = node.forward({true, own(buffers)}, x, y);
    return pass;
  }

  // Overwrites the gradients, given `find_slopes(y, dy)`. Returns the pass's buffers.
  template <class Node, class FindSlopes>
  Allocation train_with(const Node& node, Matrix<const R> x, R* gradients, FindSlopes find_slopes) const {
    const Between<R> y(device_, x.rows, Model::outputs);
    const Between<R> dy(device_, x.rows, Model::outputs);
    Pass<Node> pass = begin_pass(node, x, y.matrix());
    find_slopes(y.matrix(), dy.matrix());
    Kernels<Device>::zero(device_, gradients, sizeof(R) * Model::parameter_count);
    node.backward(own(pass.buffers.template as<std::byte>()), pass.saved, x, y.matrix(), dy.matrix(), {},
                  {gradients, frozen_});
    return std::move(pass.buffers);
  }

  Device device_;
  R* parameters_;
  std::byte* buffers_;
  Root root_;
  FrozenParameters frozen_;
};

}  // namespace nnlayers::detail::general
