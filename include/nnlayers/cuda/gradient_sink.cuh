#pragma once

#include <nnlayers/core/matrix.hpp>
#include <nnlayers/cuda/update_kernel.cuh>

namespace nnlayers::detail {

// Where a backward pass puts the parameters' gradients.
template <class R>
struct GradientSink {
  R* gradients = nullptr;  // null if they are not wanted
  Write write = Write::add;
  bool* not_finite = nullptr;  // set if any comes out so; may be null

  // Finishes a column sum whose columns are the parameters.
  __device__ void operator()(Index /*band*/, Index parameter, R sum) const {
    if (write == Write::add) sum += gradients[parameter];
    gradients[parameter] = sum;
    if (!isfinite(sum) && not_finite != nullptr) *not_finite = true;
  }
};

// The same where parameter_at(column) gives each column's parameter, or -1 for padding.
template <class Map>
struct MappedSink {
  GradientSink<float> sink;
  Map parameter_at;

  __device__ void operator()(Index band, Index column, float sum) const {
    if (const Index parameter = parameter_at(column); parameter >= 0) sink(band, parameter, sum);
  }
};

// The map for columns that are the parameters in order, and then padding.
struct FirstColumns {
  Index count;

  __device__ Index operator()(Index column) const { return column < count ? column : -1; }
};

// An update can add up partial gradients as it goes only if their sum is sure to be finite.
__device__ inline bool is_summable(float magnitude) { return magnitude < 0x1p127F / Rendezvous::most_blocks; }

// Stands for a sink and the update after it, where the gradients of a whole step come at once.
template <class Rule>
struct UpdatingSink : GradientSink<float> {
  Update<Rule, float> update;
};

// Gives a sink the column sums of partial gradients.
template <class Map>
void add_up(const Cuda& device, Matrix<const float> partial, Map parameter_at,
            const GradientSink<float>& sink) {
  launch_column_sums(device, partial, one_band(device.context().card().multiprocessors, partial),
                     MappedSink<Map>{sink, parameter_at});
}

template <class Map, class Rule>
void add_up(const Cuda& device, Matrix<const float> partial, Map parameter_at,
            const UpdatingSink<Rule>& sink) {
  sum_and_update(device, sink.update, partial, parameter_at, EnteredLoss{});
}

}  // namespace nnlayers::detail
