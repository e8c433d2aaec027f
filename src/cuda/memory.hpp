#pragma once

#include <atomic>
#include <thread>

#include "resources.hpp"

namespace nnlayers::detail {

// A stream and the memory ordered on it. It lives as long as any block of its pool.
class CudaMemory final : public MemorySource {
 public:
  CudaMemory(int card, cudaStream_t users_stream);

  // Throws if this thread cannot reach it.
  cudaStream_t stream() const;
  Rendezvous* rendezvous() const { return static_cast<Rendezvous*>(rendezvous_.get()); }
  LabelFault* label_fault() const { return static_cast<LabelFault*>(label_fault_.get()); }

  // Waits for all work, and never touches the stream again: if it is the user's, it may be gone.
  void close() noexcept;

  void* allocate(std::size_t bytes) override;
  void release(void* memory, std::size_t bytes) noexcept override;
  void settle() override;
  bool recording() const override { return is_capturing(stream()); }

 private:
  enum class Stage { open, closed_with_work_left, finished };

  bool reaches_stream() const;

  int card_;
  std::thread::id maker_ = std::this_thread::get_id();
  OwnedStream own_stream_;
  cudaStream_t stream_;
  OwnedMemoryPool pool_;  // null where the driver has no stream-ordered allocator
  DeviceMemory rendezvous_;
  PinnedMemory label_fault_;
  std::atomic<Stage> stage_ = Stage::open;
};

// Pinned host memory. Its users wait for their copies before they give it back.
class PinnedHeap final : public MemorySource {
 public:
  void* allocate(std::size_t bytes) override { return allocate_pinned(bytes).release(); }
  void release(void* memory, std::size_t /*bytes*/) noexcept override { Destroyer<cudaFreeHost>{}(memory); }
};

}  // namespace nnlayers::detail
