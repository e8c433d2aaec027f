#pragma once

#include <memory>
#include <utility>

#include <nnlayers/core/step_state.hpp>
#include <nnlayers/math/rules.hpp>
#include <nnlayers/train/clipping.hpp>
#include <nnlayers/train/network.hpp>
#include <nnlayers/train/scheduler.hpp>

namespace nnlayers {

template <class Net, class Loss, class Rule>
class Trainer;

namespace detail {
struct Checkpoint;
template <class AnyTrainer, class Options>
class Fit;
}  // namespace detail

// Applies a rule such as Adam to a network's gradients.
template <class Net, class Rule>
class Optimizer {
  using Model = typename Net::model_type;
  using Device = typename Net::device_type;
  using R = typename Net::value_type;
  static_assert(Model::parameter_count > 0, "nnlayers: the model has no parameters to train");

 public:
  explicit Optimizer(Net& net, Rule rule = {})
      : network_(detail::NetworkAccess::state(net, "Optimizer")),
        rule_(rule),
        moments_(zeros<1, R>(net.device(), Rule::moments * Model::parameter_count)),
        counters_(zeros<1, detail::StepState>(net.device(), 1)),
        scheduler_(net.device(), counters_.data()),
        clip_factor_(net.device(), 0),
        set_aside_(net.device(), 0) {
    rule_.check();
    set_learning_rate(rule_.learning_rate);
  }

  // Updates the parameters from `net.gradients()`, which only clipping and frozen layers change. If any
  // gradient is not finite, the step is skipped and counted. Never waits for the device.
  void step() {
    counted([&] { update(); });
  }

  // The next step's rate. With a schedule, it waits for the device.
  double learning_rate() const {
    return scheduler_.is_active() ? counters("learning_rate").learning_rate : rule_.learning_rate;
  }

  // With a schedule, sets the rate that it scales.
  void set_learning_rate(double rate) {
    detail::require_not_negative("set_learning_rate", "learning_rate", rate);
    network("set_learning_rate");
    scheduler_.is_active() ? scheduler_.set_base_rate(rate) : write(&detail::StepState::learning_rate, rate);
    rule_.learning_rate = rate;
  }

  // Starts a schedule from its beginning. Skipped steps move it on too.
  void set_schedule(Schedule schedule, Per unit = Per::step) {
    network("set_schedule");
    schedule.state().per_epoch = unit == Per::epoch ? 1 : 0;
    schedule.state().base_rate = rule_.learning_rate;
    scheduler_.start(std::move(schedule));
    set_learning_rate(rule_.learning_rate);
  }

  // Moves on a schedule that counts epochs.
  void finish_epoch() {
    network("finish_epoch");
    scheduler_.move_after(Per::epoch, [] {});
  }

  void set_clipping(const Clipping& limits) {
    detail::require(limits.value > 0 && limits.norm > 0, "set_clipping", "limits must be above 0, not value ",
                    limits.value, " and norm ", limits.norm);
    NetworkState& net = network("set_clipping");
    if (clip_factor_.rows() == 0) clip_factor_ = {net.device, 1};
    clipping_ = limits;
    // A pointer, so that only programs that clip compile its kernels.
    clip_ = std::isfinite(limits.value) || std::isfinite(limits.norm) ? detail::clip<R, Device> : nullptr;
  }

  // Steps applied, and steps skipped. These wait for the device.
  Index steps() const { return counters("steps").steps; }
  Index skipped_steps() const { return counters("skipped_steps").skipped_steps; }

 private:
  template <class, class, class>
  friend class Trainer;
  template <class, class>
  friend class detail::Fit;
  friend detail::Checkpoint;
  using NetworkState = detail::NetworkState<Model, Device, typename Net::precision>;

  NetworkState& network(const char* operation) const {
    detail::require(network_ != nullptr, operation, "the optimizer or trainer has been moved from");
    detail::require(!network_->replaced, operation,
                    "another network has been assigned over this one's; make a new optimizer or trainer");
    return *network_;
  }

  detail::OptimizerMemory<R> memory() {
    return {network_->gradients.data(), moments_.data(), counters_.data()};
  }

  // Whether anything comes between the gradients and the rule.
  bool adjusts_gradients() const { return clip_ != nullptr || network_->frozen.count() > 0; }

  // Runs work that ends in one update.
  template <class Work>
  void counted(Work work) {
    NetworkState& net = network("step");
    scheduler_.move_after(Per::step, work);
    ++net.version;
  }

  void reserve() {
    if constexpr (NetworkState::plan_skips_frozen) return;
    // Room for all at once: a captured graph keeps its address when more layers are frozen.
    if (network_->frozen.count() > 0 && set_aside_.rows() == 0)
      set_aside_ = {network_->device, (1 + Rule::moments) * Model::parameter_count};
  }

  void update() {
    NetworkState& net = *network_;
    reserve();
    net.frozen.zero(net.device, net.gradients.data());
    if (clip_ != nullptr) clip_(clipping_, net.gradients, clip_factor_);
    if constexpr (NetworkState::plan_skips_frozen) {
      net.plan.update(rule_, memory());
    } else {
      for_each_frozen([&](detail::Matrix<R> own, detail::Matrix<R> aside) { copy_matrix(aside, own); });
      net.plan.update(rule_, memory());
      for_each_frozen([&](detail::Matrix<R> own, detail::Matrix<R> aside) { copy_matrix(own, aside); });
      if (net.frozen.count() > 0) net.plan.parameters_changed();
    }
    net.settle_buffers(counters_.data());
  }

  template <class Body>
  void for_each_frozen(Body body) {
    const detail::FrozenParameters& frozen = network_->frozen;
    const detail::Matrix<R> aside{set_aside_.data(), 1 + Rule::moments, frozen.count()};
    frozen.pair_up({network_->weights.parameters.data(), 1, Model::parameter_count}, aside, body);
    if (Rule::moments > 0)
      frozen.pair_up({moments_.data(), Rule::moments, Model::parameter_count}, aside.slice(1, Rule::moments),
                     body);
  }

  void copy_matrix(detail::Matrix<R> to, detail::Matrix<const R> from) {
    detail::Kernels<Device>::copy(network_->device, to, from);
  }

  detail::StepState counters(const char* operation) const {
    return detail::download_one(network(operation).device, counters_.data());
  }

  template <class Value>
  void write(Value detail::StepState::* counter, Value value) {
    detail::Kernels<Device>::upload(network_->device, &(counters_.data()->*counter), &value, sizeof value);
  }

  std::shared_ptr<NetworkState> network_;
  Rule rule_;  // its rate is the one that a schedule scales
  Batch<R, 1, Device> moments_;
  Batch<detail::StepState, 1, Device> counters_;
  detail::Scheduler<Device> scheduler_;
  Clipping clipping_;
  void (*clip_)(const Clipping&, View<R, 1, Device>, View<double, 1, Device>) = nullptr;
  Batch<double, 1, Device> clip_factor_;
  Batch<R, 1, Device> set_aside_;  // frozen parameters and their moments, during an update
};

}  // namespace nnlayers
