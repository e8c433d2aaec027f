#pragma once

#include <nnlayers/cuda/packed.cuh>

namespace nnlayers::detail {

// Sums one 128 x Columns tile of a product of packed matrices. An operand's lines are its rows, or with
// `...Transposed` its columns.
// Shared:    a ring of pairs of operand tiles, 64 terms deep.
// Registers: each of two warpgroups holds 64 rows of sums.
// Sync:      a block barrier in each step.
template <Half T, int Columns, bool LeftTransposed, bool RightTransposed>
class HalfProduct {
 public:
  static constexpr int rows = 128;
  static constexpr int threads = 2 * group_threads;
  static constexpr int depth = 64;

  static constexpr int blocks_per_multiprocessor = Columns <= 128 ? 2 : 1;

  // As many as fill an H100's multiprocessor. Before sm_80 there is room for one.
  __host__ __device__ static constexpr int stages_for(int capability) {
    return capability < 80 ? 1 : 192 * 1024 / blocks_per_multiprocessor / stage_bytes;
  }
  __host__ __device__ static constexpr int shared_bytes(int capability) {
    return ring_bytes(stages_for(capability), stage_bytes);
  }

  struct Range {
    Index first_row, first_column, first_term, end_term;
  };

  // Waits for earlier kernels. Calls also(left tile) in each step, between the product's instructions and
  // their commit.
  template <class Also>
  __device__ __forceinline__ static Sums<float, Columns> sum(const Packed& left, const Packed& right,
                                                             const Range& range, Also also) {
    constexpr int stages = stages_for(compiled_capability);
    // wgmma still reads the step before while this one starts.
    constexpr int ahead = NNL_HAS_WGMMA ? stages - 1 : stages;
    CopyRing<stages, stage_bytes, threads> ring(dynamic_shared<unsigned char>());
    const int group = uniform(static_cast<int>(threadIdx.x / group_threads));
    const int steps = static_cast<int>(ceil_div(range.end_term - range.first_term, depth));
    auto lefts = left.tile<rows, depth, LeftTransposed>(range.first_row, range.first_term);
    auto rights = right.tile<Columns, depth, RightTransposed>(range.first_column, range.first_term);
    const auto request = [&](int step) {
      ring.fill(step < steps, lefts, rights);
      lefts.first += depth / 8 * (LeftTransposed ? lefts.stride : block_bytes);
      rights.first += depth / 8 * (RightTransposed ? rights.stride : block_bytes);
    };
    __syncthreads();
    await_earlier_kernels();

    Sums<float, Columns> sums{};
#pragma unroll 1
    for (int step = 0; step < ahead; ++step) request(step);
    wgmma::pin(sums);
    for (int step = 0; step < steps; ++step) {
      const std::uint32_t stage = ring.template take<ahead - 1>();
      const auto own_rows = lines_of<rows, LeftTransposed>(stage).from(group * group_rows, 0);
      wgmma::begin();
      multiply_shared<Write::add, T, depth>(sums, own_rows,
                                            lines_of<Columns, RightTransposed>(stage + left_bytes));
      also(own_rows);
      wgmma::commit();
      wgmma::wait<1>();
      __syncthreads();
      request(step + ahead);
    }
    wgmma::wait<0>();
    wgmma::pin(sums);
    return sums;
  }

 private:
  static constexpr int left_bytes = 2 * rows * depth;
  static constexpr int stage_bytes = left_bytes + 2 * Columns * depth;

  template <int Count, bool Transposed>
  __device__ static auto lines_of(std::uint32_t address) {
    if constexpr (Transposed) {
      return SharedTile<T, Count>{address}.columns();
    } else {
      return SharedTile<T, depth>{address}.rows();
    }
  }
};

// A forward product (the right operand is the weight, [out][in]) or a backward one (the same, transposed).
// `finish` gets each warp's sums with their first row and column.
template <Half T, int Width, bool Backward, class Finish>
__global__ __launch_bounds__(
    2 * group_threads,
    HalfProduct<T, Width, false,
                Backward>::blocks_per_multiprocessor) void half_layer_kernel(Packed left, Packed weight,
                                                                             unsigned column_tiles,
                                                                             Finish finish) {
  using Product = HalfProduct<T, Width, false, Backward>;
  const typename Product::Range range{Index{blockIdx.x / column_tiles} * Product::rows,
                                      Index{blockIdx.x % column_tiles} * Width, 0, left.columns};
  Sums<float, Width> sums = Product::sum(left, weight, range, [](auto) {});
  finish(sums, range.first_row + threadIdx.x / warp_size * 16, static_cast<int>(range.first_column));
}

template <Half T, int Columns, bool Backward, class Finish>
void launch_half_layer(const Cuda& device, const Packed& left, const Packed& weight, int width,
                       const Finish& finish) {
  using Product = HalfProduct<T, Columns, false, Backward>;
  const auto kernel = half_layer_kernel<T, Columns, Backward, Finish>;
  const auto column_tiles = static_cast<unsigned>(ceil_div(width, Columns));
  const Grid grid{static_cast<unsigned>(left.rows / Product::rows) * column_tiles, Product::threads,
                  static_cast<std::size_t>(Product::shared_bytes(capability_of(device, kernel)))};
  launch(device, kernel, grid, left, weight, column_tiles, finish);
}

template <Half T, int Width, bool Backward, class Finish>
void run_half_layer(const Cuda& device, const Packed& left, const Packed& weight, const Finish& finish) {
  // A wider tile reads less for its work, but must still fill the card.
  if constexpr (round_up(Width, 128) % 256 == 0) {
    const Card& card = device.context().card();
    if (card.shared_bytes >= HalfProduct<T, 256, false, Backward>::shared_bytes(90) &&
        left.rows / 128 * ceil_div(Width, 256) >= card.multiprocessors * 3 / 4) {
      return launch_half_layer<T, 256, Backward>(device, left, weight, Width, finish);
    }
  }
  constexpr int columns = Width <= 16 && !Finish::packs ? 16 : Width <= 64 ? 64 : 128;
  launch_half_layer<T, columns, Backward>(device, left, weight, Width, finish);
}

}  // namespace nnlayers::detail
