#pragma once

#include <cuda_pipeline_primitives.h>

#include <nnlayers/cuda/tiles/wgmma.cuh>

namespace nnlayers::detail {

// `Count` pieces of global memory, `stride` bytes apart, to be put side by side. All are 16-byte aligned.
template <int Count, int Bytes>
struct Pieces {
  static constexpr int count = Count;
  static constexpr int size = Bytes;

  const unsigned char* first;
  int stride;
};

// One piece, whose size comes at run time.
struct Stretch {
  static constexpr int count = 1;

  const unsigned char* first;
  int size;
};

// The stages, then their barriers.
__host__ __device__ constexpr int ring_bytes(int stages, int stage_bytes) {
  return stages * stage_bytes + 128;
}

// Stages of shared memory that a block fills ahead of its products: by Hopper's copy engine, or else by its
// first `Threads` threads. Every thread calls every member. A block barrier must follow the constructor, and
// the threads that fill a stage must first wait for its last use.
template <int Stages, int StageBytes, int Threads>
class CopyRing {
 public:
  __device__ explicit CopyRing(unsigned char* memory)
      : memory_(memory), warp_(uniform(static_cast<int>(threadIdx.x / warp_size))) {
    if constexpr (NNL_HAS_WGMMA) {
      if (threadIdx.x < Stages)
        asm volatile("mbarrier.init.shared::cta.b64 [%0],1;" ::"r"(barrier(static_cast<int>(threadIdx.x)))
                     : "memory");
      wgmma::publish_shared();
    }
  }

  // Starts to fill the next stage, if that is `wanted`.
  template <class... Sources>
  __device__ __forceinline__ void fill(bool wanted, const Sources&... sources) {
    if (wanted && warp_ < Threads / warp_size && (!NNL_HAS_WGMMA || elected())) {
      if constexpr (NNL_HAS_WGMMA) {
        if (warp_ == 0)
          asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _,[%0],%1;" ::"r"(barrier(filled_)),
                       "r"((... + (sources.count * sources.size)))
                       : "memory");
      }
      int offset = filled_ * StageBytes;
      ((copy(offset, sources), offset += sources.count * sources.size), ...);
    }
    if constexpr (!NNL_HAS_WGMMA) __pipeline_commit();
    filled_ = after(filled_);
  }

  // Waits for the next stage and returns its address. `Later` stages have been asked for since.
  template <int Later>
  __device__ __forceinline__ std::uint32_t take() {
    if constexpr (NNL_HAS_WGMMA) {
      asm volatile(
          "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p,[%0],%1; @!p bra again;}" ::"r"(
              barrier(taken_)),
          "r"(lap_)
          : "memory");
    } else {
      __pipeline_wait_prior(Later);
      __syncthreads();
    }
    const std::uint32_t address = shared_address(memory_) + taken_ * StageBytes;
    taken_ = after(taken_);
    lap_ ^= taken_ == 0 ? 1 : 0;
    return address;
  }

  __device__ int next_to_fill() const { return filled_; }

 private:
  __device__ static int after(int stage) { return stage + 1 == Stages ? 0 : stage + 1; }
  __device__ std::uint32_t barrier(int stage) const {
    return shared_address(memory_) + Stages * StageBytes + stage * 8;
  }

  // True in one lane, and known by the compiler to be so.
  __device__ static bool elected() {
    int result = 1;
    if constexpr (NNL_HAS_WGMMA)
      asm volatile("{.reg .pred p; elect.sync _|p,0xffffffff; selp.s32 %0,1,0,p;}" : "=r"(result));
    return result != 0;
  }

  template <int Count, int Bytes>
  __device__ __forceinline__ void copy(int offset, const Pieces<Count, Bytes>& from) const {
    // A warp starts one copy at a time, so all the warps take a share.
    constexpr int warps = Threads / warp_size;
    for (int first = 0; first < Count; first += warps) {
      const int piece = first + warp_;
      if (first + warps > Count && piece >= Count) continue;
      copy_piece<warp_size>(offset + piece * Bytes, {from.first + piece * from.stride, Bytes}, lane());
    }
  }

  __device__ __forceinline__ void copy(int offset, const Stretch& from) const {
    if (!NNL_HAS_WGMMA || warp_ == 0) copy_piece<Threads>(offset, from, static_cast<int>(threadIdx.x));
  }

  // With a copy engine, one thread calls it. Otherwise `Sharing` threads do, each with its own `rank`.
  template <int Sharing>
  __device__ __forceinline__ void copy_piece(int offset, const Stretch& from,
                                             [[maybe_unused]] int rank) const {
    if constexpr (NNL_HAS_WGMMA) {
      asm volatile(
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0],[%1],%2,[%3];" ::"r"(
              shared_address(memory_) + offset),
          "l"(__cvta_generic_to_global(from.first)), "r"(from.size), "r"(barrier(filled_))
          : "memory");
    } else {
      for (int at = 16 * rank; at < from.size; at += 16 * Sharing)
        __pipeline_memcpy_async(memory_ + offset + at, from.first + at, 16);
    }
  }

  unsigned char* memory_;
  int warp_;
  int filled_ = 0;
  int taken_ = 0;
  int lap_ = 0;
};

}  // namespace nnlayers::detail
