#include "memory.hpp"

#include <new>

namespace nnlayers::detail {
namespace {

OwnedMemoryPool make_pool(int card) {
  int supported = 0;
  check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, card), "Cuda");
  if (supported == 0) return nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {.type = cudaMemLocationTypeDevice, .id = card};
  cudaMemPool_t pool = nullptr;
  // Its release threshold stays 0: `Pool` keeps the blocks worth keeping.
  check(cudaMemPoolCreate(&pool, &properties), "Cuda");
  return OwnedMemoryPool(pool);
}

// Fails while any stream of the card is being captured.
bool wait_for_card() {
  if (cudaDeviceSynchronize() == cudaSuccess) return true;
  cudaGetLastError();
  return false;
}

}  // namespace

CudaMemory::CudaMemory(int card, cudaStream_t users_stream) : card_(card), stream_(users_stream) {
  const CurrentCard current(card);
  if (stream_ == nullptr) {
    check(cudaStreamCreate(&stream_), "Cuda");
    own_stream_.reset(stream_);
  }
  pool_ = make_pool(card);

  void* memory = nullptr;
  check(cudaMalloc(&memory, sizeof(Rendezvous)), "Cuda");
  rendezvous_.reset(memory);
  check(cudaMemsetAsync(memory, 0, sizeof(Rendezvous), stream_), "Cuda");
  label_fault_ = allocate_pinned(sizeof(LabelFault));
  new (label_fault_.get()) LabelFault;
}

bool CudaMemory::reaches_stream() const {
  return stream_ != cudaStreamPerThread || std::this_thread::get_id() == maker_;
}

cudaStream_t CudaMemory::stream() const {
  require(reaches_stream(), "Cuda",
          "cudaStreamPerThread is another stream on each thread, so give each thread a device of its own");
  return stream_;
}

void CudaMemory::close() noexcept {
  const CurrentCard current(card_);
  stage_ = wait_for_card() ? Stage::finished : Stage::closed_with_work_left;
}

void* CudaMemory::allocate(std::size_t bytes) {
  const CurrentCard current(card_);
  void* memory = nullptr;
  const cudaError_t status =
      pool_ ? cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream()) : cudaMalloc(&memory, bytes);
  // An absurd size is reported as an invalid value.
  if (status == cudaErrorMemoryAllocation || status == cudaErrorInvalidValue) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate");
  return memory;
}

void CudaMemory::release(void* memory, std::size_t /*bytes*/) noexcept {
  const CurrentCard current(card_);
  if (pool_ && stage_ == Stage::open && reaches_stream()) {
    if (cudaFreeAsync(memory, stream_) != cudaSuccess) cudaGetLastError();
  } else if (stage_ == Stage::finished || wait_for_card()) {  // cudaFree does not wait for a pool's memory
    Destroyer<cudaFree>{}(memory);
  }
}

void CudaMemory::settle() {
  const CurrentCard current(card_);
  check(cudaStreamSynchronize(stream()), "trim");
  if (pool_) check(cudaMemPoolTrimTo(pool_.get(), 0), "trim");
}

}  // namespace nnlayers::detail
