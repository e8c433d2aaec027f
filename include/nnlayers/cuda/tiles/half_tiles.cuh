#pragma once

#include <nnlayers/cuda/tiles/half_operands.cuh>

// Tile products on 16-bit tensor cores with f32 sums, on wgmma where it was compiled and on mma.sync
// elsewhere. Callers write them as asynchronous: wgmma::begin, multiply, wgmma::commit, and wgmma::wait
// before the sums are read. Without wgmma those three do nothing.

namespace nnlayers::detail {

// Tensor cores round toward zero as they add, so a sum of more terms would drift.
inline constexpr Index longest_half_sum = 32768;

namespace half {

template <Half T, bool LeftShared, bool LeftTransposed, bool RightTransposed>
struct Form {
  static constexpr char f16_types[] = "k16.f32.f16.f16";
  static constexpr char bf16_types[] = "k16.f32.bf16.bf16";
  static constexpr const char* types = std::is_same_v<T, f16> ? f16_types : bf16_types;
  static constexpr char from_registers[] = {',', '1', ',', '1', ',', '0' + RightTransposed, 0};
  static constexpr char from_shared[] = {
      ',', '1', ',', '1', ',', '0' + LeftTransposed, ',', '0' + RightTransposed, 0};
  static constexpr const char* flags = LeftShared ? from_shared : from_registers;
};

template <class Form, bool Add, int First = 0, int Columns, class Left, class Right>
__device__ __forceinline__ void by_group(Sums<float, Columns>& sums, const Left& left, Right right) {
  constexpr int width = Columns - First < 128 || Columns == 256 ? Columns - First : 128;
  wgmma::Instruction<width>::template run<Form, Add>(sums.at + First / 8, left,
                                                     right.from(First, 0).descriptor());
  if constexpr (First + width < Columns) by_group<Form, Add, First + width>(sums, left, right);
}

template <Half T, bool Add, int Columns, class Right>
__device__ __forceinline__ void by_warp(Sums<float, Columns>& sums, const Pair (&left)[4], Right right) {
  if constexpr (!Add) sums = {};
  NNL_UNROLL
  for (int j = 0; j < sums.blocks; j += 2) {
    const bool has_second = j + 1 < sums.blocks;
    Pair blocks[4];
    load_blocks<Right::transposed>(blocks,
                                   right.row_address(j + (has_second ? lane() / 16 : 0), lane() / 8 % 2));
    mma<T>(sums.at[j], left, blocks[0], blocks[1]);
    if (has_second) mma<T>(sums.at[j + 1], left, blocks[2], blocks[3]);
  }
}

// 16 terms, with the left operand in registers or in shared memory.
template <Half T, bool Add, int Columns, class Right>
__device__ __forceinline__ void step(Sums<float, Columns>& sums, const Pair (&left)[4], Right right) {
  if constexpr (NNL_HAS_WGMMA) {
    by_group<Form<T, false, false, Right::transposed>, Add>(sums, left, right);
  } else {
    by_warp<T, Add>(sums, left, right);
  }
}

template <Half T, bool Add, int Columns, class Left, class Right>
__device__ __forceinline__ void shared_step(Sums<float, Columns>& sums, Left left, Right right) {
  if constexpr (NNL_HAS_WGMMA) {
    by_group<Form<T, true, Left::transposed, Right::transposed>, Add>(sums, left.descriptor(), right);
  } else {
    Pair blocks[4];
    load_blocks<Left::transposed>(blocks,
                                  left.row_address(2 * warp_in_group() + lane() / 8 % 2, lane() / 16));
    by_warp<T, Add>(sums, blocks, right);
  }
}

// Calls run(whether to add, left part, right part, step) for each instruction of a product.
template <class T, Write How, int Steps, class Run>
__device__ __forceinline__ void each_step(Run run) {
  each_part_pair<T>([&](auto left, auto right) {
    constexpr bool opens = How == Write::overwrite && decltype(right)::value + 1 == part_count<T>;
    run(std::bool_constant<!opens>{}, left.value, right.value, 0);
    NNL_UNROLL
    for (int step = 1; step < Steps; ++step) run(std::true_type{}, left.value, right.value, step);
  });
}

}  // namespace half

// Sets the sums to left * right, or adds that to them.
template <Write How, class T, int Columns, int Depth, class Right>
__device__ __forceinline__ void multiply(Sums<float, Columns>& sums, const Fragment<T, Depth>& left,
                                         Right right) {
  half::each_step<T, How, Depth / 16>([&](auto add, int left_part, int right_part, int step) {
    half::step<Part<T>, add.value>(sums, left.at[left_part][step], right.part(right_part).from(0, 16 * step));
  });
}

// The same with both operands in shared memory. Only the first `rows` matter: the lines after them may be
// other shared memory, and their sums are then meaningless.
template <Write How, class T, int Depth, int Columns, class Left, class Right>
__device__ __forceinline__ void multiply_shared(Sums<float, Columns>& sums, Left left, Right right,
                                                int rows = group_rows) {
  if (!NNL_HAS_WGMMA && 16 * warp_in_group() >= rows) return;
  half::each_step<T, How, Depth / 16>([&](auto add, int left_part, int right_part, int step) {
    if (right_part >= Right::parts) return;
    half::shared_step<Part<T>, add.value>(sums, left.part(left_part).from(0, 16 * step),
                                          right.part(right_part).from(0, 16 * step));
  });
}

// Right operands, 8 or 16 columns wide, with ones in one column and zeros in the others. Adding a product
// with the nth puts the left operand's row sums in column n, which is how tensor cores make bias gradients.
struct Selectors {
  static constexpr int bytes = 17 * block_bytes;  // eight blocks, between blocks of zeros

  // The whole block calls this, and then publishes shared memory.
  template <class T>
  __device__ static void write(unsigned char* memory) {
    for (int i = static_cast<int>(threadIdx.x); i < bytes / 4; i += static_cast<int>(blockDim.x)) {
      reinterpret_cast<Pair*>(memory)[i] = i / 32 == i % 32 / 4 * 2 + 1 ? pack<Part<T>>(1, 1) : 0;
    }
  }

  __device__ static Lines<block_bytes, 0, false> nth(std::uint32_t address, int n) {
    return {address, (n % 8 * 2 + 1 - n / 8) * block_bytes};
  }
};

}  // namespace nnlayers::detail
