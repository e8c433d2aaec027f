#pragma once

#include <cstddef>
#include <type_traits>

#include <nnlayers/train/minibatches.hpp>

namespace nnlayers::detail {

// Whether X is on the host while the work is done elsewhere.
template <class X, class Device>
inline constexpr bool is_streamed = std::is_same_v<DeviceOf<X>, Cpu> && !std::is_same_v<Device, Cpu>;

// The same runs as `Minibatches` gives, from a data set that stays on the host. The host's threads pack each
// run into one parcel, inputs then targets, which travels while the device works on those before it.
template <class InputView, class TargetView, class Device>
class StreamedMinibatches {
 public:
  StreamedMinibatches(const Device& device, InputView inputs, TargetView targets, const Batching& batching)
      : device_(device), inputs_(std::move(inputs)), targets_(std::move(targets)), batching_(batching) {}

  const Batching& batching() const { return batching_; }

  // Calls `visit(inputs, targets, rows_before)` on each run of one epoch, with views on the device.
  template <class Visit>
  void for_each_run(Random random, Visit visit) const {
    const Permutation order(inputs_.rows(), random);
    const Cuts& runs = batching_.runs();
    const Index piece_rows = ceil_div(piece_bytes, row_bytes_of<InputView, TargetView>);
    const Index pieces = ceil_div(runs.largest(), piece_rows);
    const auto bytes = [&](Index run) { return parcel_bytes(runs.size(run)); };
    const auto on_threads = [&](const auto& work) { Host::on_threads(inputs_.device(), pieces, work); };
    const auto pack = [&](Index run, Index piece, std::byte* parcel, const Index* list) {
      const Index first = piece * piece_rows;
      const Index rows = std::min(piece_rows, runs.size(run) - first);
      if (rows <= 0) return;
      Host::pack(parcel + first * row_bytes_of<InputView>, read(inputs_),
                 parcel + targets_at(runs.size(run)) + first * row_bytes_of<TargetView>, read(targets_),
                 list != nullptr ? list + first : nullptr, runs.first(run) + first, rows);
    };
    const auto positions = [&](Index run) { return std::pair(runs.first(run), runs.size(run)); };
    const auto use = [&](Index run, const std::byte* parcel) {
      const Index rows = runs.size(run);
      visit(arrived<InputView>(parcel, rows), arrived<TargetView>(parcel + targets_at(rows), rows),
            runs.first(run));
    };
    Kernels<Device>::convey(device_, {runs.count(),
                                      parcel_bytes(runs.largest()),
                                      pieces,
                                      bytes,
                                      on_threads,
                                      pack,
                                      use,
                                      {batching_.shuffles() ? &order : nullptr, runs.largest(), positions}});
  }

 private:
  using Host = Kernels<DeviceOf<InputView>>;

  static constexpr Index piece_bytes = Index{1} << 18;

  // Aligned as a batch of their own would be.
  static Index targets_at(Index rows) { return round_up(rows * row_bytes_of<InputView>, 256); }

  static std::size_t parcel_bytes(Index rows) {
    return static_cast<std::size_t>(targets_at(rows) + rows * row_bytes_of<TargetView>);
  }

  template <class X>
  View<const ValueOf<X>, width_of<X>, Device> arrived(const std::byte* data, Index rows) const {
    return {device_, reinterpret_cast<const ValueOf<X>*>(data), rows};
  }

  Device device_;
  InputView inputs_;
  TargetView targets_;
  Batching batching_;
};

// The runs that `device` works on, wherever the data set is.
template <class Device, Rows X, Rows Targets>
auto minibatches(const Device& device, const X& x, const Targets& targets, Index batch_size, bool shuffle,
                 bool joins_lone_row) {
  using InputView = View<const ValueOf<X>, width_of<X>, DeviceOf<X>>;
  using TargetView = View<const ValueOf<Targets>, width_of<Targets>, DeviceOf<Targets>>;
  const Batching batching(x.rows(), Kernels<Device>::gather_bytes / row_bytes_of<X, Targets>, batch_size,
                          shuffle, joins_lone_row);
  if constexpr (is_streamed<X, Device>) {
    return StreamedMinibatches<InputView, TargetView, Device>(device, x, targets, batching);
  } else {
    return Minibatches<InputView, TargetView>(device, x, targets, batching);
  }
}

}  // namespace nnlayers::detail
