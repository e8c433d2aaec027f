#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include <nnlayers/math/rules.hpp>
#include <nnlayers/train/fit_options.hpp>
#include <nnlayers/train/network_state.hpp>

namespace nnlayers::detail {

inline void check(const EarlyStopping& options) {
  require(options.patience >= 0, "fit", "patience must be at least 0, not ", Index{options.patience});
  require_not_negative("fit", "least_improvement", options.least_improvement);
}

// How far early stopping has come.
struct StoppingState {
  Index rows = 0;  // of the training data; 0 while nothing is watched
  double last_validation_loss = 0;
  double least_loss = std::numeric_limits<double>::infinity();
  Index epochs_since = 0;
};

// Watches the epochs of one `fit`, and keeps the weights of the best.
template <class R, class Device>
class BestEpoch {
 public:
  const StoppingState& state() const { return state_; }
  const std::optional<Weights<R, Device>>& best() const { return best_; }

  // Takes a checkpoint's state, unless a running `fit` has its own.
  void load(const StoppingState& state, std::optional<Weights<R, Device>> best) {
    if (options_.patience > 0) return;
    state_ = state;
    best_ = std::move(best);
  }

  // Goes on from a checkpoint's state, unless the data is another, on which its losses would mean nothing.
  template <class FindLoss>
  void start(const EarlyStopping& options, Index rows, FindLoss validation_loss) {
    constexpr double between_devices = 0.01;
    const double last = state_.last_validation_loss;
    const bool resumes = options.patience > 0 && state_.rows == rows &&
                         std::abs(validation_loss().value_or(0) - last) <= between_devices * std::abs(last);
    if (!resumes) load({.rows = options.patience > 0 ? rows : 0}, {});
    if (!options.restore_best) best_.reset();
    options_ = options;
  }

  bool has_patience() const { return options_.patience == 0 || state_.epochs_since < options_.patience; }

  // Before the weights change: copies them if they are the best so far.
  void keep(const Weights<R, Device>& weights) {
    const bool are_best = state_.epochs_since == 0 && std::isfinite(state_.least_loss);
    if (are_best && options_.restore_best) best_ = weights.clone();
  }

  void consider(const Epoch& epoch) {
    if (options_.patience == 0) return;
    state_.last_validation_loss = epoch.validation_loss.value_or(0);
    ++state_.epochs_since;
    const double loss = epoch.validation_loss.value_or(epoch.loss);
    if (!(loss < state_.least_loss - options_.least_improvement)) return;
    state_.least_loss = loss;
    state_.epochs_since = 0;
    best_.reset();
  }

  void finish(auto& network) {
    const BestEpoch last = std::exchange(*this, {});
    if (last.best_) network.assign(*last.best_);
  }

 private:
  EarlyStopping options_;
  StoppingState state_;
  std::optional<Weights<R, Device>> best_;  // none while the network's own are the best
};

}  // namespace nnlayers::detail
