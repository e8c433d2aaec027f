#pragma once

#include <cub/warp/warp_reduce.cuh>

#include <bit>

#include <nnlayers/cuda/tiles/runs.cuh>

namespace nnlayers::detail {

// A block sums a strip of columns over a band of rows. Its threads stand in rows of 2^across_bits runs.
struct ColumnSumShape {
  int across_bits;
  int threads;
  Index band_rows;
};

// One block's share of a column sum: `load`, a block barrier, then `finish`.
// Global: x has any size, stride and alignment; with Length 4 it has whole runs.
// Shared: each thread's sums, with the rows padded by one element against bank conflicts.
template <int Length, class R>
class Strip {
 public:
  __device__ Strip(Matrix<const R> x, ColumnSumShape shape)
      : shape_(shape),
        width_(Length << shape.across_bits),
        down_(shape.threads >> shape.across_bits),
        first_column_(Index{blockIdx.x} * width_),
        columns_(min(narrow(x.columns - first_column_), width_)),
        advance_(down_ * x.stride) {
    const Index first_row = blockIdx.y * shape.band_rows + my_row();
    const int rows = narrow(min(x.rows - first_row, shape.band_rows - my_row()));
    rows_ = computed_once(my_column() < columns_ ? rows : 0);
    first_ = computed_once(&x(first_row, first_column_ + my_column()));
  }

  // With `Together` loads in flight.
  template <int Together>
  __device__ __forceinline__ void load() const {
    Run<R, Length> sum{};
    const R* at = first_;
#pragma unroll 1
    for (int row = 0; row < rows_; row += Together * down_, at += Together * advance_) {
      Run<R, Length> runs[Together];
      NNL_UNROLL
      for (int r = 0; r < Together; ++r)
        runs[r] = load_run<true, Length>(at + r * advance_, rows_ - row - r * down_);
      NNL_UNROLL
      for (int r = 1; r < Together; ++r) runs[0] = runs[0] + runs[r];
      sum = sum + runs[0];
    }
    NNL_UNROLL
    for (int i = 0; i < Length; ++i) shared(my_row(), my_column() + i) = sum.at[i];
  }

  // The first column that `finish` is likely to give this thread, or -1.
  __device__ Index likely_column() const {
    return thread() < columns_ && down_ <= warp_size ? first_column_ + thread() : -1;
  }

  // Calls use(band, column, sum) for each column.
  template <class Use>
  __device__ __forceinline__ void finish(Use use) const {
    if (down_ <= warp_size) {
#pragma unroll 1
      for (int column = thread(); column < columns_; column += shape_.threads) {
        use(blockIdx.y, first_column_ + column, sum_down(column, 0, 1));
      }
    } else {
      using Reduce = cub::WarpReduce<R>;
      __shared__ typename Reduce::TempStorage storage[1024 / warp_size];
#pragma unroll 1
      for (int column = thread() / warp_size; column < columns_; column += shape_.threads / warp_size) {
        const R total = Reduce(storage[thread() / warp_size]).Sum(sum_down(column, lane(), warp_size));
        if (lane() == 0) use(blockIdx.y, first_column_ + column, total);
      }
    }
  }

 private:
  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ int my_row() const { return thread() >> shape_.across_bits; }
  __device__ int my_column() const { return thread() * Length & (width_ - 1); }
  __device__ R& shared(int row, int column) const { return dynamic_shared<R>()[row * (width_ + 1) + column]; }

  __device__ R sum_down(int column, int first, int step) const {
    R total = 0;
#pragma unroll 1
    for (int row = first; row < down_; row += 4 * step) {
      const auto at = [&](int i) { return row + i * step < down_ ? shared(row + i * step, column) : 0; };
      total += (at(0) + at(1)) + (at(2) + at(3));
    }
    return total;
  }

  ColumnSumShape shape_;
  int width_;
  int down_;
  Index first_column_;
  int columns_;
  Index advance_;
  int rows_;  // from this thread's first on
  const R* first_;
};

// A brief sum has more loads in flight, and a multiprocessor to itself. A long one in f32 is held to
// the registers that let two blocks share one.
template <int Length, bool Brief, class R, class Use>
__global__ __maxnreg__(Brief ? 64 : 8 * sizeof(R)) void column_sum_kernel(Matrix<const R> x,
                                                                          ColumnSumShape shape, Use use) {
  const Strip<Length, R> strip(x, shape);
  await_earlier_kernels();
  strip.template load<Brief ? 5 : 4>();
  __syncthreads();
  strip.finish(use);
}

template <class R>
int run_length(Matrix<const R> x) {
  return has_whole_runs(x) ? 4 : 1;
}

template <class R>
Grid column_sum_grid(Matrix<const R> x, ColumnSumShape shape) {
  const int strip = run_length(x) << shape.across_bits;
  const Index bands = std::max<Index>(1, ceil_div(x.rows, shape.band_rows));
  return {.blocks = dim3(static_cast<unsigned>(ceil_div(x.columns, strip)), static_cast<unsigned>(bands)),
          .threads = shape.threads,
          .shared_bytes =
              sizeof(R) * static_cast<std::size_t>((shape.threads >> shape.across_bits) * (strip + 1))};
}

template <bool Brief = false, class R, class Use>
void launch_column_sums(const Cuda& device, Matrix<const R> x, ColumnSumShape shape, Use use) {
  launch(device,
         run_length(x) == 4 ? column_sum_kernel<4, Brief, R, Use> : column_sum_kernel<1, Brief, R, Use>,
         column_sum_grid(x, shape), x, shape, use);
}

inline int ceil_log2(Index count) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(std::max<Index>(count, 1) - 1)));
}

// One band. Strips are as narrow as it takes to make `blocks` of them, but no narrower than a 32-byte sector.
template <class R>
ColumnSumShape one_band(int blocks, Matrix<const R> x, int most_threads = 1024) {
  const int length = run_length(x);
  const Index runs = ceil_div(x.columns, length);
  const int down_bits = ceil_log2(ceil_div(x.rows, 4));
  const int sector_bits = std::min(ceil_log2(32 / (length * Index{sizeof(R)})), ceil_log2(runs));
  const int across_bits =
      std::clamp(ceil_log2(ceil_div(runs, blocks)), sector_bits, std::max(5, 8 - down_bits));
  // At least a thread for each column, for the work that follows the sum.
  const int thread_bits = across_bits + std::max(down_bits, ceil_log2(length));
  return {across_bits, 1 << std::clamp(thread_bits, 5, ceil_log2(most_threads)), std::max<Index>(x.rows, 1)};
}

}  // namespace nnlayers::detail
