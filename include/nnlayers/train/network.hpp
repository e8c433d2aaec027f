#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <nnlayers/ops/linear.hpp>
#include <nnlayers/train/network_state.hpp>
#include <nnlayers/train/widened.hpp>

namespace nnlayers {

namespace detail {

// The checks of a call that reads x and writes y.
template <class Device, Rows X, Rows Y>
auto check_and_share_pass(const Device& device, const char* operation, const X& x, const Y& y) {
  require_same_rows(operation, "the input", x.rows(), "the output", y.rows());
  require_apart(operation, y.matrix(), read(x));
  return share(device, operation, x, y);
}

}  // namespace detail

// A model's parameters on a device. Move-only.
template <class Model, class Device, Precision T = f32>
class Network {
  using State = detail::NetworkState<Model, Device, T>;
  using Weights = detail::Weights<Real<T>, Device>;

 public:
  using model_type = Model;
  using device_type = Device;
  using precision = T;
  using value_type = Real<T>;
  using Output = Batch<value_type, Model::outputs, Device>;
  using InputGradient = Batch<value_type, Model::inputs, Device>;
  using Flat = View<const value_type, 1, Device>;

  // What `forward` computed, kept for the gradients. It borrows its input.
  class Pass {
   public:
    const Output& output() const& { return output_; }

    // A temporary pass gives its output up, so that a view of that can keep it alive.
    Output output() && {
      network_.reset();
      return std::move(output_);
    }

   private:
    friend Network;
    using Input = View<const value_type, Model::inputs, Device>;

    Pass(const std::shared_ptr<State>& network, Input input)
        : network_(network),
          version_(network->version),
          input_(std::move(input)),
          output_(network->device, input_.rows()) {}

    std::weak_ptr<State> network_;
    std::uint64_t version_;
    Input input_;
    Output output_;
    decltype(std::declval<State>().plan.forward({}, {})) saved_ = {};
  };

  explicit Network(const Device& device, BuildOptions options = {})
      : Network(Weights(device, detail::initial_weights<Model, value_type>(options))) {}

  Network(Network&&) noexcept = default;

  // Trainers and evaluators follow the network that they were made from, even as it moves. So when only this
  // one has any, it takes the other's values and keeps its memory.
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): a copy on the device can fail
  Network& operator=(Network&& other) {
    if (this == &other) return *this;
    const bool both_live = state_ != nullptr && other.state_ != nullptr;
    const bool gives_values = both_live && !other.is_followed();
    // Going back to earlier weights thaws nothing, but a container's elements keep their own frozen layers.
    if (both_live && other.state_->frozen.count() == 0 &&
        (other.state_->is_unchanged_clone() || (gives_values && has_trainer())))
      other.state_->set_frozen(state_->frozen);
    const bool stays =
        gives_values && is_followed() && &state_->device.pool() == &other.state_->device.pool();
    if (stays) {
      state_->take_values(*other.state_);
    } else {
      if (state_ != nullptr) state_->replaced = true;
      state_ = std::move(other.state_);
    }
    return *this;
  }

  // The same weights in a network of their own, with zero gradients and nothing frozen.
  Network clone() const {
    Network copied(state("clone").weights.clone());
    copied.state_->cloned_version = copied.state_->version;
    return copied;
  }

  const Device& device() const { return state("device").device; }

  // Makes room for `predict` on up to `max_rows` rows.
  void reserve(Index max_rows) {
    detail::require(max_rows >= 0, "reserve", "cannot reserve ", max_rows, " rows");
    state("reserve").plan.reserve(max_rows, false);
  }

  template <Rows X, Rows Y>
  void predict(const X& x, Y&& y) const {
    if constexpr (!is_input<X> || !is_output<Y>) {
      return;
    } else if constexpr (Half<ValueOf<X>> || Half<ValueOf<Y>>) {
      const Device& own = state("predict").device;
      [[maybe_unused]] const auto shared = detail::share(own, "predict", x, y);
      if constexpr (Half<ValueOf<Y>>) {
        auto wide = detail::wide_batch_like(own, y);
        predict(x, wide);
        convert<ValueOf<Y>>(wide, y, own);
      } else {
        predict(detail::widened(own, x), y);
      }
    } else {
      [[maybe_unused]] const auto shared =
          detail::check_and_share_pass(state("predict").device, "predict", x, y);
      if (x.rows() > 0) state_->plan.predict(detail::read(x), y.matrix());
    }
  }

  template <Rows X>
  [[nodiscard]] Output operator()(const X& x) const {
    if constexpr (is_input<X>) detail::join_capture(device(), "predict", x);
    Output y(device(), x.rows());
    if constexpr (is_input<X>) predict(x, y);
    return y;
  }

  // Runs one sample at a time. It sees later updates, and must not outlive the network.
  auto evaluator() const { return lend("evaluator").plan.evaluator(); }

  // The same on a CUDA network's tensor cores, for a whole warp at a time.
  auto warp_evaluator() const { return lend("warp_evaluator").plan.warp_evaluator(); }

  // A training pass: Dropout draws a mask, and BatchNorm uses and tracks the batch's statistics.
  template <Rows X>
  [[nodiscard]] auto forward(const X& x) const {
    if constexpr (is_input<X> && Half<ValueOf<X>>) {
      return forward(convert<f32>(x));
    } else if constexpr (is_input<X>) {
      [[maybe_unused]] const auto shared = detail::share(state("forward").device, "forward", x);
      Pass pass(state_, detail::keeping(typename Pass::Input(x.device(), x.data(), x.rows(), x.stride()), x));
      if (x.rows() > 0) pass.saved_ = state_->plan.forward(detail::read(x), pass.output_.matrix());
      return pass;
    }
  }

  // A temporary cannot be borrowed, so the pass keeps it.
  [[nodiscard]] Pass forward(Batch<value_type, Model::inputs, Device>&& x) const {
    Pass pass = forward(x);
    pass.input_ = std::move(x).view();
    return pass;
  }

  // Given dy, the gradient at a pass's output: adds to `gradients()` and returns the gradient at its input.
  template <Rows Dy>
  InputGradient backward(const Pass& pass, const Dy& dy) {
    return propagate_to_input("backward", pass, dy, state("backward").gradients.data());
  }

  template <Rows Dy>
  [[nodiscard]] InputGradient input_gradient(const Pass& pass, const Dy& dy) const {
    return propagate_to_input("input_gradient", pass, dy, nullptr);
  }

  template <Rows Dy>
  void accumulate_gradients(const Pass& pass, const Dy& dy) {
    propagate("accumulate_gradients", pass, dy, {}, state("accumulate_gradients").gradients.data());
  }

  void zero_gradients() {
    State& own = state("zero_gradients");
    detail::Kernels<Device>::zero(own.device, own.gradients.data(),
                                  Model::parameter_count * sizeof(value_type));
  }

  // Flat and unpadded, in layer order: each weight as [out][in], then its bias.
  Flat parameters() const { return state("parameters").weights.parameters; }
  Flat gradients() const { return state("gradients").gradients; }

  template <detail::Contiguous Range>
  void set_parameters(const Range& values) {
    State& own = state("set_parameters");
    const auto count = static_cast<std::size_t>(std::size(values));
    detail::require(count == Model::parameter_count, "set_parameters", "given ", count,
                    " values but the model has ", Model::parameter_count, " parameters");
    detail::upload_elements(own.device, own.weights.parameters.data(), std::data(values), count);
    own.parameters_written();
  }

 private:
  friend detail::NetworkAccess;

  template <class X>
  static constexpr bool is_input =
      detail::batch_matches<X, detail::Accepted<X, value_type>, Model::inputs, Device>;
  template <class Y>
  static constexpr bool is_output =
      detail::batch_matches<Y, detail::Accepted<Y, value_type>, Model::outputs, Device>;

  explicit Network(Weights weights) : state_(std::make_shared<State>(std::move(weights))) {}

  State& state(const char* operation) const { return *detail::NetworkAccess::state(*this, operation); }

  const State& lend(const char* operation) const {
    state(operation).has_evaluator = true;
    return *state_;
  }

  bool has_trainer() const { return state_.use_count() > 1; }
  bool is_followed() const { return has_trainer() || state_->has_evaluator; }

  template <Rows Dy>
  InputGradient propagate_to_input(const char* operation, const Pass& pass, const Dy& dy,
                                   value_type* gradients) const {
    if constexpr (is_output<Dy>) detail::join_capture(state(operation).device, operation, dy);
    InputGradient dx(device(), dy.rows());
    propagate(operation, pass, dy, dx.matrix(), gradients);
    return dx;
  }

  template <Rows Dy>
  void propagate(const char* operation, const Pass& pass, const Dy& dy, detail::Matrix<value_type> dx,
                 value_type* gradients) const {
    if constexpr (is_output<Dy>) {
      detail::require(state_ != nullptr && pass.network_.lock() == state_, operation,
                      "the pass is not one of this network's");
      detail::require(pass.version_ == state_->version, operation,
                      "the parameters have changed since the pass was made; call forward again");
      detail::require_same_rows(operation, "the pass", pass.input_.rows(), "the gradient", dy.rows());
      [[maybe_unused]] const auto shared = detail::share(state_->device, operation, pass.input_, dy);
      const auto& slopes = detail::widened(device(), dy);
      if (dy.rows() == 0) return;
      state_->plan.backward(pass.saved_, pass.input_.matrix(), pass.output_.matrix(), detail::read(slopes),
                            dx, gradients);
    }
  }

  std::shared_ptr<State> state_;
};

// A seed gives the same parameters on every device.
template <class Model, Precision T = f32, class Device>
Network<Model, Device, T> build(const Device& device, BuildOptions options = {}) {
  return Network<Model, Device, T>(device, options);
}

}  // namespace nnlayers
