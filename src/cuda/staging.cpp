#include "staging.hpp"

#include <algorithm>
#include <cstring>

namespace nnlayers::detail {

Staging::Piece Staging::claim(std::size_t bytes_left) {
  const std::size_t bytes = std::min(bytes_left, buffer_bytes);
  if (bytes > buffer_bytes - used_) {
    Buffer& next = buffers_[1 - current_];
    if (!next.memory) next = {allocate_pinned(buffer_bytes), make_event()};
    check(cudaEventSynchronize(next.copied.get()), "transfer");
    current_ = 1 - current_;
    used_ = 0;
  }
  Buffer& buffer = buffers_[current_];
  const Piece piece{static_cast<std::byte*>(buffer.memory.get()) + used_, bytes, buffer.copied.get()};
  used_ += round_up(bytes, 64);
  return piece;
}

void Staging::upload(void* to, const void* host, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t done = 0; done < bytes;) {
    const Piece piece = claim(bytes - done);
    std::memcpy(piece.data, static_cast<const std::byte*>(host) + done, piece.bytes);
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, piece.data, piece.bytes, cudaMemcpyDefault,
                          stream_),
          "upload");
    check(cudaEventRecord(piece.copied, stream_), "upload");
    done += piece.bytes;
  }
}

void Staging::download(const void* from, std::size_t bytes, const Receiver& receiver) {
  const std::size_t most_bytes = buffer_bytes - buffer_bytes % receiver.element_bytes;
  require(most_bytes > 0, "download", "an element may have ", buffer_bytes, " bytes at most");
  const std::scoped_lock lock(mutex_);
  const auto request = [&](std::size_t first) {
    if (first == bytes) return Piece{};
    const Piece piece = claim(std::min(bytes - first, most_bytes));
    check(cudaMemcpyAsync(piece.data, static_cast<const std::byte*>(from) + first, piece.bytes,
                          cudaMemcpyDefault, stream_),
          "download");
    check(cudaEventRecord(piece.copied, stream_), "download");
    return piece;
  };
  Piece piece = request(0);
  for (std::size_t done = 0; done < bytes;) {
    // A piece with one after it leaves no room for another as large, so the next never lands on it.
    const Piece next = request(done + piece.bytes);
    check(cudaEventSynchronize(piece.copied), "download");
    receiver.take(piece.data, piece.bytes / receiver.element_bytes);
    done += piece.bytes;
    piece = next;
  }
}

}  // namespace nnlayers::detail
