#pragma once

#include <initializer_list>
#include <memory>
#include <span>

#include <nnlayers/core/change.hpp>
#include <nnlayers/train/network.hpp>

namespace nnlayers {
namespace detail {

template <class T>
struct RoundedTo {
  template <class R>
  NNL_HOST_DEVICE R operator()(R x) const {
    return static_cast<R>(to_element<T>(x));
  }
};

}  // namespace detail

// A network whose first Linear's outputs, the sums, are kept by the caller and updated as a few inputs
// change, as in a chess engine (NNUE). It holds a copy of the weights, so later training does not reach it.
// Move-only; several threads may call it at once.
template <class Net>
class Incremental {
  using Model = typename Net::model_type;
  using Device = typename Net::device_type;
  using T = typename Net::precision;
  using R = Real<T>;
  using Layers = detail::FlatLayers<Model>;
  using First = typename Layers::template At<0>;
  static_assert(detail::IsLinear<First>, "nnlayers: an incremental network must begin with a Linear");

 public:
  static constexpr int width = First::outputs;
  using Sums = Batch<R, width, Device>;

  explicit Incremental(const Net& net)
      : parts_(std::make_unique<Parts>(detail::NetworkAccess::state(net, "Incremental")->weights.clone())) {}

  // The sums for whole inputs.
  template <Rows X, Rows S>
  void reset(const X& x, S&& sums) const {
    if constexpr (has_width<X, Model::inputs> && has_width<S, width>)
      run("reset", parts("reset").first, x, sums);
  }

  template <Rows X>
  [[nodiscard]] Sums sums(const X& x) const {
    if constexpr (has_width<X, Model::inputs>) detail::join_capture(parts("sums").device, "sums", x);
    Sums made(parts("sums").device, x.rows());
    reset(x, made);
    return made;
  }

  // Applies changes that are on the host: an equal number for each row, and the first row's first. A delta of
  // 0 fills a place. It waits only as an upload does.
  template <Rows S>
  void update(S&& sums, std::span<const Change> changes) const {
    if constexpr (has_width<S, width>) {
      if (changes.empty()) return;
      const auto count = static_cast<Index>(changes.size());
      detail::require(sums.rows() > 0 && count % sums.rows() == 0, "update", count,
                      " changes do not divide among ", sums.rows(), " rows");
      for (const Change& change : changes) {
        detail::require(change.index >= 0 && change.index < Model::inputs, "update", "index ",
                        Index{change.index}, " is out of range for ", Model::inputs, " inputs");
      }
      const Parts& own = parts("update");
      [[maybe_unused]] const auto shared = detail::share(own.device, "update", sums);
      detail::Kernels<Device>::add_rows(
          own.device, sums.matrix(), own.by_input.matrix(),
          detail::Matrix<const Change>{changes.data(), sums.rows(), count / sums.rows()});
    }
  }

  template <Rows S>
  void update(S&& sums, std::initializer_list<Change> changes) const {
    update(sums, std::span(changes.begin(), changes.size()));
  }

  // Runs the layers after the first.
  template <Rows S, Rows Y>
  void predict(const S& sums, Y&& y) const {
    if constexpr (has_width<S, width> && has_width<Y, Model::outputs>)
      run("predict", parts("predict").rest, sums, y);
  }

  template <Rows S>
  [[nodiscard]] typename Net::Output operator()(const S& sums) const {
    if constexpr (has_width<S, width>) detail::join_capture(parts("predict").device, "predict", sums);
    typename Net::Output y(parts("predict").device, sums.rows());
    predict(sums, y);
    return y;
  }

  // Runs those layers on one sample's sums, like a network's evaluator. It must not outlive this object.
  auto evaluator() const {
    const Parts& own = parts("evaluator");
    return detail::general::evaluator_of(own.rest, own.buffers);
  }

 private:
  struct Parts {
    explicit Parts(detail::Weights<R, Device> copied)
        : device(copied.parameters.device()),
          weights(std::move(copied)),
          buffers(weights.buffers()),
          by_input(device, Model::inputs),
          first(site()),
          rest(site().after(first.extent)) {
      first.parameters_changed({});
      rest.parameters_changed({});
      const auto weight = view<Model::inputs>(device, weights.parameters.data(), width);
      nnlayers::transform(detail::RoundedTo<T>{}, transposed(weight), by_input);
    }

    detail::general::Site<R, Device> site() { return {device, weights.parameters.data()}; }

    Device device;
    detail::Weights<R, Device> weights;
    detail::Buffers<R> buffers;
    Sums by_input;  // the first weight transposed, so that a change reads one row
    detail::general::Tree<detail::TypeList<First>, Model::inputs, T, Device> first;
    detail::general::Tree<decltype(detail::sublist<1, Layers::size - 1>(Layers{})), width, T, Device> rest;
  };

  template <class X, int Width>
  static constexpr bool has_width = detail::batch_matches<X, R, Width, Device>;

  const Parts& parts(const char* operation) const {
    detail::require(parts_ != nullptr, operation, "the incremental network has been moved from");
    return *parts_;
  }

  template <class Node, class X, class Y>
  void run(const char* operation, const Node& node, const X& x, Y& y) const {
    [[maybe_unused]] const auto shared = detail::check_and_share_pass(parts_->device, operation, x, y);
    detail::general::infer(node, parts_->buffers, detail::read(x), y.matrix());
  }

  std::unique_ptr<Parts> parts_;
};

}  // namespace nnlayers
