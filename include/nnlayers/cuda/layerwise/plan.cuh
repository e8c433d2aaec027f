#pragma once

#include <algorithm>

#include <nnlayers/cuda/kernels.cuh>
#include <nnlayers/cuda/layerwise/full_pass.cuh>
#include <nnlayers/cuda/layerwise/half_pass.cuh>

namespace nnlayers::detail {

template <class Model, class T>
struct PassFor : std::type_identity<FullPass<Model, T>> {};
template <class Model, Half T>
struct PassFor<Model, T> : std::type_identity<HalfPass<Model, T>> {};

// The plan that serves any model: a kernel for each product. Long batches go through in chunks, so that
// scratch memory has a bound.
template <class Model, class T>
class LayerwisePlan {
  using R = Real<T>;
  using Pass = typename PassFor<Model, T>::type;

 public:
  LayerwisePlan(Cuda device, const R* parameters) : device_(std::move(device)), parameters_(parameters) {}

  void reserve(Index rows, bool training) const { const Chunks chunks(*this, rows, training); }

  void predict(Matrix<const R> x, Matrix<R> y) const {
    const Chunks chunks(*this, x.rows, false);
    chunks.for_each(x,
                    [&](const Pass& pass, Index first, Index rows) { pass.forward(y.slice(first, rows)); });
  }

  Allocation forward(Matrix<const R> x, Matrix<R> y) const {
    Allocation saved =
        device_.pool().allocate(sizeof(R) * static_cast<std::size_t>(Pass::saved_elements(x.rows, true)));
    const Allocation work = scratch_for<R>(device_, Pass::work_elements(card(), x.rows, false));
    Pass(device_, parameters_, x, saved.as<R>(), work.as<R>(), true).forward(y);
    return saved;
  }

  void backward(const Allocation& saved, Matrix<const R> x, Matrix<const R> y, Matrix<const R> dy,
                Matrix<R> dx, R* gradients) const {
    const Allocation work = scratch_for<R>(device_, Pass::work_elements(card(), x.rows, true));
    Pass(device_, parameters_, x, saved.as<R>(), work.as<R>(), true)
        .backward(y, dy, dx, GradientSink<R>{.gradients = gradients});
  }

  // Records the mean loss, and gives its gradients to the sink if that wants them.
  template <class Loss, class Target, class Sink = GradientSink<R>>
  void score(const Loss& loss, Matrix<const R> x, const Targets<Target>& targets, BatchLoss* record,
             Sink sink) const {
    const bool training = sink.gradients != nullptr;
    const Chunks chunks(*this, x.rows, training);
    chunks.for_each(x, [&](const Pass& pass, Index first, Index rows) {
      const Matrix<R> y = chunks.outputs(rows);
      const Matrix<R> dy = training ? chunks.slopes(rows) : Matrix<R>{};
      const LossJob<Loss, R, Target> job{loss, y, targets.slice(first, rows), dy,
                                         mean_factor<Loss, R>(x.rows, Model::outputs)};
      if constexpr (Pass::scores) {
        pass.score(job, record, sink);
      } else {
        pass.forward(y);
        run_loss(device_, job, RecordLoss{record});
        if (training) pass.backward(y, dy, {}, sink);
      }
      sink.write = Write::add;
    });
  }

  template <class Loss, class Target, class Rule>
  void train(const Loss& loss, Matrix<const R> x, const Targets<Target>& targets,
             const Update<Rule, R>& update) const {
    StepState* state = update.memory.state;
    const GradientSink<R> sink{update.memory.gradients, Write::overwrite, &state->not_finite};
    if constexpr (Half<T>) {
      if (x.rows <= most_rows(true))
        return score(loss, x, targets, &state->pending, UpdatingSink<Rule>{sink, update});
    }
    score(loss, x, targets, &state->pending, sink);
    update_marked(device_, update);
  }

 private:
  static constexpr Index output_stride = round_up(Index{Model::outputs}, 4);

  // Of a chunk. About 256 MB of activations: enough that launches and the last wave of blocks cost little.
  static Index most_rows(bool training) {
    constexpr Index unit = 1024;
    const Index unit_elements =
        Pass::saved_elements(unit, training) - Pass::saved_elements(0, training) + unit * output_stride;
    return std::max<Index>(1, (Index{256} << 20) / (Index{sizeof(R)} * unit_elements)) * unit;
  }

  // One call's scratch: a chunk's outputs, their slopes, and its pass's memory.
  class Chunks {
   public:
    Chunks(const LayerwisePlan& plan, Index rows, bool training)
        : plan_(plan),
          training_(training),
          rows_(std::min(rows, most_rows(training))),
          saved_at_((training ? 2 : 1) * output_elements()),
          work_at_(saved_at_ + Pass::saved_elements(rows_, training)),
          memory_(
              scratch_for<R>(plan.device_, work_at_ + Pass::work_elements(plan.card(), rows_, training))) {}

    Matrix<R> outputs(Index rows) const { return {at(0), rows, Model::outputs, output_stride}; }
    Matrix<R> slopes(Index rows) const {
      return {at(output_elements()), rows, Model::outputs, output_stride};
    }

    template <class Visit>
    void for_each(Matrix<const R> x, Visit visit) const {
      for (Index first = 0; first < x.rows; first += rows_) {
        const Index rows = std::min(rows_, x.rows - first);
        visit(Pass(plan_.device_, plan_.parameters_, x.slice(first, rows), at(saved_at_), at(work_at_),
                   training_),
              first, rows);
      }
    }

   private:
    Index output_elements() const { return round_up(rows_ * output_stride, 64); }
    R* at(Index offset) const { return memory_.as<R>() + offset; }

    const LayerwisePlan& plan_;
    bool training_;
    Index rows_;
    Index saved_at_;
    Index work_at_;
    Allocation memory_;
  };

  const Card& card() const { return device_.context().card(); }

  Cuda device_;
  const R* parameters_;
};

}  // namespace nnlayers::detail
