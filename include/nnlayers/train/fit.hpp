#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include <nnlayers/train/early_stopping.hpp>
#include <nnlayers/train/optimizer.hpp>
#include <nnlayers/train/progress.hpp>
#include <nnlayers/train/streamed_minibatches.hpp>

namespace nnlayers::detail {

// One call of a trainer's `fit`: its epochs, their validation and early stopping.
template <class AnyTrainer, class Options>
class Fit {
  using Model = typename AnyTrainer::Model;
  using Best = typename AnyTrainer::BestEpoch;

 public:
  Fit(AnyTrainer& trainer, const Options& options) : trainer_(trainer), options_(options) {}

  template <class X, class Targets>
  History run(const X& x, const Targets& targets) {
    check_all(x, targets);
    auto batches = minibatches(trainer_.device(), x, targets, options_.batch_size, options_.shuffle,
                               any_leaf<MixesRows, Model>());
    trainer_.finish_accumulation();
    // The general plan's `reserve` rehearses whole steps, which the first real ones make needless.
    if (general::is_dense<Model>) trainer_.reserve(batches.batching().batch_size());
    ProgressLine progress(options_.progress, trainer_.epochs_done_ + 1, options_.epochs, x.rows());
    const auto probe_loss = [&] {
      const Index rows = std::min(x.rows(), probe_rows);
      const std::optional<double> held_out = validation_loss();
      return held_out ? *held_out : trainer_.evaluate_in_pieces(x.slice(0, rows), targets.slice(0, rows));
    };
    History history;
    watch_epochs([&](Best& best) {
      best.start(options_.early_stopping, x.rows(), probe_loss, network());
      for (Index epoch = 0; epoch < options_.epochs && best.has_patience(); ++epoch) {
        history.push_back(run_epoch(batches, progress));
        best.consider(history.back(), network().weights);
        progress.finish_epoch(history.back());
        if (options_.on_epoch) options_.on_epoch(history.back());
      }
    });
    return history;
  }

 private:
  static constexpr Index most_skips_in_a_row = 100;
  static constexpr Index probe_rows = 256;

  auto& network() { return *trainer_.optimizer_.network_; }
  StepState counters() const { return trainer_.optimizer_.counters("fit"); }
  static double mean_of(const StepState& so_far) {
    return so_far.loss_total / static_cast<double>(so_far.rows_total);
  }

  template <class X, class Targets>
  void check_all(const X& x, const Targets& targets) const {
    require(options_.epochs >= 0, "fit", "epochs must be at least 0, not ", Index{options_.epochs});
    require(options_.batch_size > 0, "fit", "batch_size must be at least 1, not ",
            Index{options_.batch_size});
    check(options_.early_stopping);
    trainer_.check_data("fit", x, targets);
    const auto& [inputs, wanted] = options_.validation;
    require(inputs.has_value() == wanted.has_value(), "fit", "validation needs both inputs and targets");
    if (inputs && wanted) trainer_.check_data("fit's validation", *inputs, *wanted);
  }

  // Calls `body(Best&)`, and restores the best weights however it ends.
  template <class Body>
  void watch_epochs(Body body) {
    const auto best = std::make_shared<Best>(std::exchange(trainer_.resumed_, {}));
    const auto outer = std::exchange(trainer_.watching_, best);
    const auto finish = [&] {
      trainer_.watching_ = outer;
      best->restore(network());
    };
    try {
      body(*best);
    } catch (...) {
      finish();
      throw;
    }
    finish();
  }

  std::optional<double> validation_loss() {
    const auto& [inputs, wanted] = options_.validation;
    if (inputs && wanted) return trainer_.evaluate_in_pieces(*inputs, *wanted);
    return {};
  }

  template <class Batches>
  Epoch run_epoch(Batches& batches, ProgressLine& progress) {
    const Stopwatch stopwatch;
    const Index skipped_before = counters().skipped_steps;
    trainer_.optimizer_.write(&StepState::loss_total, 0.0);
    trainer_.optimizer_.write(&StepState::rows_total, Index{0});
    step_through(batches, progress);

    const StepState after = counters();
    require(after.rows_total > 0 && after.skipped_in_a_row < most_skips_in_a_row, "fit", "the last ",
            after.skipped_in_a_row, " steps of epoch ", trainer_.epochs_done_ + 1,
            " were skipped because their gradients were not finite; look for NaN or infinity in the "
            "data, or lower the learning rate",
            std::is_same_v<typename AnyTrainer::precision, f16>
                ? "; in f16, standardise inputs that may pass 65,504, or use bf16"
                : "");
    Epoch epoch;
    epoch.number = ++trainer_.epochs_done_;
    trainer_.optimizer_.finish_epoch();
    epoch.loss = mean_of(after);
    epoch.skipped_steps = after.skipped_steps - skipped_before;
    epoch.validation_loss = validation_loss();
    epoch.seconds = stopwatch.seconds();
    return epoch;
  }

  template <class Batches>
  void step_through(Batches& batches, ProgressLine& progress) {
    const Random random(static_cast<std::uint64_t>(options_.seed));
    const auto report = [&](Index rows_done) {
      if (progress.wants_redraw()) progress.redraw(rows_done, mean_of(counters()));
    };
    const Batching& batching = batches.batching();
    batches.for_each_run(random.fork(static_cast<std::uint64_t>(trainer_.epochs_done_)),
                         [&](const auto& x, const auto& targets, Index rows_before) {
                           if (trainer_.step_together(x, targets, batching.batch_size()))
                             return report(rows_before + x.rows());
                           batching.for_each_in_run(x.rows(), [&](Index first, Index count) {
                             trainer_.step(x.slice(first, count), targets.slice(first, count));
                             report(rows_before + first + count);
                           });
                         });
    trainer_.finish_accumulation();
  }

  AnyTrainer& trainer_;
  const Options& options_;
};

}  // namespace nnlayers::detail
