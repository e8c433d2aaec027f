#pragma once

#include <algorithm>
#include <type_traits>

#include <nnlayers/cuda/context.hpp>

#define NNL_UNROLL _Pragma("unroll")

namespace nnlayers::detail {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffffU;

template <class... Parameters>
void launch(const Cuda& device, void (*kernel)(Parameters...), const Grid& grid,
            std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {&arguments...};
  device.context().launch(reinterpret_cast<const void*>(kernel), grid, addresses);
}

template <class Tag>
__global__ void empty_kernel() {}

// The compute capability that a kernel runs as on the device's card.
template <class... Parameters>
int capability_of(const Cuda& device, void (*kernel)(Parameters...)) {
  return device.context().compiled_for(reinterpret_cast<const void*>(kernel));
}

// The same for all of this file's kernels. Files may be compiled with different flags, so `Tag` names what is
// being asked about.
template <class Tag>
int capability_of(const Cuda& device) {
  return capability_of(device, empty_kernel<Tag>);
}

// Enough blocks for `items` at `per_block` each, but no more than fill the card a few times: the kernel
// loops.
inline unsigned blocks_for(const Cuda& device, Index items, Index per_block) {
  const Index most = std::min(4 * device.context().card().multiprocessors, Rendezvous::most_blocks);
  return static_cast<unsigned>(std::clamp<Index>(ceil_div(items, per_block), 1, most));
}

// Waits until that many of the block's threads have reached one of its numbered barriers.
__device__ __forceinline__ void meet_at(int barrier, unsigned threads) {
  asm volatile("bar.sync %0,%1;" ::"r"(barrier), "r"(threads) : "memory");
}

// A kernel may start while the one before it still runs. Each calls this before its first access to global
// memory, and none marks a pointer __restrict__, since such loads may move above the wait.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
}

// `for_each_index` for device code.
template <int End, int First = 0, class Body>
__device__ __forceinline__ void unrolled(Body&& body) {
  if constexpr (First < End) {
    body(std::integral_constant<int, First>{});
    unrolled<End, First + 1>(body);
  }
}

__device__ inline Index grid_thread() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline Index grid_threads() { return Index{gridDim.x} * blockDim.x; }

// One thread of each block calls this, and it is true in the last to get here. That one may overwrite what
// the others have read and used already. It waits for no stores, as a fence would.
__device__ inline bool has_read_last(Rendezvous* rendezvous) {
  return gridDim.x == 1 || atomicInc(&rendezvous->arrivals, gridDim.x - 1) == gridDim.x - 1;
}

// The same, but the last also sees what the others wrote before.
__device__ inline bool arrives_last(Rendezvous* rendezvous) {
  if (gridDim.x == 1) return true;
  __threadfence();
  const bool last = has_read_last(rendezvous);
  __threadfence();
  return last;
}

}  // namespace nnlayers::detail
