#pragma once

#include <nnlayers/cuda/resident/gradients.cuh>
#include <nnlayers/cuda/resident/pass.cuh>
#include <nnlayers/cuda/update_kernel.cuh>

namespace nnlayers::detail {

template <class Model, class Loss, class Target, class Rule>
struct ResidentJob {
  Loss loss;
  Update<Rule, float> update;
  Matrix<const float> x;
  Targets<Target> targets;
  Index batch_rows;           // of each step but the last
  Matrix<float> activated_x;  // for a model that starts with an activation
  float* wide_dy;
  Tally<double>* tallies;  // one for each block
  ResidentLayer layers[DenseChain<Model>::count];
};

// The batch as the first layer takes it. All threads of the grid call this.
template <class Model, class Job>
__device__ __forceinline__ Matrix<const float> resident_inputs(const Job& job, Matrix<const float> x) {
  using Leading = typename DenseChain<Model>::template Layer<-1>;
  if constexpr (Leading::is_plain) {
    return x;
  } else {
    each_element(job.activated_x.slice(0, x.rows), Activated<typename Leading::Activation, float>{x, {}});
    cooperative_groups::this_grid().sync();
    return job.activated_x.slice(0, x.rows);
  }
}

// Enters a step in the optimizer's counters. One warp calls it.
template <class Target>
__device__ void record_step(const TalliedLoss<Target>& loss, StepState* counters) {
  StepState state = *counters;
  loss.enter(state);
  loss.report(state);
  state.finish_step(!state.not_finite);
  __syncwarp();
  if (lane() == 0) *counters = state;
}

// Whole training steps on consecutive batches, in one cooperative launch. From sm_80.
// Global: batches with any stride and alignment; each layer's outputs and gradients, which stay in L2.
// Shared: a ResidentMemory, and then a gradient's tiles.
// Sync:   a grid barrier after a leading activation, each leg of the pass and the gradients, and between
// steps.
template <class Model, class T, class Loss, class Target, class Rule>
__global__ __launch_bounds__(band_threads, 1) void resident_kernel(
    const __grid_constant__ ResidentJob<Model, Loss, Target, Rule> job) {
  if constexpr (compiled_for_sm80) {
    constexpr int together = Model::parameter_count > 100000 ? 8 : 3;
    const auto grid = cooperative_groups::this_grid();
    const Update<Rule, float>& update = job.update;
    await_earlier_kernels();
    const double rate = update.memory.state->learning_rate;
    Index steps = update.memory.state->steps;

    for (Index first = 0; first < job.x.rows; first += job.batch_rows) {
      if (first > 0) grid.sync();
      const Index rows = min(job.batch_rows, job.x.rows - first);
      const ResidentPass<Model, T, Loss, Target> pass{computed_once(update.parameters),
                                                      job.layers,
                                                      resident_inputs<Model>(job, job.x.slice(first, rows)),
                                                      job.loss,
                                                      job.targets.slice(first, rows),
                                                      job.wide_dy};
      Tally<double> tally;
      pass.run(tally);
      tally.not_finite = !ResidentGradients<Model, T>::make(
          job.layers, pass.x, computed_once(update.memory.gradients), static_cast<int>(blockIdx.x));
      tally = block_total(tally);
      if (threadIdx.x == 0) job.tallies[blockIdx.x] = tally;

      // The last block keeps the counters, while the others update.
      const bool records = blockIdx.x + 1 == gridDim.x;
      auto arrival = grid.barrier_arrive();
      typename Update<Rule, float>::template Share<together> share(
          update, Model::parameter_count, records ? Model::parameter_count : grid_thread(),
          grid_threads() - band_threads);
      const auto step = update.rule.template at_step<float>(rate, steps + 1);
      grid.barrier_wait(std::move(arrival));

      share.load_gradients();
      bool fails = false;
      for (unsigned block = threadIdx.x; block < gridDim.x; block += band_threads)
        fails |= job.tallies[block].bad_label | job.tallies[block].not_finite;
      if (records && threadIdx.x < warp_size)
        record_step(TalliedLoss<Target>{job.tallies, gridDim.x, pass.factor(), pass.targets},
                    update.memory.state);
      if (__syncthreads_or(fails) != 0) continue;
      share.apply({true, step});
      ++steps;
    }
  } else {
    __trap();
  }
}

}  // namespace nnlayers::detail
