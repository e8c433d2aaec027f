#pragma once

#include <nnlayers/train/general/plan.hpp>

namespace nnlayers::detail::general {

// Gives each call to the device's `WholePlan` where that serves on this card, and otherwise to the general
// plan. Such a model has no buffers.
template <class Model, class T, class Device>
class WholeFirst : public GeneralPlan<Model, T, Device> {
  using R = Real<T>;
  using General = GeneralPlan<Model, T, Device>;
  using Saved = decltype(std::declval<General>().forward({}, {}));

 public:
  WholeFirst(const Device& device, R* parameters, std::byte* buffers)
      : General(device, parameters, buffers), whole_(device, parameters) {}

  void reserve(Index rows, bool training) {
    if (whole_.infers()) whole_.reserve(rows, false);
    if (training && whole_.trains()) return whole_.reserve(rows, true);
    if (training || !whole_.infers()) General::reserve(rows, training);
  }

  void predict(Matrix<const R> x, Matrix<R> y) const {
    whole_.infers() ? whole_.predict(x, y) : General::predict(x, y);
  }

  Saved forward(Matrix<const R> x, Matrix<R> y) const {
    if (!whole_.trains()) return General::forward(x, y);
    whole_.predict(x, y);
    return {};
  }

  void backward(const Saved& saved, Matrix<const R> x, Matrix<const R> y, Matrix<const R> dy, Matrix<R> dx,
                R* gradients) const {
    whole_.trains() ? whole_.backward(x, dy, dx, gradients)
                    : General::backward(saved, x, y, dy, dx, gradients);
  }

  template <class Loss, class Target>
  void evaluate(const Loss& loss, Matrix<const R> x, Matrix<const Target> targets, BatchLoss* record) const {
    whole_.infers() ? whole_.evaluate(loss, x, targets, record) : General::evaluate(loss, x, targets, record);
  }

  template <class Loss, class Target>
  void gradients(const Loss& loss, Matrix<const R> x, Matrix<const Target> targets, BatchLoss* record,
                 R* gradients) const {
    whole_.trains() ? whole_.gradients(loss, x, targets, record, gradients)
                    : General::gradients(loss, x, targets, record, gradients);
  }

  template <class Loss, class Rule, class Target>
  void train(const Loss& loss, const Rule& rule, Matrix<const R> x, Matrix<const Target> targets,
             OptimizerMemory<R> memory) {
    if (whole_.trains()) return whole_.train(loss, rule, x, targets, memory);
    General::gradients(loss, x, targets, &memory.state->pending, memory.gradients);
    General::update(rule, memory);
  }

 private:
  WholePlan<Model, T, Device> whole_;
};

}  // namespace nnlayers::detail::general
