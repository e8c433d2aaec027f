#include <nnlayers/core/pool.hpp>

#include <algorithm>
#include <bit>

#include <nnlayers/core/error.hpp>
#include <nnlayers/core/integer.hpp>

namespace nnlayers {
namespace {

using Use = detail::Block::Use;

// Eight sizes to each doubling: requests that differ a little share blocks, and at most an eighth is wasted.
std::size_t size_class(std::size_t bytes) {
  constexpr std::size_t smallest = 256;
  if (bytes > Pool::unlimited / 2) return bytes;  // rounding would wrap
  return detail::round_up(bytes, std::max(smallest, std::bit_floor(bytes) / 8));
}

auto first_of_size(std::vector<detail::Block>& blocks, std::size_t bytes) {
  return std::ranges::partition_point(blocks,
                                      [&](const detail::Block& block) { return block.bytes < bytes; });
}

bool is_releasable(const detail::Block& block) { return block.use != Use::recorded_scratch; }

// Not in the initial-exec model: with CUDA's runtime linked in, a plug-in would then fail to load.
thread_local int scratch_only_depth = 0;

}  // namespace

detail::ScratchOnly::ScratchOnly() { ++scratch_only_depth; }
detail::ScratchOnly::~ScratchOnly() { --scratch_only_depth; }

template <class Predicate>
void Pool::release_if(Predicate unwanted) {
  std::erase_if(free_, [&](const Block& block) {
    if (!unwanted(block)) return false;
    source_->release(block.memory, block.bytes);
    statistics_.bytes_held -= block.bytes;
    --block_count_;
    return true;
  });
}

Pool::~Pool() {
  release_if([](const Block&) { return true; });
}

MemoryStatistics Pool::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

void Pool::set_limit(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (statistics_.bytes_held > bytes) {
    detail::require(!source_->recording(), "set_limit", "cannot free memory while a graph is being captured");
    release_if(is_releasable);
  }
  limit_ = bytes;
}

void Pool::trim() {
  detail::require(!source_->recording(), "trim", "cannot free memory while a graph is being captured");
  {
    const std::scoped_lock lock(mutex_);
    release_if(is_releasable);
  }
  source_->settle();
}

detail::Allocation Pool::take(std::size_t bytes, bool is_scratch) {
  if (bytes == 0) return {};
  is_scratch = is_scratch || scratch_only_depth > 0;
  const std::size_t size = size_class(bytes);
  const bool recorded = source_->recording();
  // A replay would write to such a batch after its memory had gone to another.
  detail::require(
      is_scratch || !recorded, "allocate",
      "cannot make a batch while a graph is being captured; make it first and use predict or step");
  const std::scoped_lock lock(mutex_);

  // Storage may live long, so it takes no block of more than twice its size.
  const auto first = first_of_size(free_, bytes);  // near the limit, blocks are not rounded up
  const auto found = std::find_if(first, free_.end(), [&](const Block& block) {
    // Another thread may replay a graph between two kernels of an ordinary call.
    if (block.use == Use::recorded_scratch) return recorded;
    return is_scratch ? block.use == Use::scratch : block.use == Use::storage && block.bytes / 2 <= size;
  });
  Block block;
  if (found == free_.end()) {
    detail::require(
        !recorded, "allocate", bytes,
        " bytes are needed while a graph is being captured; first call reserve, or run the call once");
    block = grow(bytes, is_scratch);
  } else {
    block = *found;
    free_.erase(found);
    ++statistics_.reuses;
  }
  if (recorded) block.use = Use::recorded_scratch;
  statistics_.bytes_in_use += block.bytes;
  return {shared_from_this(), block};
}

detail::Block Pool::grow(std::size_t bytes, bool is_scratch) {
  const auto fits_beside = [&](std::size_t size, std::size_t taken) {
    return size <= limit_ - std::min(limit_, taken);
  };
  const auto require_room = [&](std::size_t taken) {
    detail::require(fits_beside(bytes, taken), "allocate", bytes, " bytes would pass the pool's limit of ",
                    limit_, ", with ", taken, " in use");
  };
  require_room(statistics_.bytes_in_use);  // before anything is given back in vain
  if (free_.capacity() <= block_count_) free_.reserve(2 * block_count_ + 1);
  // Free scratch blocks are all too small, and the new one will do the work of the largest. The others stay,
  // since a call that was warm may hold several at once.
  const auto largest = std::ranges::find(free_.rbegin(), free_.rend(), Use::scratch, &Block::use);
  if (is_scratch && largest != free_.rend())
    release_if([outgrown = largest->memory](const Block& block) { return block.memory == outgrown; });

  Block block{.bytes = size_class(bytes), .use = is_scratch ? Use::scratch : Use::storage};
  if (fits_beside(block.bytes, statistics_.bytes_held)) block.memory = source_->allocate(block.bytes);
  if (block.memory == nullptr) {
    release_if(is_releasable);
    block.bytes = bytes;
    require_room(statistics_.bytes_held);
    block.memory = source_->allocate(bytes);
    detail::require(block.memory != nullptr, "allocate", "out of memory for ", bytes, " bytes, with ",
                    statistics_.bytes_held, " in use");
  }
  ++block_count_;
  ++statistics_.allocations;
  statistics_.bytes_held += block.bytes;
  statistics_.peak_bytes_held = std::max(statistics_.peak_bytes_held, statistics_.bytes_held);
  return block;
}

void Pool::put_back(Block block) noexcept {
  const std::scoped_lock lock(mutex_);
  // Recorded blocks come first among their size, so that the next capture takes them again.
  const auto is_after = [&](const Block& other) { return other.bytes > block.bytes || is_releasable(other); };
  free_.insert(std::find_if(first_of_size(free_, block.bytes), free_.end(), is_after), block);
  statistics_.bytes_in_use -= block.bytes;
}

}  // namespace nnlayers
