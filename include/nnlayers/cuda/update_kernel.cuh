#pragma once

#include <nnlayers/cuda/column_sum_kernel.cuh>
#include <nnlayers/cuda/loss_total.cuh>

namespace nnlayers::detail {

// An optimizer's rule with all that it reads and writes.
template <class Rule, class R>
struct Update {
  Rule rule;
  R* parameters;
  Index count;
  OptimizerMemory<R> memory;
  Rendezvous* rendezvous;

  struct Decision {
    bool applies;
    decltype(std::declval<Rule>().template at_step<R>(0, 0)) step;
  };

  __device__ Decision decide(const StepState& state) const {
    return {state.applies(!state.not_finite), rule.template at_step<R>(state.learning_rate, state.steps + 1)};
  }

  // A parameter and its moments, which may be loaded before the decision is known.
  struct Held {
    R parameter;
    R moments[Rule::moments > 0 ? Rule::moments : 1];
  };

  __device__ Held load(Index i) const {
    Held held{parameters[i], {}};
    NNL_UNROLL
    for (int m = 0; m < Rule::moments; ++m) held.moments[m] = memory.moments[m * count + i];
    return held;
  }

  __device__ void apply(const Decision& decision, Index i, Held held, R gradient) const {
    if (!decision.applies) return;
    decision.step(held.parameter, gradient, held.moments);
    parameters[i] = held.parameter;
    NNL_UNROLL
    for (int m = 0; m < Rule::moments; ++m) memory.moments[m * count + i] = held.moments[m];
  }

  // One thread's parameters below `end`, `advance` apart. It takes them `Together` at a time, and the loads
  // of the first of those may be in flight while it waits for the gradients or the decision.
  template <int Together>
  class Share {
   public:
    __device__ __forceinline__ Share(const Update& update, Index end, Index first, Index advance)
        : update_(update), end_(end), first_(first), advance_(advance) {
      load_parameters();
    }

    __device__ __forceinline__ void load_gradients() {
      each([&](int k, Index i) { gradients_[k] = update_.memory.gradients[i]; });
    }

    __device__ __forceinline__ void apply(const Decision& decision) {
#pragma unroll 1
      while (true) {
        each([&](int k, Index i) { update_.apply(decision, i, held_[k], gradients_[k]); });
        first_ += Together * advance_;
        if (first_ >= end_) return;
        load_parameters();
        load_gradients();
      }
    }

   private:
    template <class Visit>
    __device__ __forceinline__ void each(Visit visit) {
      NNL_UNROLL
      for (int k = 0; k < Together; ++k) {
        if (const Index i = first_ + k * advance_; i < end_) visit(k, i);
      }
    }
    __device__ __forceinline__ void load_parameters() {
      each([&](int k, Index i) { held_[k] = update_.load(i); });
    }

    const Update& update_;
    Index end_;
    Index first_;
    Index advance_;
    Held held_[Together] = {};
    R gradients_[Together] = {};
  };

  // One warp of each block calls `begin`, and `end` after the block barrier that shares the decision.
  template <class Loss>
  __device__ StepState begin(const Loss& loss, Decision& decision) const {
    StepState state = *memory.state;
    loss.enter(state);
    if (lane() == 0) decision = decide(state);
    return state;
  }

  // The counters are advanced by whichever block is last to have read them.
  template <class Loss>
  __device__ void end(const Loss& loss, StepState state) const {
    if (uniform(lane() == 0 && has_read_last(rendezvous)) == 0) return;
    loss.report(state);
    state.finish_step(!state.not_finite);
    if (lane() == 0) *memory.state = state;
  }
};

template <class R>
__global__ void mark_not_finite_kernel(const R* gradients, Index count, StepState* state) {
  await_earlier_kernels();
  bool finite = true;
  for (Index i = grid_thread(); i < count; i += grid_threads()) finite &= isfinite(gradients[i]);
  if (!finite) state->not_finite = true;
}

// Applies a rule to every parameter, unless the step is to be skipped.
// Requires: `state->not_finite` has been marked.
template <class Rule, class R>
__global__ void update_kernel(Update<Rule, R> update) {
  __shared__ cub::Uninitialized<typename Update<Rule, R>::Decision> decision;
  await_earlier_kernels();
  typename Update<Rule, R>::template Share<1> share(update, update.count, grid_thread(), grid_threads());
  share.load_gradients();
  StepState state;
  if (threadIdx.x < warp_size) state = update.begin(EnteredLoss{}, decision.Alias());
  __syncthreads();
  if (threadIdx.x < warp_size) update.end(EnteredLoss{}, state);
  share.apply(decision.Alias());
}

inline Grid parameter_grid(const Cuda& device, Index count) {
  constexpr int threads = 512;
  return {blocks_for(device, count, threads), threads};
}

template <class Rule, class R>
void update_marked(const Cuda& device, const Update<Rule, R>& update) {
  launch(device, update_kernel<Rule, R>, parameter_grid(device, update.count), update);
}

// The same for gradients that are still the columns of a matrix of partial sums, which it adds up and stores.
// Global: `partial` has whole runs; parameter_at(column) is -1 for a column that is padding.
// Sync:   one block barrier. A warp beyond the shape's threads decides, while the others sum.
template <class Rule, class Map, class Loss>
__global__ __launch_bounds__(1024) void sum_and_update_kernel(Update<Rule, float> update,
                                                              Matrix<const float> partial,
                                                              ColumnSumShape shape, Map parameter_at,
                                                              Loss loss) {
  __shared__ cub::Uninitialized<typename Update<Rule, float>::Decision> decision;
  const Strip<4, float> strip(partial, shape);
  const bool decides = threadIdx.x >= shape.threads;
  const Index likely = strip.likely_column() < 0 ? -1 : parameter_at(strip.likely_column());
  typename Update<Rule, float>::Held held{};
  await_earlier_kernels();
  if (likely >= 0) held = update.load(likely);
  StepState state;
  if (decides) {
    state = update.begin(loss, decision.Alias());
  } else {
    strip.load<5>();  // with 32 threads down, a row from each multiprocessor
  }
  __syncthreads();
  if (decides) return update.end(loss, state);
  strip.finish([&](Index /*band*/, Index column, float gradient) {
    const bool is_held = column == strip.likely_column();
    const Index i = is_held ? likely : parameter_at(column);
    if (i < 0) return;
    update.apply(decision.Alias(), i, is_held ? held : update.load(i), gradient);
    update.memory.gradients[i] = gradient;
  });
}

template <class Rule, class Map, class Loss>
void sum_and_update(const Cuda& device, const Update<Rule, float>& update, Matrix<const float> partial,
                    Map parameter_at, const Loss& loss) {
  // Half as many blocks as multiprocessors are each wider and less deep, and end sooner.
  const ColumnSumShape shape = one_band(ceil_div(device.context().card().multiprocessors, 2), partial, 512);
  Grid grid = column_sum_grid(partial, shape);
  grid.threads += warp_size;
  launch(device, sum_and_update_kernel<Rule, Map, Loss>, grid, update, partial, shape, parameter_at, loss);
}

}  // namespace nnlayers::detail
