#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include <nnlayers/layers/final_softmax.hpp>
#include <nnlayers/train/accumulation.hpp>
#include <nnlayers/train/fit.hpp>
#include <nnlayers/train/optimizer.hpp>
#include <nnlayers/train/streamed_minibatches.hpp>

namespace nnlayers {

// Trains a network on a loss with an optimizer's rule.
template <class Net, class Loss, class Rule>
class Trainer {
  using Model = typename Net::model_type;
  using Device = typename Net::device_type;
  using R = typename Net::value_type;
  template <class X>
  using ViewOf = View<const ValueOf<X>, width_of<X>, DeviceOf<X>>;
  // Where `fit` and `evaluate` expect their data, given the inputs.
  template <class X>
  using HomeOf = std::conditional_t<detail::is_streamed<X, Device>, Cpu, Device>;
  static constexpr bool softmax_twice = detail::SoftmaxLoss<Loss> && !detail::has_logits<Model>;
  static_assert(!softmax_twice,
                "nnlayers: this loss would apply softmax twice; leave out the model's Softmax, or make it "
                "the last layer, after any Dropout and outside any Concat");

 public:
  // The options of a `fit` to targets, and from inputs, of these types.
  template <Rows Targets, Rows X = View<const R, Model::inputs, DeviceOf<Targets>>>
  using Options = FitOptions<ViewOf<X>, ViewOf<Targets>>;

  explicit Trainer(Net& net, Loss loss = {}, Rule rule = {})
      : optimizer_(net, rule),
        loss_(loss),
        batch_loss_(zeros<1, detail::BatchLoss>(net.device(), 1)),
        accumulation_(net.device()) {
    detail::check_loss(loss_);
  }

  // Forward, loss, backward and update on one batch, whose gradients replace `net.gradients()`.
  // Never waits for the device.
  template <Rows X, Rows Targets>
  void step(const X& x, const Targets& targets) {
    if constexpr (accepts<X, Targets>()) {
      [[maybe_unused]] const auto shared = check_and_share("step", x, targets);
      if (x.rows() == 0) return;
      const auto& inputs = detail::widened(device(), x);
      const auto& wanted = detail::widened(device(), targets);
      if (accumulation_.is_active()) return accumulate(detail::read(inputs), detail::read(wanted));
      optimizer_.counted([&] { train(detail::read(inputs), detail::read(wanted)); });
    }
  }

  // The mean loss, with no update; NaN for no rows. The data may be on the host. Waits for the device.
  template <Rows X, Rows Targets>
  double evaluate(const X& x, const Targets& targets) {
    detail::BatchLoss result{.mean = std::numeric_limits<double>::quiet_NaN()};
    if constexpr (!accepts<X, Targets, HomeOf<X>>()) {
      return result.mean;
    } else if constexpr (detail::is_streamed<X, Device>) {
      if (x.rows() > 0 || targets.rows() > 0) check_data("evaluate", x, targets);
      if (x.rows() > 0) result.mean = evaluate_in_pieces(x, targets);
    } else {
      [[maybe_unused]] const auto shared = check_and_share("evaluate", x, targets);
      if (x.rows() == 0) return result.mean;
      optimizer_.network_->plan.evaluate(loss_, detail::read(detail::widened(device(), x)),
                                         detail::read(detail::widened(device(), targets)),
                                         batch_loss_.data());
      result = detail::download_one(device(), batch_loss_.data());
    }
    return result.mean;
  }

  // Trains for some epochs and returns what each did. A second call continues the first.
  // The data may stay on the host, with the same results: it then reaches the device a run at a time.
  template <Rows X, Rows Targets>
  History fit(const X& x, const Targets& targets, const Options<Targets, X>& options = {}) {
    if constexpr (accepts<X, Targets, HomeOf<X>>()) {
      return detail::Fit(*this, options).run(x, targets);
    } else {
      return {};
    }
  }

  // The last step's mean loss, from before its update. Waits for the device.
  double loss() const { return optimizer_.counters("loss").last_loss; }

  // Makes room for `step` on up to `max_rows` rows.
  void reserve(Index max_rows) {
    detail::require(max_rows >= 0, "reserve", "cannot reserve ", max_rows, " rows");
    optimizer_.network("reserve").plan.reserve(max_rows, true);
    optimizer_.reserve();
  }

  // Makes `step` update only at every `batches`-th call, as if their rows had been one batch.
  void set_accumulation(Index batches) {
    detail::require(batches > 0, "set_accumulation", "batches must be at least 1, not ", batches);
    finish_accumulation();
    accumulation_.resize(batches, Model::parameter_count);
  }

  // Updates now, from the batches that are waiting, if there are any.
  void finish_accumulation() {
    auto& network = optimizer_.network("finish_accumulation");
    if (accumulation_.batches() == 0) return;
    optimizer_.counted([&] {
      copy(network.gradients, accumulation_.mean());
      update();
    });
  }

  // Ends an epoch of your own loop as `fit` does: finishes accumulating, and moves on a schedule of epochs.
  void finish_epoch() {
    finish_accumulation();
    optimizer_.finish_epoch();
  }

  // See Optimizer.
  void set_clipping(const Clipping& limits) { optimizer_.set_clipping(limits); }
  void set_schedule(Schedule schedule, Per unit = Per::step) {
    optimizer_.set_schedule(std::move(schedule), unit);
  }
  double learning_rate() const { return optimizer_.learning_rate(); }
  void set_learning_rate(double rate) { optimizer_.set_learning_rate(rate); }
  Index steps() const { return optimizer_.steps(); }
  Index skipped_steps() const { return optimizer_.skipped_steps(); }

 private:
  friend detail::Checkpoint;
  template <class, class>
  friend class detail::Fit;
  using BestEpoch = detail::BestEpoch<R, Device>;
  using precision = typename Net::precision;

  template <class X, class Targets, class Home = Device>
  static constexpr bool accepts() {
    return detail::batch_matches<X, detail::Accepted<X, R>, Model::inputs, Home> &&
           detail::targets_match<Loss, Targets, detail::Accepted<Targets, R>, Model::outputs, Home>();
  }

  template <class X, class Targets>
  static constexpr bool has_narrow = Half<ValueOf<X>> || Half<ValueOf<Targets>>;

  const Device& device() const { return batch_loss_.device(); }

  // A step on each `batch_rows` rows in turn, if the plan can make them all at once.
  template <class X, class Targets>
  bool step_together(const X& x, const Targets& targets, Index batch_rows) {
    auto& network = *optimizer_.network_;
    if constexpr (!has_narrow<X, Targets> && requires { network.plan.trains_together(batch_rows); }) {
      const bool is_plain = !accumulation_.is_active() && !optimizer_.adjusts_gradients() &&
                            !optimizer_.scheduler_.counts(Per::step);
      if (!is_plain || !network.plan.trains_together(batch_rows)) return false;
      [[maybe_unused]] const auto shared = check_and_share("fit", x, targets);
      network.plan.train_together(loss_, optimizer_.rule_, detail::read(x), detail::read(targets), batch_rows,
                                  optimizer_.memory());
      ++network.version;
      return true;
    } else {
      return false;
    }
  }

  template <class Target>
  void train(detail::Matrix<const R> x, detail::Matrix<const Target> targets) {
    auto& plan = optimizer_.network_->plan;
    if constexpr (requires { plan.train(loss_, optimizer_.rule_, x, targets, optimizer_.memory()); }) {
      if (!optimizer_.adjusts_gradients())
        return plan.train(loss_, optimizer_.rule_, x, targets, optimizer_.memory());
    }
    find_gradients(x, targets, &optimizer_.memory().state->pending);
    update();
  }

  template <class Target>
  void accumulate(detail::Matrix<const R> x, detail::Matrix<const Target> targets) {
    const auto take_in = [&] {
      auto& network = optimizer_.network("step");
      find_gradients(x, targets, batch_loss_.data());
      network.frozen.zero(device(), network.gradients.data());  // a layer may thaw before the update
      accumulation_.add(network.gradients, x.rows, batch_loss_.data(), optimizer_.memory().state);
    };
    if (!accumulation_.next_fills_it()) return take_in();
    optimizer_.counted([&] {
      take_in();
      update();
    });
  }

  template <class Target>
  void find_gradients(detail::Matrix<const R> x, detail::Matrix<const Target> targets,
                      detail::BatchLoss* record) {
    auto& network = *optimizer_.network_;
    if (accumulation_.batches() == 0) network.remember_buffers();
    network.plan.gradients(loss_, x, targets, record, network.gradients.data());
  }

  void update() {
    optimizer_.update();
    accumulation_.clear();
  }

  template <class X, class Targets>
  auto check_and_share(const char* operation, const X& x, const Targets& targets) const {
    detail::require_same_rows(operation, "the input", x.rows(), "the target", targets.rows());
    return detail::share(optimizer_.network(operation).device, operation, x, targets);
  }

  template <class X, class Targets>
  void check_data(const char* operation, const X& x, const Targets& targets) const {
    detail::require_same_rows(operation, "the input", x.rows(), "the target", targets.rows());
    [[maybe_unused]] const Device& own = optimizer_.network(operation).device;
    detail::require(x.rows() > 0, operation, "the data has 0 rows");
    if constexpr (detail::is_streamed<X, Device>) {
      check_labels(targets.device(), operation, targets);
    } else {
      [[maybe_unused]] const auto shared = detail::share(own, operation, x, targets);
      check_labels(own, operation, targets);
    }
  }

  template <class Home, class Targets>
  static void check_labels(const Home& home, const char* operation, const Targets& targets) {
    if constexpr (std::is_same_v<ValueOf<Targets>, Label>) {
      detail::Kernels<Home>::check_labels(home, detail::read(targets), Model::outputs, operation);
    }
  }

  // The pieces are the same wherever the data is, and so is the result.
  template <class X, class Targets>
  double evaluate_in_pieces(const X& x, const Targets& targets) {
    constexpr Index piece_bytes = Index{16} << 20;
    constexpr Index piece_rows = std::max<Index>(1, piece_bytes / detail::row_bytes_of<X, Targets>);
    double mean = 0;
    detail::minibatches(device(), x, targets, piece_rows, /*shuffle=*/false, /*joins_lone_row=*/false)
        .for_each_run(detail::Random(0), [&](const auto& inputs, const auto& wanted, Index /*rows_before*/) {
          mean +=
              static_cast<double>(inputs.rows()) / static_cast<double>(x.rows()) * evaluate(inputs, wanted);
        });
    return mean;
  }

  Optimizer<Net, Rule> optimizer_;
  Loss loss_;
  Batch<detail::BatchLoss, 1, Device> batch_loss_;
  detail::Accumulation<R, Device> accumulation_;
  BestEpoch resumed_;                    // from a checkpoint, for the next `fit`
  std::shared_ptr<BestEpoch> watching_;  // while one runs
  Index epochs_done_ = 0;
};

}  // namespace nnlayers
