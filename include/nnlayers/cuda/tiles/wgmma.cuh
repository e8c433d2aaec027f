#pragma once

#include <cstdint>

#include <nnlayers/cuda/tiles/sums.cuh>

// Hopper's asynchronous warpgroup instructions. They exist only in code compiled for sm_90a.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define NNL_HAS_WGMMA 1
#else
#define NNL_HAS_WGMMA 0
#endif

namespace nnlayers::detail::wgmma {

// Describes an unswizzled operand in shared memory: blocks of 8 rows of 16 bytes, each block contiguous.
// The strides lead from one block to the next along the sum, and across it.
__device__ inline std::uint64_t descriptor(std::uint32_t address, int offset, int along_sum, int across_sum) {
  return std::uint64_t{(address >> 4) + (offset >> 4) + (along_sum << 12)} | std::uint64_t(across_sum >> 4)
                                                                                 << 32;
}

// Lets the tensor cores see this thread's stores to shared memory; a barrier must follow.
__device__ inline void publish_shared() {
  if constexpr (NNL_HAS_WGMMA) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Comes between writing registers and the instructions that use them.
__device__ inline void begin() {
  if constexpr (NNL_HAS_WGMMA) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void commit() {
  if constexpr (NNL_HAS_WGMMA) asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the last `Pending` commits.
template <int Pending>
__device__ void wait() {
  if constexpr (NNL_HAS_WGMMA) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Stops the compiler from moving uses of asynchronous results across a wait.
template <int Columns>
__device__ __forceinline__ void pin(Sums<float, Columns>& sums) {
  if constexpr (NNL_HAS_WGMMA)
    sums.each([](float& value, int, int) { asm volatile("" : "+f"(value)::"memory"); });
}

// One instruction for each width. `Form` spells the rest: `Form::types`, and `Form::flags` for its last
// operands.
template <int Columns>
struct Instruction;

// Inline assembly cannot loop, so these list the sums' registers, 8 columns at a time.
// clang-format off
#define NNL_BLOCKS_8(first, next) first(0, 0, 1, 2, 3)
#define NNL_BLOCKS_16(first, next) NNL_BLOCKS_8(first, next) next(1, 4, 5, 6, 7)
#define NNL_BLOCKS_24(first, next) NNL_BLOCKS_16(first, next) next(2, 8, 9, 10, 11)
#define NNL_BLOCKS_32(first, next) NNL_BLOCKS_24(first, next) next(3, 12, 13, 14, 15)
#define NNL_BLOCKS_40(first, next) NNL_BLOCKS_32(first, next) next(4, 16, 17, 18, 19)
#define NNL_BLOCKS_48(first, next) NNL_BLOCKS_40(first, next) next(5, 20, 21, 22, 23)
#define NNL_BLOCKS_56(first, next) NNL_BLOCKS_48(first, next) next(6, 24, 25, 26, 27)
#define NNL_BLOCKS_64(first, next) NNL_BLOCKS_56(first, next) next(7, 28, 29, 30, 31)
#define NNL_BLOCKS_72(first, next) NNL_BLOCKS_64(first, next) next(8, 32, 33, 34, 35)
#define NNL_BLOCKS_80(first, next) NNL_BLOCKS_72(first, next) next(9, 36, 37, 38, 39)
#define NNL_BLOCKS_88(first, next) NNL_BLOCKS_80(first, next) next(10, 40, 41, 42, 43)
#define NNL_BLOCKS_96(first, next) NNL_BLOCKS_88(first, next) next(11, 44, 45, 46, 47)
#define NNL_BLOCKS_104(first, next) NNL_BLOCKS_96(first, next) next(12, 48, 49, 50, 51)
#define NNL_BLOCKS_112(first, next) NNL_BLOCKS_104(first, next) next(13, 52, 53, 54, 55)
#define NNL_BLOCKS_120(first, next) NNL_BLOCKS_112(first, next) next(14, 56, 57, 58, 59)
#define NNL_BLOCKS_128(first, next) NNL_BLOCKS_120(first, next) next(15, 60, 61, 62, 63)
#define NNL_BLOCKS_256(first, next) NNL_BLOCKS_128(first, next) \
  next(16, 64, 65, 66, 67) next(17, 68, 69, 70, 71) next(18, 72, 73, 74, 75) \
  next(19, 76, 77, 78, 79) next(20, 80, 81, 82, 83) next(21, 84, 85, 86, 87) \
  next(22, 88, 89, 90, 91) next(23, 92, 93, 94, 95) next(24, 96, 97, 98, 99) \
  next(25, 100, 101, 102, 103) next(26, 104, 105, 106, 107) next(27, 108, 109, 110, 111) \
  next(28, 112, 113, 114, 115) next(29, 116, 117, 118, 119) next(30, 120, 121, 122, 123) \
  next(31, 124, 125, 126, 127)

#define NNL_TEXT(block, a, b, c, d) "%" #a ",%" #b ",%" #c ",%" #d
#define NNL_MORE_TEXT(...) "," NNL_TEXT(__VA_ARGS__)
#define NNL_BIND(block, ...) "+f"(d[block][0]), "+f"(d[block][1]), "+f"(d[block][2]), "+f"(d[block][3])
#define NNL_MORE_BIND(...) , NNL_BIND(__VA_ARGS__)
#define NNL_OPCODE(n, form) \
  "wgmma.mma_async.sync.aligned.m64n" #n "%" #form " {" NNL_BLOCKS_##n(NNL_TEXT, NNL_MORE_TEXT) "},"

// The numbers after the width are those of the operands that follow the sums.
#define NNL_WGMMA(n, form, tail, add, b, a0, a1, a2, a3)                                                     \
  template <>                                                                                                  \
  struct Instruction<n> {                                                                                      \
    template <class Form, bool Add>                                                                            \
    __device__ static void run(float (*d)[4], const std::uint32_t (&left)[4], std::uint64_t right) {           \
      asm volatile(NNL_OPCODE(n, form) "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "},%" #b ",%" #add "%" #tail ";"  \
                   : NNL_BLOCKS_##n(NNL_BIND, NNL_MORE_BIND)                                                   \
                   : "C"(Form::types), "C"(Form::flags), "n"(int{Add}), "l"(right),                            \
                     "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]));                                  \
    }                                                                                                          \
    template <class Form, bool Add>                                                                            \
    __device__ static void run(float (*d)[4], std::uint64_t left, std::uint64_t right) {                       \
      asm volatile(NNL_OPCODE(n, form) "%" #a0 ",%" #b ",%" #add "%" #tail ";"                               \
                   : NNL_BLOCKS_##n(NNL_BIND, NNL_MORE_BIND)                                                   \
                   : "C"(Form::types), "C"(Form::flags), "n"(int{Add}), "l"(right), "l"(left));                \
    }                                                                                                          \
  };

NNL_WGMMA(8, 4, 5, 6, 7, 8, 9, 10, 11)
NNL_WGMMA(16, 8, 9, 10, 11, 12, 13, 14, 15)
NNL_WGMMA(24, 12, 13, 14, 15, 16, 17, 18, 19)
NNL_WGMMA(32, 16, 17, 18, 19, 20, 21, 22, 23)
NNL_WGMMA(40, 20, 21, 22, 23, 24, 25, 26, 27)
NNL_WGMMA(48, 24, 25, 26, 27, 28, 29, 30, 31)
NNL_WGMMA(56, 28, 29, 30, 31, 32, 33, 34, 35)
NNL_WGMMA(64, 32, 33, 34, 35, 36, 37, 38, 39)
NNL_WGMMA(72, 36, 37, 38, 39, 40, 41, 42, 43)
NNL_WGMMA(80, 40, 41, 42, 43, 44, 45, 46, 47)
NNL_WGMMA(88, 44, 45, 46, 47, 48, 49, 50, 51)
NNL_WGMMA(96, 48, 49, 50, 51, 52, 53, 54, 55)
NNL_WGMMA(104, 52, 53, 54, 55, 56, 57, 58, 59)
NNL_WGMMA(112, 56, 57, 58, 59, 60, 61, 62, 63)
NNL_WGMMA(120, 60, 61, 62, 63, 64, 65, 66, 67)
NNL_WGMMA(128, 64, 65, 66, 67, 68, 69, 70, 71)
NNL_WGMMA(256, 128, 129, 130, 131, 132, 133, 134, 135)
// clang-format on

}  // namespace nnlayers::detail::wgmma
