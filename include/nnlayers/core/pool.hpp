#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace nnlayers {

struct MemoryStatistics {
  std::size_t bytes_in_use = 0;  // by batches, networks and calls under way
  std::size_t bytes_held = 0;    // in use, or kept for reuse
  std::size_t peak_bytes_held = 0;
  std::size_t allocations = 0;  // times that the pool had to ask the system
  std::size_t reuses = 0;       // times that it did not
};

class Pool;

namespace detail {

// Where a pool's memory comes from.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  // Aligned to at least 64 bytes; null when there is no more.
  virtual void* allocate(std::size_t bytes) = 0;
  // Gives memory back once the work queued on it has finished.
  virtual void release(void* memory, std::size_t bytes) noexcept = 0;
  // Waits until what was released is free for others.
  virtual void settle() {}
  // Whether work is being recorded for replay, as in a CUDA graph, so that its addresses must stay valid.
  virtual bool recording() const { return false; }
};

struct Block {
  enum class Use {
    storage,          // holds a batch or parameters
    scratch,          // holds nothing once the call that took it returns
    recorded_scratch  // a graph may replay such a call at any time, so only graphs use it from then on
  };
  void* memory = nullptr;
  std::size_t bytes = 0;
  Use use = Use::storage;
};

// Owns a block, keeps its pool alive, and hands the block back when destroyed.
class Allocation {
 public:
  Allocation() = default;
  Allocation(std::shared_ptr<Pool> pool, Block block) : pool_(std::move(pool)), block_(block) {}
  Allocation(Allocation&& other) noexcept
      : pool_(std::move(other.pool_)), block_(std::exchange(other.block_, {})) {}
  Allocation& operator=(Allocation other) noexcept {
    pool_.swap(other.pool_);
    std::swap(block_, other.block_);
    return *this;
  }
  ~Allocation();

  template <class T>
  T* as() const {
    return static_cast<T*>(block_.memory);
  }

 private:
  std::shared_ptr<Pool> pool_;
  Block block_;
};

// While one lives, all that its thread allocates is scratch. It is for a call that frees all it takes, though
// it is made of calls whose results usually last; a graph can then capture it.
class ScratchOnly {
 public:
  ScratchOnly();
  ScratchOnly(const ScratchOnly&) = delete;
  ScratchOnly& operator=(const ScratchOnly&) = delete;
  ~ScratchOnly();
};

}  // namespace detail

// A device's memory. Freed blocks are kept and handed out again. All of a device's work is in one order (on
// CUDA, its stream's), so a block's next user always comes after its last and nothing has to wait.
// Any thread may call any member.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  explicit Pool(std::shared_ptr<detail::MemorySource> source) : source_(std::move(source)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  MemoryStatistics statistics() const;

  // Caps `bytes_held`. A request that would pass the cap, even after trimming, throws.
  void set_limit(std::size_t bytes);

  // Gives the blocks kept for reuse back to the system. Waits for the device.
  void trim();

  // Whether the device's work is being captured in a graph.
  bool recording() const { return source_->recording(); }

  // Uninitialised memory to keep.
  detail::Allocation allocate(std::size_t bytes) { return take(bytes, false); }

  // Uninitialised memory for the length of one call. Any earlier scratch block that is large enough will do,
  // so after the largest call nothing more is allocated.
  detail::Allocation scratch(std::size_t bytes) { return take(bytes, true); }

 private:
  friend class detail::Allocation;
  using Block = detail::Block;

  detail::Allocation take(std::size_t bytes, bool is_scratch);
  Block grow(std::size_t bytes, bool is_scratch);
  void put_back(Block block) noexcept;
  template <class Predicate>
  void release_if(Predicate unwanted);

  std::shared_ptr<detail::MemorySource> source_;
  mutable std::mutex mutex_;
  std::vector<Block> free_;  // by size; has room for every block, so that freeing never allocates
  std::size_t block_count_ = 0;
  std::size_t limit_ = unlimited;
  MemoryStatistics statistics_;
};

inline detail::Allocation::~Allocation() {
  if (pool_) pool_->put_back(block_);
}

}  // namespace nnlayers
