#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include <nnlayers/core/frozen.hpp>
#include <nnlayers/layers/initialise.hpp>
#include <nnlayers/train/general/whole_first.hpp>

namespace nnlayers::detail {

// A network's parameters and buffers, on its device.
template <class R, class Device>
struct Weights {
  Weights(const Device& device, const Extent& sizes)
      : extent(sizes), parameters(device, sizes.parameters), block(device, Buffers<R>::bytes(sizes)) {}

  Weights(const Device& device, const HostWeights<R>& host) : Weights(device, host.extent) { assign(host); }

  Weights clone() const {
    Weights copied(parameters.device(), extent);
    copied.assign(*this);
    return copied;
  }

  void assign(const Weights& other) {
    copy(parameters, other.parameters);
    copy(block, other.block);
  }

  void assign(const HostWeights<R>& host) {
    upload_elements(parameters.device(), parameters.data(), host.parameters.data(), host.parameters.size());
    upload_elements(block.device(), block.data(), host.block.data(), host.block.size());
  }

  // Waits for the device.
  HostWeights<R> to_host() const {
    HostWeights<R> host(extent);
    Kernels<Device>::download(parameters.device(), host.parameters.data(), parameters.matrix());
    Kernels<Device>::download(block.device(), host.block.data(), block.matrix());
    return host;
  }

  Buffers<R> buffers() { return Buffers<R>::in(block.data(), extent); }

  Extent extent;
  Batch<R, 1, Device> parameters;
  Batch<std::byte, 1, Device> block;
};

struct SettleBuffers {
  std::byte* buffers;
  std::byte* before;
  const StepState* step;

  NNL_HOST_DEVICE void operator()(Index byte) const {
    step->last_applied ? before[byte] = buffers[byte] : buffers[byte] = before[byte];
  }
};

template <class Model, class T, class Device>
auto plan_type() {
  if constexpr (general::is_dense<Model>) {
    return std::type_identity<Plan<Model, T, Device>>{};
  } else if constexpr (std::is_empty_v<WholePlan<Model, T, Device>>) {
    return std::type_identity<general::GeneralPlan<Model, T, Device>>{};
  } else {
    return std::type_identity<general::WholeFirst<Model, T, Device>>{};
  }
}

template <class Model, class T, class Device>
using PlanFor = typename decltype(plan_type<Model, T, Device>())::type;

template <class AnyPlan>
concept SparesFrozen = requires(AnyPlan plan) { plan.set_frozen(FrozenParameters{}); };

// Everything a network owns. Trainers share it, so they survive the network's move.
template <class Model, class Device, class T>
struct NetworkState {
  using R = Real<T>;
  static constexpr bool plan_spares_frozen = SparesFrozen<PlanFor<Model, T, Device>>;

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
    if constexpr (plan_spares_frozen) plan.set_frozen(frozen);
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
