#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <nnlayers/train/plan_for.hpp>
#include <nnlayers/train/weights.hpp>

namespace nnlayers::detail {

struct SettleBuffers {
  std::byte* buffers;
  std::byte* before;
  const StepState* step;

  NNL_HOST_DEVICE void operator()(Index byte) const {
    step->last_applied ? before[byte] = buffers[byte] : buffers[byte] = before[byte];
  }
};

// Everything a network owns. Trainers share it, so they survive the network's move.
template <class Model, class Device, class T>
struct NetworkState {
  using R = Real<T>;
  static constexpr bool plan_skips_frozen = SkipsFrozen<PlanFor<Model, T, Device>>;

  explicit NetworkState(Weights<R, Device> initial)
      : device(initial.parameters.device()),
        weights(std::move(initial)),
        gradients(zeros<1, R>(device, Model::parameter_count)),
        buffers_before(device, weights.block.rows()),
        plan(make_plan()) {
    parameters_written();
  }

  void parameters_written() {
    ++version;
    plan.parameters_changed();
    remember_buffers();
  }

  void remember_buffers() {
    if constexpr (buffer_bytes > 0) copy(buffers_before, weights.block);
  }

  // After an update: keeps what training passes did to the buffers only if it was applied.
  void settle_buffers(const StepState* step) {
    if constexpr (buffer_bytes > 0) {
      const SettleBuffers settle{weights.block.data(), buffers_before.data(), step};
      Kernels<Device>::for_each(device, buffer_bytes, settle);
    }
  }

  void set_frozen(FrozenParameters which) {
    frozen = std::move(which);
    if constexpr (plan_skips_frozen) plan.set_frozen(frozen);
  }

  bool is_unchanged_clone() const { return cloned_version == version; }

  void take_values(const NetworkState& other) {
    set_frozen(other.frozen);
    copy(gradients, other.gradients);
    assign(other.weights);
  }

  // From Weights or HostWeights.
  void assign(const auto& other) {
    weights.assign(other);
    parameters_written();
  }

  Device device;
  Weights<R, Device> weights;
  Batch<R, 1, Device> gradients;
  Batch<std::byte, 1, Device> buffers_before;  // what a skipped step goes back to
  PlanFor<Model, T, Device> plan;
  FrozenParameters frozen;
  std::uint64_t version = 0;  // counts changes to the parameters
  std::optional<std::uint64_t> cloned_version;
  std::atomic<bool> has_evaluator = false;
  bool replaced = false;  // by an assignment, so that no network has this state any more

 private:
  static constexpr Index buffer_bytes = Buffers<R>::bytes(extent_of<Model>());

  PlanFor<Model, T, Device> make_plan() {
    if constexpr (general::is_dense<Model>) {
      return {device, weights.parameters.data()};
    } else {
      return {device, weights.parameters.data(), weights.block.data()};
    }
  }
};

// Lets the rest of the library at a network's state.
struct NetworkAccess {
  template <class Net>
  static const auto& state(const Net& net, const char* operation) {
    require(net.state_ != nullptr, operation, "the network has been moved from");
    return net.state_;
  }
};

}  // namespace nnlayers::detail
