#pragma once

#include <memory>
#include <span>

#include <nnlayers/core/frozen.hpp>
#include <nnlayers/core/step_state.hpp>
#include <nnlayers/cpu/device.hpp>
#include <nnlayers/cpu/formulas.hpp>
#include <nnlayers/layers/stages.hpp>

namespace nnlayers::detail::cpu {

// What the operands of matrix products are rounded to.
enum class Rounding { none, to_f16, to_bf16 };

template <class R>
struct Layer;
template <class R>
class Stack;

// Runs one sample through the layers.
template <class R>
struct SampleKernel {
  // `work` is this many buffers, each `width` long: a multiple of `alignment` that any layer's output fits.
  // When operands are rounded, the sample must fit too.
  static constexpr int buffers = 3;
  static constexpr int alignment = 64;

  void (*run)(const Layer<R>* layers, int count, const R* x, R* y, R* work, Index width);
  const Layer<R>* layers;
};

// A model's stages and their packed weights. Compiled in the library for f32 and f64, so that a model costs
// its user's compiler only a table. Its members are those of `Plan`.
template <class R>
class Program {
 public:
  Program(const Cpu& device, std::span<const Stage> stages, const ActivationCall<R>* activations,
          Rounding rounding, R* parameters);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  void parameters_changed();
  void set_frozen(const FrozenParameters& frozen);
  void reserve(Index max_rows, bool training);
  void predict(Matrix<const R> x, Matrix<R> y) const;
  Allocation forward(Matrix<const R> x, Matrix<R> y) const;
  void backward(const Allocation& saved, Matrix<const R> x, Matrix<const R> y, Matrix<const R> dy,
                Matrix<R> dx, R* gradients) const;

 protected:
  double mean_loss(const LossCall<R>& loss, Matrix<const R> x, const Targets<R>& targets) const;
  BatchLoss find_gradients(const LossCall<R>& loss, Matrix<const R> x, const Targets<R>& targets,
                           R* gradients) const;
  void apply(const RuleCall<R>& rule, OptimizerMemory<R> memory);
  void step(const LossCall<R>& loss, const RuleCall<R>& rule, Matrix<const R> x, const Targets<R>& targets,
            OptimizerMemory<R> memory);
  SampleKernel<R> sample_call() const;

 private:
  Cpu device_;
  std::unique_ptr<Stack<R>> stack_;
};

}  // namespace nnlayers::detail::cpu
