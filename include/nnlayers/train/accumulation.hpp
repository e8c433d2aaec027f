#pragma once

#include <nnlayers/core/step_state.hpp>
#include <nnlayers/core/transfer.hpp>

namespace nnlayers::detail {

struct JoinLoss {
  const BatchLoss* batch;
  StepState* state;

  NNL_HOST_DEVICE void operator()(Index /*item*/) const {
    BatchLoss& all = state->pending;
    const Index rows = all.rows + batch->rows;
    const double total =
        all.mean * static_cast<double>(all.rows) + batch->mean * static_cast<double>(batch->rows);
    all = {total / static_cast<double>(rows), rows, all.refused || batch->refused};
    if (!batch->refused) state->last_loss = batch->mean;
  }
};

// The mean gradient and loss of the batches since the last update, in which every row has the same weight.
template <class R, class Device>
class Accumulation {
 public:
  explicit Accumulation(const Device& device) : mean_(device, 0) {}

  void resize(Index batches_per_update, Index parameter_count) {
    if (batches_per_update > 1 && mean_.rows() == 0) mean_ = {mean_.device(), parameter_count};
    batches_per_update_ = batches_per_update;
  }

  bool is_active() const { return batches_per_update_ > 1; }
  Index batches() const { return batches_; }
  bool next_fills_it() const { return batches_ + 1 == batches_per_update_; }

  // Takes in one batch's gradients, and leaves the mean so far in their place.
  void add(Batch<R, 1, Device>& gradients, Index rows, const BatchLoss* loss, StepState* state) {
    const Device& device = mean_.device();
    if (batches_++ > 0) {
      const double earlier = static_cast<double>(rows_) / static_cast<double>(rows_ + rows);
      Kernels<Device>::lerp(device, gradients.data(), mean_.data(), mean_.rows(), static_cast<R>(earlier));
    }
    rows_ += rows;
    copy(mean_, gradients);
    Kernels<Device>::for_each(device, 1, JoinLoss{loss, state});
  }

  const Batch<R, 1, Device>& mean() const { return mean_; }
  void clear() { batches_ = rows_ = 0; }

 private:
  Batch<R, 1, Device> mean_;
  Index batches_per_update_ = 1;
  Index batches_ = 0;
  Index rows_ = 0;
};

}  // namespace nnlayers::detail
