#pragma once

#include <cub/warp/warp_reduce.cuh>

#include <nnlayers/core/matrix.hpp>
#include <nnlayers/core/step_state.hpp>
#include <nnlayers/cuda/tiles/sums.cuh>
#include <nnlayers/math/losses.hpp>

// Adding up what a kernel's threads found, always in the same order.

namespace nnlayers::detail {

// The targets of some rows of a batch, and what is needed to report on them.
template <class Target>
struct Targets {
  Matrix<const Target> values;
  Index classes;
  Index first_row;  // within the whole batch
  LabelFault* fault;

  static Targets of(const Cuda& device, Matrix<const Target> all, Index classes) {
    return {all, classes, 0, device.context().label_fault()};
  }

  __host__ __device__ Targets slice(Index first, Index count) const {
    return {values.slice(first, count), classes, first_row + first, fault};
  }

  // Leaves the first label that is out of range for the host, unless one waits there already. One warp calls
  // it.
  __device__ void report_bad_label() const {
    if constexpr (std::is_same_v<Target, Label>) {
      for (Index row = lane(); row - lane() < values.rows; row += warp_size) {
        const unsigned bad =
            __ballot_sync(whole_warp, row < values.rows && !label_in_range(values(row, 0), classes));
        if (bad == 0) continue;
        if (lane() + 1 == __ffs(static_cast<int>(bad)) && fault->row < 0) {
          fault->classes = classes;
          fault->label = values(row, 0);
          __threadfence_system();
          fault->row = first_row + row;
        }
        return;
      }
    }
  }
};

// The sum over a warp, in its first lane.
__device__ inline Tally<double> warp_total(const Tally<double>& tally) {
  using Reduce = cub::WarpReduce<double>;
  __shared__ typename Reduce::TempStorage storage[warp_size];
  return {Reduce(storage[threadIdx.x / warp_size]).Sum(tally.loss),
          __any_sync(whole_warp, tally.bad_label) != 0, __any_sync(whole_warp, tally.not_finite) != 0};
}

// The sum over the block, in its first thread. All threads call it.
__device__ inline Tally<double> block_total(Tally<double> tally) {
  __shared__ cub::Uninitialized<Tally<double>> of_warp[warp_size];
  tally = warp_total(tally);
  if (lane() == 0) of_warp[threadIdx.x / warp_size].Alias() = tally;
  __syncthreads();
  if (threadIdx.x >= warp_size) return {};
  return warp_total(threadIdx.x < blockDim.x / warp_size ? of_warp[lane()].Alias() : Tally<double>{});
}

// The sum of the blocks' tallies, in the first lane of the warp that calls it.
__device__ inline Tally<double> grid_total(const Tally<double>* of_block, unsigned blocks) {
  constexpr unsigned together = 5;  // enough for one block on each multiprocessor
  Tally<double> total;
  for (unsigned first = lane(); first < blocks; first += together * warp_size) {
    Tally<double> loaded[together];
    NNL_UNROLL
    for (unsigned i = 0; i < together; ++i) {
      if (first + i * warp_size < blocks) loaded[i] = of_block[first + i * warp_size];
    }
    for (const Tally<double>& tally : loaded) total = total + tally;
  }
  return warp_total(total);
}

// Records the loss of some rows; the batch's first rows start the record afresh.
struct RecordLoss {
  BatchLoss* record;

  __device__ void operator()(double mean, bool refused, Index first_row, Index rows) const {
    const BatchLoss before = first_row > 0 ? *record : BatchLoss{};
    *record = {before.mean + mean, before.rows + rows, before.refused || refused};
  }
};

// Gives the mean of every thread's loss to `sink`. All threads of the grid call it.
template <class Target, class Sink>
__device__ void total_loss(const Tally<double>& tally, double mean_factor, const Targets<Target>& targets,
                           Rendezvous* rendezvous, const Sink& sink) {
  Tally<double> total = block_total(tally);
  if (threadIdx.x >= warp_size) return;
  if (gridDim.x > 1) {
    if (lane() == 0) rendezvous->tallies[blockIdx.x] = total;
    if (uniform(lane() == 0 && arrives_last(rendezvous)) == 0) return;
    __syncwarp();
    total = grid_total(rendezvous->tallies, gridDim.x);
  }
  if (total.bad_label) targets.report_bad_label();
  if (lane() == 0) sink(total.loss * mean_factor, total.bad_label, targets.first_row, targets.values.rows);
}

// A step's loss while it is still a tally for each block: the update adds them up beside the gradients.
template <class Target>
struct TalliedLoss {
  const Tally<double>* tallies;
  unsigned blocks;
  double mean_factor;
  Targets<Target> targets;

  // A warp calls these; the state is right in its first lane, and `refused` in all.
  __device__ void enter(StepState& state) const {
    const Tally<double> total = grid_total(tallies, blocks);
    state.pending = {total.loss * mean_factor, targets.values.rows, total.bad_label};
    state.not_finite = total.not_finite;
  }
  __device__ void report(const StepState& state) const {
    if (state.pending.refused) targets.report_bad_label();
  }
};

// For gradients that no update follows at once.
template <class Target>
__global__ void record_loss_kernel(TalliedLoss<Target> loss, BatchLoss* record) {
  await_earlier_kernels();
  StepState state;
  loss.enter(state);
  loss.report(state);
  if (lane() == 0) *record = state.pending;
}

// Stands for a TalliedLoss in a step whose kernels have filled in the state themselves.
struct EnteredLoss {
  __device__ void enter(StepState& /*state*/) const {}
  __device__ void report(const StepState& /*state*/) const {}
};

}  // namespace nnlayers::detail
