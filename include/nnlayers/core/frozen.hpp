#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <nnlayers/core/backend.hpp>
#include <nnlayers/core/matrix.hpp>

namespace nnlayers::detail {

// The stretches of a network's flat parameters that updates leave alone. Where a plan updates them
// all, these and their moments are put aside and put back.
class FrozenParameters {
 public:
  void set(Index first, Index count, bool frozen) {
    const Index end = first + count;
    std::vector<Stretch> kept;
    const auto keep = [&](Index from, Index to) {
      if (from < to) kept.push_back({from, to - from});
    };
    for (const Stretch& old : stretches_) {
      keep(old.first, std::min(old.first + old.count, first));
      keep(std::max(old.first, end), old.first + old.count);
    }
    if (frozen) keep(first, end);
    std::ranges::sort(kept, {}, &Stretch::first);
    stretches_ = std::move(kept);
  }

  // Calls `body(first, count)` on each part of a stretch that is not frozen.
  template <class Body>
  void for_unfrozen(Index first, Index count, Body body) const {
    const Index end = first + count;
    for (const Stretch& stretch : stretches_) {
      const Index stop = std::min(end, stretch.first);
      if (first < stop) body(first, stop - first);
      first = std::max(first, stretch.first + stretch.count);
    }
    if (first < end) body(first, end - first);
  }

  bool covers(Index first, Index count) const {
    bool all = true;
    for_unfrozen(first, count, [&](Index, Index) { all = false; });
    return all;
  }

  Index count() const {
    Index total = 0;
    for (const Stretch& stretch : stretches_) total += stretch.count;
    return total;
  }

  template <class Device, class R>
  void zero(const Device& device, R* gradients) const {
    for (const Stretch& stretch : stretches_)
      Kernels<Device>::zero(device, gradients + stretch.first,
                            sizeof(R) * static_cast<std::size_t>(stretch.count));
  }

  // Calls `body(part of all, its place aside)`. `all` has a column for each parameter, `aside` for each
  // frozen one.
  template <class R, class Body>
  void pair_up(Matrix<R> all, Matrix<R> aside, Body body) const {
    for (const Stretch& stretch : stretches_) {
      body(Matrix<R>{all.data + stretch.first, all.rows, stretch.count, all.stride},
           Matrix<R>{aside.data, all.rows, stretch.count, aside.stride});
      aside.data += stretch.count;
    }
  }

 private:
  struct Stretch {
    Index first;
    Index count;
  };

  std::vector<Stretch> stretches_;  // in order
};

}  // namespace nnlayers::detail
