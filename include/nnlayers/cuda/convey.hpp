#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include <nnlayers/core/random.hpp>
#include <nnlayers/cuda/device.hpp>

namespace nnlayers::detail {

// Which rows go into each parcel. The card lists them, since that would take the host longer than to copy
// short rows.
struct Shuffle {
  const Permutation* order = nullptr;  // null for no lists
  Index most_rows = 0;
  std::function<std::pair<Index, Index>(Index parcel)> positions = {};  // the first, and how many
};

// Host data that reaches the card a part at a time.
struct Parcels {
  Index count = 0;
  std::size_t most_bytes = 0;
  Index pieces = 1;  // of each parcel
  std::function<std::size_t(Index)> bytes;
  // Calls its argument on any number of the host's threads at once, and waits for them.
  std::function<void(const std::function<void()>&)> on_threads;
  // Writes one piece into a parcel's host memory, given the parcel's list or null. It runs on those threads,
  // ahead of `use`.
  std::function<void(Index parcel, Index piece, std::byte*, const Index* list)> pack;
  // Queues work on the device's stream that reads one from the card's memory. Later work may not read it.
  std::function<void(Index, const std::byte*)> use;
  Shuffle shuffle = {};
};

// Packs, copies and uses each parcel in turn, with the three stages overlapped. It holds four parcels at
// most, and waits for the copies but not for the work. What any function throws ends it.
void convey_parcels(const Cuda& device, const Parcels& parcels);

}  // namespace nnlayers::detail
