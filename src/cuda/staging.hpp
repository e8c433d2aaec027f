#pragma once

#include <array>
#include <cstddef>
#include <mutex>

#include "resources.hpp"

namespace nnlayers::detail {

// Moves data between ordinary host memory and the card through two pinned buffers, so that the host fills or
// empties one while the other is in flight. The card must be current.
class Staging {
 public:
  explicit Staging(cudaStream_t stream) : stream_(stream) {}

  // Waits only when both buffers are full.
  void upload(void* to, const void* host, std::size_t bytes);
  void download(const void* from, std::size_t bytes, const Receiver& receiver);

 private:
  static constexpr std::size_t buffer_bytes = std::size_t{2} << 20;

  struct Buffer {
    PinnedMemory memory;
    OwnedEvent copied;  // after the last copy that touches it
  };

  // Space for the next piece of a transfer.
  struct Piece {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    cudaEvent_t copied = nullptr;
  };

  Piece claim(std::size_t bytes_left);

  cudaStream_t stream_;
  std::mutex mutex_;
  std::array<Buffer, 2> buffers_;
  std::size_t current_ = 0;
  std::size_t used_ = buffer_bytes;
};

}  // namespace nnlayers::detail
