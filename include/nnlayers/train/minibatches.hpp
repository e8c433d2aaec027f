#pragma once

#include <algorithm>

#include <nnlayers/core/random.hpp>
#include <nnlayers/core/transfer.hpp>

namespace nnlayers::detail {

template <class... Batches>
inline constexpr Index row_bytes_of = ((Index{sizeof(ValueOf<Batches>)} * width_of<Batches>)+...);

// Cuts rows into parts of one size. The last is short, or takes on up to `spare_rows` more.
struct Cuts {
  Index rows;
  Index usual;
  Index spare_rows;

  Index count() const { return std::max<Index>(1, ceil_div(rows - spare_rows, usual)); }
  Index first(Index part) const { return part * usual; }
  Index size(Index part) const { return part + 1 < count() ? usual : rows - first(part); }
  Index largest() const { return std::max(size(0), size(count() - 1)); }
};

// How an epoch is cut into runs, which are fetched at once, and each run into batches.
class Batching {
 public:
  Batching(Index rows, Index rows_per_fetch, Index batch_size, bool shuffle, bool joins_lone_row)
      : batch_size_(std::min(batch_size, rows)),
        // One batch is the same in any order.
        shuffles_(shuffle && batch_size_ < rows),
        runs_{rows, batch_size_ * std::clamp<Index>(rows_per_fetch / batch_size_, 1, most_batches),
              joins_lone_row ? 1 : 0} {}

  Index batch_size() const { return batch_size_; }
  bool shuffles() const { return shuffles_; }
  const Cuts& runs() const { return runs_; }

  // Calls `visit(first, count)` on each batch of a run.
  template <class Visit>
  void for_each_in_run(Index rows, Visit visit) const {
    const Cuts batches{rows, batch_size_, runs_.spare_rows};
    for (Index batch = 0; batch < batches.count(); ++batch) visit(batches.first(batch), batches.size(batch));
  }

 private:
  // One launch may make a whole run's steps, and a display's watchdog stops a long one.
  static constexpr Index most_batches = 1024;

  Index batch_size_;
  bool shuffles_;
  Cuts runs_;
};

// The runs of a data set that is on the device. Shuffled rows are gathered a run at a time, so that the copy
// costs few launches and never doubles the data set.
template <class InputView, class TargetView>
class Minibatches {
  using Device = DeviceOf<InputView>;
  template <class X>
  using Copy = Batch<ValueOf<X>, width_of<X>, Device>;

 public:
  Minibatches(const Device& device, InputView inputs, TargetView targets, const Batching& batching)
      : inputs_(std::move(inputs)),
        targets_(std::move(targets)),
        batching_(batching),
        gathered_inputs_(device, batching.shuffles() ? batching.runs().largest() : 0),
        gathered_targets_(device, gathered_inputs_.rows()) {}

  const Batching& batching() const { return batching_; }

  // Calls `visit(inputs, targets, rows_before)` on each run of one epoch.
  template <class Visit>
  void for_each_run(Random random, Visit visit) {
    const Permutation order(inputs_.rows(), random);
    const Cuts& runs = batching_.runs();
    for (Index run = 0; run < runs.count(); ++run) {
      const Index first = runs.first(run);
      const Index count = runs.size(run);
      if (batching_.shuffles()) {
        gather(order, first, count);
        visit(InputView(gathered_inputs_.slice(0, count)), TargetView(gathered_targets_.slice(0, count)),
              first);
      } else {
        visit(inputs_.slice(first, count), targets_.slice(first, count), first);
      }
    }
  }

 private:
  void gather(const Permutation& order, Index first, Index count) {
    const Device& device = gathered_inputs_.device();
    [[maybe_unused]] const auto shared = share(device, "fit", inputs_, targets_);
    Kernels<Device>::gather(device, gathered_inputs_.matrix().slice(0, count), read(inputs_),
                            gathered_targets_.matrix().slice(0, count), read(targets_), order, first);
  }

  InputView inputs_;
  TargetView targets_;
  Batching batching_;
  Copy<InputView> gathered_inputs_;
  Copy<TargetView> gathered_targets_;
};

}  // namespace nnlayers::detail
