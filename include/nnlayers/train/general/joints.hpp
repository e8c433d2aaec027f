#pragma once

#include <nnlayers/train/general/leaves.hpp>

// The nodes that are made of other nodes. See leaves.hpp.

namespace nnlayers::detail::general {

// Two nodes whose tensors lie one after the other.
template <class First, class Second, class R, class Device>
class TwoNodes {
 public:
  static constexpr int inputs = First::inputs;
  static constexpr Extent extent = First::extent + Second::extent;

  explicit TwoNodes(const Site<R, Device>& site)
      : device_(site.device), at_(site.at.parameters), first_(site), second_(site.after(First::extent)) {}

  void parameters_changed(const FrozenParameters& unchanged) {
    first_.parameters_changed(unchanged);
    second_.parameters_changed(unchanged);
  }

  const First& first() const { return first_; }

 protected:
  Device device_;
  Index at_;
  First first_;
  Second second_;
};

template <class First, class Second, class R, int Width>
struct InTurnSampler {
  First first;
  Second second;

  NNL_HOST_DEVICE void operator()(const R* x, R* y) const {
    R between[Width];
    first(x, between);
    second(between, y);
  }
};

template <class First, class Second, class R, class Device>
class InTurn : public TwoNodes<First, Second, R, Device> {
 public:
  using TwoNodes<First, Second, R, Device>::TwoNodes;
  static constexpr int outputs = Second::outputs;

  struct Saved {
    Between<R> between;
    typename First::Saved first = {};
    typename Second::Saved second = {};
  };

  Saved forward(const Mode<R>& mode, Matrix<const R> x, Matrix<R> y) const {
    if constexpr (only_trains<First>) {
      if (!mode.training) return {{}, {}, this->second_.forward(mode, x, y)};
    }
    Saved saved{{this->device_, x.rows, First::outputs}};
    saved.first = this->first_.forward(mode, x, saved.between.matrix());
    saved.second = this->second_.forward(mode, saved.between.matrix(), y);
    return saved;
  }

  void backward(const Buffers<R>& buffers, const Saved& saved, Matrix<const R> x, Matrix<const R> y,
                Matrix<const R> dy, Matrix<R> dx, const Gradients<R>& gradients) const {
    const bool goes_on = dx.data != nullptr || gradients.of(this->at_, First::extent.parameters) != nullptr;
    const Between<R> slopes(this->device_, goes_on ? x.rows : 0, First::outputs);
    this->second_.backward(buffers, saved.second, saved.between.matrix(), y, dy, slopes.matrix(), gradients);
    if (goes_on)
      this->first_.backward(buffers, saved.first, x, saved.between.matrix(), slopes.matrix(), dx, gradients);
  }

  auto sampler(const Buffers<R>& buffers) const {
    const auto first = this->first_.sampler(buffers);
    const auto second = this->second_.sampler(buffers);
    return InTurnSampler<std::decay_t<decltype(first)>, std::decay_t<decltype(second)>, R, First::outputs>{
        first, second};
  }
};

template <class First, class Second, class R, int FirstWidth>
struct SideBySideSampler {
  First first;
  Second second;

  NNL_HOST_DEVICE void operator()(const R* x, R* y) const {
    first(x, y);
    second(x, y + FirstWidth);
  }
};

// Each branch writes straight into its own columns of y.
template <class First, class Second, class R, class Device>
class SideBySide : public TwoNodes<First, Second, R, Device> {
 public:
  using TwoNodes<First, Second, R, Device>::TwoNodes;
  static constexpr int outputs = First::outputs + Second::outputs;

  struct Saved {
    typename First::Saved first;
    typename Second::Saved second;
  };

  Saved forward(const Mode<R>& mode, Matrix<const R> x, Matrix<R> y) const {
    return {this->first_.forward(mode, x, left(y)), this->second_.forward(mode, x, right(y))};
  }

  void backward(const Buffers<R>& buffers, const Saved& saved, Matrix<const R> x, Matrix<const R> y,
                Matrix<const R> dy, Matrix<R> dx, const Gradients<R>& gradients) const {
    const Between<R> more(this->device_, dx.data != nullptr ? x.rows : 0, First::inputs);
    this->first_.backward(buffers, saved.first, x, left(y), left(dy), dx, gradients);
    this->second_.backward(buffers, saved.second, x, right(y), right(dy), more.matrix(), gradients);
    if (dx.data != nullptr) add_matrices(this->device_, dx, dx, more.matrix());
  }

  auto sampler(const Buffers<R>& buffers) const {
    const auto first = this->first_.sampler(buffers);
    const auto second = this->second_.sampler(buffers);
    return SideBySideSampler<std::decay_t<decltype(first)>, std::decay_t<decltype(second)>, R,
                             First::outputs>{first, second};
  }

 private:
  template <class Element>
  static Matrix<Element> left(Matrix<Element> y) {
    return {y.data, y.rows, First::outputs, y.stride};
  }

  template <class Element>
  static Matrix<Element> right(Matrix<Element> y) {
    return {y.data + First::outputs, y.rows, Second::outputs, y.stride};
  }
};

template <class Branch, class R, int Width>
struct PlusInputSampler {
  Branch branch;

  NNL_HOST_DEVICE void operator()(const R* x, R* y) const {
    branch(x, y);
    for (int i = 0; i < Width; ++i) y[i] += x[i];
  }
};

template <class Branch, class R, class Device>
class PlusInput {
 public:
  static constexpr int inputs = Branch::inputs;
  static constexpr int outputs = inputs;
  static constexpr Extent extent = Branch::extent;

  struct Saved {
    Between<R> added;
    typename Branch::Saved branch = {};
  };

  explicit PlusInput(const Site<R, Device>& site) : device_(site.device), branch_(site) {}

  void parameters_changed(const FrozenParameters& unchanged) { branch_.parameters_changed(unchanged); }

  Saved forward(const Mode<R>& mode, Matrix<const R> x, Matrix<R> y) const {
    Saved saved{{device_, x.rows, outputs}};
    saved.branch = branch_.forward(mode, x, saved.added.matrix());
    add_matrices(device_, y, x, saved.added.matrix());
    return saved;
  }

  void backward(const Buffers<R>& buffers, const Saved& saved, Matrix<const R> x, Matrix<const R> /*y*/,
                Matrix<const R> dy, Matrix<R> dx, const Gradients<R>& gradients) const {
    branch_.backward(buffers, saved.branch, x, saved.added.matrix(), dy, dx, gradients);
    if (dx.data != nullptr) add_matrices(device_, dx, dx, dy);
  }

  auto sampler(const Buffers<R>& buffers) const {
    return PlusInputSampler<decltype(branch_.sampler(buffers)), R, outputs>{branch_.sampler(buffers)};
  }

 private:
  Device device_;
  Branch branch_;
};

}  // namespace nnlayers::detail::general
