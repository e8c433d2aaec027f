#pragma once

#include <algorithm>
#include <bit>

#include <nnlayers/cuda/loss_total.cuh>
#include <nnlayers/cuda/user_code.cuh>

namespace nnlayers::detail {

// A row in global memory, shared by `lanes` neighbouring threads. See math/losses.hpp.
template <class R, class Target>
struct SpreadRow {
  using value_type = R;

  const R* outputs;
  const Target* targets;
  Label label;
  R* slopes;  // may be null
  R slope_factor;
  int width;  // 0 past the last row
  int lanes;
  unsigned in_step;

  template <class F>
  __device__ R sum(F f) const {
    return reduce(R(0), f, [](R a, R b) { return a + b; });
  }

  template <class F>
  __device__ R max(F f) const {
    return reduce(R(-INFINITY), f, [](R a, R b) { return a < b ? b : a; });
  }

  template <class F>
  __device__ void set_slopes(F f) const {
    if (slopes == nullptr) return;
    for (int column = first(); column < width; column += lanes)
      slopes[column] = slope_factor * f(outputs[column], target(column));
  }

 private:
  __device__ int first() const { return lane() & (lanes - 1); }

  __device__ R target(int column) const {
    if constexpr (std::is_same_v<Target, Label>) {
      return column == label ? R(1) : R(0);
    } else {
      return targets[column];
    }
  }

  template <class F, class Combine>
  __device__ R reduce(R result, F f, Combine combine) const {
    for (int column = first(); column < width; column += lanes)
      result = combine(result, f(outputs[column], target(column)));
    for (int apart = 1; apart < lanes; apart *= 2)
      result = combine(result, __shfl_xor_sync(in_step, result, apart));
    return result;
  }
};

template <class Loss, class R, class Target>
struct LossJob {
  Loss loss;
  Matrix<const R> outputs;
  Targets<Target> targets;
  Matrix<R> slopes;  // may be left out
  double mean_factor;

  // Whole warps call this, `lanes` neighbouring threads to a row, which may lie past the end.
  __device__ __forceinline__ void score_row(Index index, int lanes, Tally<double>& tally) const {
    const bool present = index < outputs.rows;
    SpreadRow<R, Target> row{.outputs = outputs.row(index),
                             .targets = targets.values.row(index),
                             .label = 0,
                             .slopes = slopes.slice(index, 1).data,
                             .slope_factor = static_cast<R>(mean_factor),
                             .width = present ? static_cast<int>(outputs.columns) : 0,
                             .lanes = lanes,
                             .in_step = lanes_in_step<Loss, R>(lanes)};
    if constexpr (std::is_same_v<Target, Label>) {
      if (present) row.label = *row.targets;
      tally.bad_label |= !label_in_range(row.label, outputs.columns);
    }
    const R of_row = device_row_loss(loss, row);
    if (present && (lane() & (lanes - 1)) == 0) tally.loss += of_row;
  }
};

// The mean loss of a batch and its slopes.
// Global: any sizes and strides; the slopes overlap nothing.
// Sync:   blocks meet through the device's Rendezvous; the last one finishes.
template <class Loss, class R, class Target, class Sink>
__global__ __launch_bounds__(1024) void loss_kernel(LossJob<Loss, R, Target> job, int lane_bits,
                                                    Rendezvous* rendezvous, Sink sink) {
  await_earlier_kernels();
  Tally<double> tally;
  for (Index thread = grid_thread(); (thread - lane()) >> lane_bits < job.outputs.rows;
       thread += grid_threads()) {
    job.score_row(thread >> lane_bits, 1 << lane_bits, tally);
  }
  total_loss(tally, job.mean_factor, job.targets, rendezvous, sink);
}

template <class Loss, class R, class Target, class Sink>
void run_loss(const Cuda& device, const LossJob<Loss, R, Target>& job, Sink sink) {
  // About two columns to a thread.
  const auto pairs = static_cast<unsigned>(ceil_div(job.outputs.columns, 2));
  const int lane_bits = std::min(static_cast<int>(std::bit_width(pairs - 1)), 5);
  const Index wanted = job.outputs.rows << lane_bits;
  // A lone block need not meet any other.
  const int threads = static_cast<int>(wanted <= 1024 ? round_up(wanted, warp_size) : 512);
  launch(device, loss_kernel<Loss, R, Target, Sink>, {blocks_for(device, wanted, threads), threads}, job,
         lane_bits, device.context().rendezvous(), sink);
}

}  // namespace nnlayers::detail
