#include <doctest/doctest.h>

#include <cstdlib>

#include <nnlayers/core/pool.hpp>

namespace recording_test {
namespace {

// Stands for a stream that is captured at times.
struct Source final : nnlayers::detail::MemorySource {
  void* allocate(std::size_t bytes) override { return std::aligned_alloc(64, bytes); }
  void release(void* memory, std::size_t /*bytes*/) noexcept override { std::free(memory); }
  bool recording() const override { return is_recording; }

  bool is_recording = false;
};

}  // namespace

TEST_CASE("a graph's scratch memory is kept from ordinary calls, and serves later graphs") {
  const auto source = std::make_shared<Source>();
  const auto pool = std::make_shared<nnlayers::Pool>(source);
  const auto scratch = [&](bool is_recording) {
    source->is_recording = is_recording;
    return pool->scratch(1024).as<void>();
  };
  const void* const first = scratch(false);
  CHECK(scratch(true) == first);
  for (int turn = 0; turn < 3; ++turn) {
    CHECK(scratch(false) != first);
    CHECK(scratch(true) == first);
  }
  CHECK(pool->statistics().allocations == 2);
}

}  // namespace recording_test
