#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nnlayers/io/weights.hpp>
#include <nnlayers/train/trainer.hpp>

namespace nnlayers {
namespace detail {

// The groups of tensors that a checkpoint may lack.
inline constexpr int schedule_group = 1;
inline constexpr int stopping_group = 2;
inline constexpr int best_group = 3;

// Rules whose moments mean the same share a name. Users' rules all have one.
template <class Rule>
constexpr std::string_view rule_name() {
  if (std::is_same_v<Rule, Sgd>) return "Sgd";
  if (std::is_same_v<Rule, Adagrad>) return "Adagrad";
  if (std::is_same_v<Rule, RmsProp>) return "RmsProp";
  return std::is_same_v<Rule, Adam> || std::is_same_v<Rule, AdamW> ? "Adam" : users_rule;
}

// A host copy of all that decides how training goes on. Shuffles are drawn from `fit`'s seed and the number
// of the epoch, so that number is the random state.
template <class Net, class Rule>
struct TrainingState {
  using Model = typename Net::model_type;
  using R = typename Net::value_type;

  HostWeights<R> weights = HostWeights<R>(extent_of<Model>());
  std::vector<R> moments = std::vector<R>(Rule::moments * Model::parameter_count);
  StepState counters = {};
  Index epochs = 0;
  ScheduleState schedule = {};
  StoppingState stopping = {};
  HostWeights<R> best = HostWeights<R>(extent_of<Model>());

  // Files that are already saved hold these names and shapes. Changing one takes a new format version.
  std::vector<Tensor> tensors(const char* operation, const std::vector<std::string>& layers) {
    std::vector<Tensor> all = name_tensors(operation, weights.parameters.data(), weights.buffers(),
                                           Slots::of<Model>(), layers, FileKind::checkpoint);
    int group = 0;
    const auto add = [&](const char* name, const Shape& shape, auto* data) {
      all.emplace_back(std::string(training_prefix) + name, shape, data).group = group;
    };
    add("moments", {Rule::moments, Model::parameter_count}, moments.data());
    add("learning_rate", {}, &counters.learning_rate);
    add("last_loss", {}, &counters.last_loss);
    add("steps", {}, &counters.steps);
    add("skipped_steps", {}, &counters.skipped_steps);
    add("skipped_in_a_row", {}, &counters.skipped_in_a_row);
    add("epochs", {}, &epochs);

    group = schedule_group;
    add("schedule.kinds", {ScheduleState::most_phases}, schedule.kinds);
    add("schedule.lengths", {ScheduleState::most_phases}, schedule.lengths);
    add("schedule.periods", {ScheduleState::most_phases}, schedule.periods);
    add("schedule.values", {ScheduleState::most_phases}, schedule.values);
    add("schedule.per_epoch", {}, &schedule.per_epoch);
    add("schedule.position", {}, &schedule.position);
    add("schedule.base_rate", {}, &schedule.base_rate);

    group = stopping_group;
    add("stopping.rows", {}, &stopping.rows);
    add("stopping.probe_loss", {}, &stopping.probe_loss);
    add("stopping.least_loss", {}, &stopping.least_loss);
    add("stopping.epochs_since", {}, &stopping.epochs_since);

    for (Tensor& tensor : name_tensors(operation, best.parameters.data(), best.buffers(), Slots::of<Model>(),
                                       {}, FileKind::checkpoint)) {
      tensor.name = training_prefix + ("best." + tensor.name);
      tensor.group = best_group;
      all.push_back(std::move(tensor));
    }
    return all;
  }

  void check() const {
    constexpr Index most = Index{1} << 62;  // leaves room to count on
    for (const Index count : {counters.steps, counters.skipped_steps, counters.skipped_in_a_row, epochs,
                              schedule.position, stopping.epochs_since}) {
      require(count >= 0 && count < most, "load", "the checkpoint is damaged: it has a count of ", count);
    }
    require_not_negative("load", "the checkpoint's learning rate", counters.learning_rate);
  }
};

struct Checkpoint {
  template <class Net>
  using BestOf = BestEpoch<typename Net::value_type, typename Net::device_type>;

  template <class Net, class Rule>
  static void save(const Optimizer<Net, Rule>& optimizer, Index epochs, const BestOf<Net>& watch,
                   const std::string& path, const SaveOptions& options) {
    TrainingState<Net, Rule> state{optimizer.network("save").weights.to_host(),
                                   download(optimizer.moments_),
                                   optimizer.counters("save"),
                                   epochs,
                                   optimizer.scheduler_.state(),
                                   watch.state()};
    if (const auto& best = watch.best()) state.best = best->to_host();
    std::vector<Tensor> tensors = state.tensors("save", options.layers);
    std::erase_if(tensors, [&](const Tensor& each) {
      return (each.group == schedule_group && !optimizer.scheduler_.is_active()) ||
             (each.group == stopping_group && state.stopping.rows == 0) ||
             (each.group == best_group && !watch.best());
    });
    write_tensors(path, tensors, options.metadata, rule_name<Rule>());
  }

  template <class Net, class Rule>
  static Metadata load(Optimizer<Net, Rule>& optimizer, Index& epochs, BestOf<Net>& watch,
                       const Source& source, const LoadOptions& options) {
    auto& network = optimizer.network("load");
    TrainingState<Net, Rule> state;
    std::vector<Tensor> tensors = state.tensors("load", options.layers);
    Metadata metadata = read_tensors(source, tensors, rule_name<Rule>());
    state.check();
    std::optional<decltype(network.weights)> best;
    if (tensors.back().group == best_group) best.emplace(network.device, state.best);
    // A checkpoint with no schedule starts the optimizer's own afresh, from the checkpoint's rate.
    if (state.schedule.kinds[0] == ScheduleState::none) {
      state.schedule = optimizer.scheduler_.schedule().state();
      state.schedule.position = 0;
      state.schedule.base_rate = state.counters.learning_rate;
    }
    optimizer.scheduler_.start(optimizer.scheduler_.schedule().restored(state.schedule));

    network.assign(state.weights);
    upload_elements(network.device, optimizer.moments_.data(), state.moments.data(), state.moments.size());
    upload_elements(network.device, optimizer.counters_.data(), &state.counters, 1);
    optimizer.set_learning_rate(state.schedule.base_rate);
    epochs = state.epochs;
    watch = {state.stopping, std::move(best)};
    return metadata;
  }

  template <class Net, class Loss, class Rule>
  static void save(const Trainer<Net, Loss, Rule>& trainer, const std::string& path,
                   const SaveOptions& options) {
    require(trainer.accumulation_.batches() == 0, "save", trainer.accumulation_.batches(),
            " accumulated batches are waiting for their update; call finish_accumulation first");
    save(trainer.optimizer_, trainer.epochs_done_, trainer.watching_ ? *trainer.watching_ : trainer.resumed_,
         path, options);
  }

  template <class Net, class Loss, class Rule>
  static Metadata load(Trainer<Net, Loss, Rule>& trainer, const Source& source, const LoadOptions& options) {
    Metadata metadata = load(trainer.optimizer_, trainer.epochs_done_, trainer.resumed_, source, options);
    trainer.accumulation_.clear();
    return metadata;
  }
};

}  // namespace detail

// A checkpoint: the weights, the optimizer's state, the learning rate, its schedule, and the counts of steps
// and epochs. A failure leaves the old file whole.
template <class Net, class Loss, class Rule>
void save(const Trainer<Net, Loss, Rule>& trainer, const std::string& path, const SaveOptions& options = {}) {
  detail::Checkpoint::save(trainer, path, options);
}

// Restores the trainer and its network, and returns the file's metadata. A bad file changes nothing.
template <class Net, class Loss, class Rule>
Metadata load(Trainer<Net, Loss, Rule>& trainer, const Source& source, const LoadOptions& options = {}) {
  return detail::Checkpoint::load(trainer, source, options);
}

// The same, for a loop of your own.
template <class Net, class Rule>
void save(const Optimizer<Net, Rule>& optimizer, const std::string& path, const SaveOptions& options = {}) {
  detail::Checkpoint::save(optimizer, 0, {}, path, options);
}

template <class Net, class Rule>
Metadata load(Optimizer<Net, Rule>& optimizer, const Source& source, const LoadOptions& options = {}) {
  Index epochs = 0;
  detail::Checkpoint::BestOf<Net> unused;
  return detail::Checkpoint::load(optimizer, epochs, unused, source, options);
}

}  // namespace nnlayers
