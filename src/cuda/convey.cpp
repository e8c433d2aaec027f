#include <nnlayers/cuda/convey.hpp>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>

#include <nnlayers/cuda/rows.hpp>

#include "resources.hpp"

namespace nnlayers::detail {
namespace {

constexpr const char* operation = "copy from the host";

// How far one stage has come, for the next to wait on. A stream that waits for an event takes its latest
// record, so the threads must make their calls in order.
class Count {
 public:
  void add_one() {
    const std::scoped_lock lock(mutex_);
    ++count_;
    changed_.notify_all();
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  // False if it was closed short of that.
  bool reaches(Index wanted) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return count_ >= wanted || closed_; });
    return count_ >= wanted;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Index count_ = 0;
  bool closed_ = false;
};

// A thread that ends, even by throwing, must not leave the others waiting.
using ClosedAtExit = std::unique_ptr<Count, decltype([](Count* count) { count->close(); })>;

// A ring of slots. Some threads pack them, one copies them through a stream of its own, and one uses them.
class Conveyor {
 public:
  Conveyor(const Cuda& device, const Parcels& parcels)
      : device_(device), parcels_(parcels), slot_count_(std::min(parcels.count, most_slots)) {
    const std::size_t slot_bytes = round_up(parcels.most_bytes, 256);
    const auto slots = static_cast<std::size_t>(slot_count_);
    on_card_ = device.pool().allocate(slot_bytes * slots);
    pinned_ = device.context().pinned_pool().scratch(slot_bytes * slots);
    const auto list_length = static_cast<std::size_t>(shuffles() ? parcels.shuffle.most_rows : 0);
    lists_ = device.context().pinned_pool().scratch(sizeof(Index) * list_length * slots);
    for (std::size_t i = 0; i < slots; ++i) {
      slots_.emplace_back(pinned_.as<std::byte>() + i * slot_bytes, on_card_.as<std::byte>() + i * slot_bytes,
                          shuffles() ? lists_.as<Index>() + i * list_length : nullptr);
      // The pool's memory is free only in the order of the device's stream.
      check(cudaEventRecord(slots_.back().used.get(), device.stream()), operation);
    }
  }

  // Nothing may touch the memory once the pools have it back.
  ~Conveyor() {
    for (const OwnedStream* stream : {&copies_, &listing_}) {
      if (cudaStreamSynchronize(stream->get()) != cudaSuccess) cudaGetLastError();
    }
  }

  // Threads take pieces in turn and go on to the next parcel's, so a slow one holds up none of the others.
  void pack_some() {
    try {
      for (Index piece = next_piece_++; piece < parcels_.count * parcels_.pieces; piece = next_piece_++) {
        const Index parcel = piece / parcels_.pieces;
        if (!ready_.reaches(parcel + 1)) return;
        Slot& slot = slot_of(parcel);
        parcels_.pack(parcel, piece % parcels_.pieces, slot.pinned, slot.list);
        if (++slot.pieces_done % parcels_.pieces == 0) slot.packed.add_one();
      }
    } catch (...) {
      stop_packing();
      throw;
    }
  }

  void stop_packing() {
    for (Slot& slot : slots_) slot.packed.close();
  }

  void send_all() {
    const ClosedAtExit closing[] = {ClosedAtExit(&sent_), ClosedAtExit(&ready_)};
    check(cudaSetDevice(device_.index()), operation);
    for (Index parcel = 0; parcel < slot_count_; ++parcel) start_list(parcel);
    for (Index parcel = 0; parcel < slot_count_; ++parcel) offer_to_packers(parcel);
    for (Index parcel = 0; parcel < parcels_.count; ++parcel) {
      Slot& slot = slot_of(parcel);
      if (!slot.packed.reaches(parcel / slot_count_ + 1) || !used_.reaches(parcel - slot_count_ + 1)) return;
      check(cudaStreamWaitEvent(copies_.get(), slot.used.get()), operation);
      check(cudaMemcpyAsync(slot.on_card, slot.pinned, parcels_.bytes(parcel), cudaMemcpyHostToDevice,
                            copies_.get()),
            operation);
      check(cudaEventRecord(slot.arrived.get(), copies_.get()), operation);
      sent_.add_one();
      start_list(parcel + slot_count_);
      if (parcel == 0) continue;
      // This parcel keeps the link busy meanwhile.
      check(cudaEventSynchronize(slot_of(parcel - 1).arrived.get()), operation);
      offer_to_packers(parcel - 1 + slot_count_);
    }
  }

  void use_all() {
    const ClosedAtExit closing(&used_);
    for (Index parcel = 0; parcel < parcels_.count && sent_.reaches(parcel + 1); ++parcel) {
      const Slot& slot = slot_of(parcel);
      check(cudaStreamWaitEvent(device_.stream(), slot.arrived.get()), operation);
      parcels_.use(parcel, slot.on_card);
      check(cudaEventRecord(slot.used.get(), device_.stream()), operation);
      used_.add_one();
    }
  }

 private:
  static constexpr Index most_slots = 4;  // one for each stage, and one for the quicker packers to start on

  struct Slot {
    std::byte* pinned;
    std::byte* on_card;
    Index* list;
    OwnedEvent listed = make_event();   // `list` may be read
    OwnedEvent arrived = make_event();  // `pinned` may be written and `on_card` read
    OwnedEvent used = make_event();     // `on_card` may be written
    std::atomic<Index> pieces_done = 0;
    Count packed{};
  };

  Slot& slot_of(Index parcel) { return slots_[static_cast<std::size_t>(parcel % slot_count_)]; }

  bool shuffles() const { return parcels_.shuffle.order != nullptr; }

  void start_list(Index parcel) {
    if (!shuffles() || parcel >= parcels_.count) return;
    const auto [first, rows] = parcels_.shuffle.positions(parcel);
    list_rows(listing_.get(), slot_of(parcel).list, *parcels_.shuffle.order, first, rows);
    check(cudaEventRecord(slot_of(parcel).listed.get(), listing_.get()), operation);
  }

  void offer_to_packers(Index parcel) {
    if (shuffles()) check(cudaEventSynchronize(slot_of(parcel).listed.get()), operation);
    ready_.add_one();
  }

  const Cuda& device_;
  const Parcels& parcels_;
  Index slot_count_;
  Allocation on_card_;
  Allocation pinned_;
  Allocation lists_;
  std::deque<Slot> slots_;
  OwnedStream copies_ = make_stream();
  OwnedStream listing_ = make_stream();
  std::atomic<Index> next_piece_ = 0;
  Count ready_;  // to be packed
  Count sent_;
  Count used_;
};

}  // namespace

void convey_parcels(const Cuda& device, const Parcels& parcels) {
  require(!device.context().capturing(), operation, "host data cannot be captured in a graph");
  const CurrentCard current(device.index());
  Conveyor conveyor(device, parcels);
  // Launching small steps can take all of this thread's time, so others do the rest. Their futures join them.
  auto sender = std::async(std::launch::async, [&] { conveyor.send_all(); });
  // The sender must not be left waiting, even if the packers never start.
  using Stopper = std::unique_ptr<Conveyor, decltype([](Conveyor* own) { own->stop_packing(); })>;
  auto packers = std::async(std::launch::async, [&, stopper = Stopper(&conveyor)]() mutable {
    const Stopper at_exit = std::move(stopper);
    parcels.on_threads([&] { conveyor.pack_some(); });
  });
  conveyor.use_all();
  sender.get();
  packers.get();
}

}  // namespace nnlayers::detail
