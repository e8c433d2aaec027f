#pragma once

#include <cuda_pipeline.h>

#include <nnlayers/cuda/ops/runs.cuh>
#include <nnlayers/cuda/tiles/half_instructions.cuh>
#include <nnlayers/cuda/tiles/runs.cuh>

// The product of two 16-bit matrices, on tensor cores, from sm_80 on. It is meant for products that memory
// bounds: the blocks of a multiprocessor overlap one another's loads, and have no pipeline of their own.

namespace nnlayers::detail::ops::half_matmul {

constexpr int threads = 256;
constexpr int tile_rows = 128;
constexpr int tile_columns = 64;
constexpr int tile_depth = 64;
constexpr int run_length = 8;

// A matrix, turned if need be so that its rows follow its memory.
template <class T>
struct Operand {
  Strided<T> lines;
  bool has_runs;

  explicit Operand(Strided<T> x)
      : lines(x.runs_down_columns() ? x.transposed() : x),
        has_runs(allows_runs<run_length>(lines) && lines.columns % run_length == 0) {}
};

// Calls `visit(line, column)` at the start of this thread's runs of a tile.
template <int Lines, int Width, int Length, class Visit>
__device__ __forceinline__ void for_own_runs(Visit visit) {
  constexpr int across = Width / Length;
  constexpr int down = threads / across;
  const int line = static_cast<int>(threadIdx.x) / across;
  const int column = static_cast<int>(threadIdx.x) % across * Length;
#pragma unroll 8
  for (int i = 0; i < Lines / down; ++i) visit(line + i * down, column);
}

// A tile of an operand in shared memory, whose lines are padded by a run against bank conflicts.
template <class T, int Rows, int Columns, bool Turned>
struct alignas(16) Tile {
  static constexpr int lines = Turned ? Columns : Rows;
  static constexpr int width = Turned ? Rows : Columns;
  static constexpr int stride = width + run_length;

  T at[lines][stride];

  // Starts to copy it. What lies outside the matrix is 0.
  __device__ __forceinline__ void fetch(const Operand<const T>& x, Index first_row, Index first_column) {
    const Place first = Turned ? Place{first_column, first_row} : Place{first_row, first_column};
    const T* const corner = &x.lines(first.row, first.column);
    const int lines_inside = static_cast<int>(min(x.lines.rows - first.row, Index{lines}));
    const int width_inside = static_cast<int>(min(x.lines.columns - first.column, Index{width}));
    if (x.has_runs) {
      for_own_runs<lines, width, run_length>([&](int line, int column) {
        if (line < lines_inside && column < width_inside) {
          __pipeline_memcpy_async(&at[line][column], corner + line * x.lines.row_stride + column,
                                  sizeof(uint4));
        } else {
          *reinterpret_cast<uint4*>(&at[line][column]) = {};
        }
      });
    } else {
      for_own_runs<lines, width, 1>([&](int line, int column) {
        const bool inside = line < lines_inside && column < width_inside;
        at[line][column].bits = inside ? corner[x.lines.offset(line, column)].bits : 0;
      });
    }
  }

  // Blocks (0, 0), (1, 0), (0, 1) and (1, 1) from a corner, each one transposed if asked.
  template <bool Transposed>
  __device__ __forceinline__ void read(Pair (&blocks)[4], int row, int column) const {
    row += lane() / 8 % 2 * 8;
    column += lane() / 16 * 8;
    load_blocks<Transposed != Turned>(
        blocks, shared_address(Turned ? &at[column + lane() % 8][row] : &at[row + lane() % 8][column]));
  }
};

// y = a b, with a block for each tile of y.
// Shared:    a tile of each operand, and at the end the result in their place.
// Registers: each warp sums 32 x 32 elements in f32.
// Sync:      block barriers before and after each use of shared memory.
template <class T, bool TurnedA, bool TurnedB>
__global__ __launch_bounds__(threads, 4) void kernel([[maybe_unused]] Operand<const T> a,
                                                     [[maybe_unused]] Operand<const T> b,
                                                     [[maybe_unused]] Operand<T> y,
                                                     [[maybe_unused]] int depth) {
#if __CUDA_ARCH__ >= 800
  using TileA = Tile<T, tile_rows, tile_depth, TurnedA>;
  using TileB = Tile<T, tile_depth, tile_columns, TurnedB>;
  constexpr int side = 16;  // of a fragment
  __shared__ union {
    struct {
      TileA a;
      TileB b;
    } tiles;
    Tile<T, tile_rows, tile_columns, false> result;
  } shared;

  const auto tiles_across = static_cast<unsigned>(ceil_div(y.lines.columns, tile_columns));
  const Index first_row = Index{blockIdx.x / tiles_across} * tile_rows;
  const Index first_column = Index{blockIdx.x % tiles_across} * tile_columns;
  const int warp = static_cast<int>(threadIdx.x) / warp_size;
  const int warp_row = warp / 2 * 2 * side;
  const int warp_column = warp % 2 * 2 * side;
  Sums<float, 2 * side> sums[2] = {};

  await_earlier_kernels();
#pragma unroll 1
  for (int done = 0; done < depth; done += tile_depth) {
    shared.tiles.b.fetch(b, done, first_column);
    shared.tiles.a.fetch(a, first_row, done);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    NNL_UNROLL
    for (int k = 0; k < tile_depth; k += side) {
      Pair left[2][4], right[2][4];
      NNL_UNROLL
      for (int i = 0; i < 2; ++i) {
        shared.tiles.a.template read<false>(left[i], warp_row + i * side, k);
        shared.tiles.b.template read<true>(right[i], k, warp_column + i * side);
      }
      NNL_UNROLL
      for (int i = 0; i < 8; ++i) {
        const Pair* terms = &right[i % 4 / 2][i % 2 * 2];
        mma<T>(sums[i / 4].at[i % 4], left[i / 4], terms[0], terms[1]);
      }
    }
    __syncthreads();
  }

  NNL_UNROLL
  for (int i = 0; i < 16; ++i) {
    const float* pair = &sums[i / 8].at[i % 4][i / 4 % 2 * 2];
    T& first = shared.result.at[warp_row + i / 4 * 8 + quad()][warp_column + sums->column(i % 4, 0)];
    reinterpret_cast<Pair&>(first) = pack<T>(pair[0], pair[1]);
  }
  __syncthreads();
  const auto store = [&]<int Length>(std::integral_constant<int, Length>) {
    for_own_runs<tile_rows, tile_columns, Length>([&](int row, int column) {
      if (first_row + row >= y.lines.rows || first_column + column >= y.lines.columns) return;
      reinterpret_cast<Run<T, Length>&>(y.lines(first_row + row, first_column + column)) =
          reinterpret_cast<const Run<T, Length>&>(shared.result.at[row][column]);
    });
  };
  y.has_runs ? store(std::integral_constant<int, run_length>{}) : store(std::integral_constant<int, 1>{});
#endif
}

inline Index tiles_of(const Layout& y) {
  return ceil_div(y.rows, tile_rows) * ceil_div(y.columns, tile_columns);
}

template <class T>
bool serves(const Cuda& device, const Layout& y, Index depth) {
  // Tensor cores round toward zero as they add, which a deeper sum would show. One block makes the whole of
  // each sum, so a small result must be shallower still.
  const Index most_depth = 2 * tiles_of(y) >= device.context().card().multiprocessors ? 1024 : 256;
  return depth <= most_depth && capability_of(device, kernel<T, false, false>) >= 80;
}

template <class T>
void run(const Cuda& device, Strided<const T> a, Strided<const T> b, Strided<T> y) {
  if (y.runs_down_columns()) {
    a = std::exchange(b, a.transposed()).transposed();
    y = y.transposed();
  }
  constexpr decltype(&kernel<T, false, false>) kernels[2][2] = {
      {kernel<T, false, false>, kernel<T, false, true>}, {kernel<T, true, false>, kernel<T, true, true>}};
  launch(device, kernels[a.runs_down_columns()][b.runs_down_columns()],
         {static_cast<unsigned>(tiles_of(y)), threads}, Operand(a), Operand(b), Operand(y),
         static_cast<int>(a.columns));
}

}  // namespace nnlayers::detail::ops::half_matmul
