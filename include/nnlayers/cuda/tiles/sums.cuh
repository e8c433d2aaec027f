#pragma once

#include <cstdint>

#include <nnlayers/core/matrix.hpp>
#include <nnlayers/cuda/launch.cuh>

// Lane arithmetic. A warpgroup (four warps) makes 64 rows of a product, 16 to each warp. Within a warp, quad
// q (lanes 4q to 4q + 3) holds rows q and q + 8. This is so for mma.sync and wgmma alike.

namespace nnlayers::detail {

// For device code: the compute capability, such as 90, that it is being compiled for.
#ifdef __CUDA_ARCH__
inline constexpr int compiled_capability = __CUDA_ARCH__ / 10;
#else
inline constexpr int compiled_capability = 0;
#endif
inline constexpr bool compiled_for_sm80 = compiled_capability >= 80;  // or later

inline constexpr int group_threads = 128;
inline constexpr int group_rows = 64;

__device__ inline int lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int thread_in_group() { return static_cast<int>(threadIdx.x % group_threads); }
__device__ inline int warp_in_group() { return static_cast<int>(threadIdx.x % group_threads / warp_size); }
__device__ inline int quad() { return lane() / 4; }
__device__ inline int quad_lane() { return lane() % 4; }

// The row of a group's 64 that this thread's upper or lower half stands for.
__device__ inline int row_in_group(int half) { return 16 * warp_in_group() + 8 * half + quad(); }

// The same in all lanes, and known by the compiler to be so.
__device__ inline int uniform(int value) { return __shfl_sync(whole_warp, value, 0); }

template <class R>
__device__ R quad_sum(R value, unsigned in_step = whole_warp) {
  value += __shfl_xor_sync(in_step, value, 1);
  return value + __shfl_xor_sync(in_step, value, 2);
}

// A warp's 16 rows of a product's result. at[j][e] is row quad() + 8 (e / 2), column 8j + 2 quad_lane() + e
// % 2.
template <class R, int Columns>
struct Sums {
  static_assert(Columns % 8 == 0);
  static constexpr int blocks = Columns / 8;

  R at[blocks][4];

  __device__ static int column(int block, int element) { return 8 * block + 2 * quad_lane() + element % 2; }

  // Calls visit(value, block, element).
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
    NNL_UNROLL
    for (int block = 0; block < blocks; ++block) {
      NNL_UNROLL
      for (int element = 0; element < 4; ++element) visit(at[block][element], block, element);
    }
  }

  __device__ __forceinline__ void operator+=(const Sums& more) {
    each([&](R& sum, int block, int element) { sum += more.at[block][element]; });
  }
};

// Elements that one instruction loads or stores.
template <class R, int Count>
struct alignas(sizeof(R) * Count < 16 ? sizeof(R) * Count : 16) Run {
  R at[Count];
};

// Fixes where a value is worked out. The compiler would otherwise repeat the work in every turn of a loop.
__device__ inline int computed_once(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <class T>
__device__ T* computed_once(T* global_pointer) {
  std::size_t address = __cvta_generic_to_global(global_pointer);
  asm volatile("" : "+l"(address));
  return static_cast<T*>(__cvta_global_to_generic(address));
}

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

}  // namespace nnlayers::detail
