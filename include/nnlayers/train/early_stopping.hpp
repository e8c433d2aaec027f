#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <utility>

#include <nnlayers/train/fit_options.hpp>
#include <nnlayers/train/weights.hpp>

namespace nnlayers::detail {

inline void check(const EarlyStopping& options) {
  require(options.patience >= 0, "fit", "patience must be at least 0, not ", Index{options.patience});
  require_not_negative("fit", "least_improvement", options.least_improvement);
}

// How far early stopping has come.
struct StoppingState {
  Index rows = 0;         // of the training data; 0 while nothing is watched
  double probe_loss = 0;  // of a checkpoint's weights, on rows that tell one job's data from another's
  double least_loss = std::numeric_limits<double>::infinity();
  Index epochs_since = 0;
};

// Watches the epochs of one `fit`, and keeps the weights of the best.
template <class R, class Device>
class BestEpoch {
 public:
  BestEpoch() = default;
  BestEpoch(const StoppingState& state, std::optional<Weights<R, Device>> best)
      : state_(state), best_(std::move(best)) {}

  // For a checkpoint. `on_epoch` may have changed the weights since they were scored.
  StoppingState state() const {
    StoppingState state = state_;
    if (probe_loss_ && state.rows > 0) state.probe_loss = probe_loss_();
    return state;
  }

  const std::optional<Weights<R, Device>>& best() const { return best_; }

  // Goes on from a checkpoint's state, unless its losses were on other data. If that run had stopped, this
  // one starts as its next `fit` would: afresh, from the best weights.
  void start(const EarlyStopping& options, Index rows, std::function<double()> probe_loss, auto& network) {
    const bool is_same_job = options.patience > 0 && state_.rows == rows && is_saved_loss(probe_loss());
    const bool had_stopped = is_same_job && state_.epochs_since >= options.patience;
    if (had_stopped && options.restore_best) restore(network);
    if (!is_same_job || had_stopped) *this = {{.rows = options.patience > 0 ? rows : 0}, {}};
    if (!options.restore_best) best_.reset();
    options_ = options;
    probe_loss_ = std::move(probe_loss);
    keep(network.weights);
  }

  bool has_patience() const { return options_.patience == 0 || state_.epochs_since < options_.patience; }

  void consider(const Epoch& epoch, const Weights<R, Device>& weights) {
    if (options_.patience == 0) return;
    ++state_.epochs_since;
    const double loss = epoch.validation_loss.value_or(epoch.loss);
    require(std::isfinite(loss) || std::isfinite(state_.least_loss) || has_patience(), "fit",
            "early stopping has nothing to compare: the ", epoch.validation_loss ? "validation" : "training",
            " loss was not finite in any of ", state_.epochs_since,
            " epochs; look for NaN or infinity in that data");
    if (!(loss < state_.least_loss - options_.least_improvement)) return;
    state_.least_loss = loss;
    state_.epochs_since = 0;
    best_.reset();
    keep(weights);
  }

  void restore(auto& network) const {
    if (best_) network.assign(*best_);
  }

 private:
  // Copies the weights if they are the best so far. A checkpoint may say that they are, and hold no copy.
  void keep(const Weights<R, Device>& weights) {
    const bool are_best = state_.epochs_since == 0 && std::isfinite(state_.least_loss);
    if (are_best && options_.restore_best && !best_) best_ = weights.clone();
  }

  bool is_saved_loss(double loss) const {
    constexpr double between_devices = 0.01;
    const double saved = state_.probe_loss;
    return std::isfinite(saved) ? std::abs(loss - saved) <= between_devices * std::abs(saved)
                                : !std::isfinite(loss);
  }

  EarlyStopping options_;
  std::function<double()> probe_loss_;
  StoppingState state_;
  std::optional<Weights<R, Device>> best_;
};

}  // namespace nnlayers::detail
