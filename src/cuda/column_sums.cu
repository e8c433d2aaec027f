#include <nnlayers/cuda/linear.hpp>

#include <nnlayers/cuda/column_sum_kernel.cuh>

namespace nnlayers::detail {
namespace {

template <class R>
struct StoreSum {
  Matrix<R> sums;  // a row for each band
  Write write;

  __device__ void operator()(Index band, Index column, R sum) const {
    sums(band, column) = write == Write::add ? sums(band, column) + sum : sum;
  }
};

// Up to this many rows a thread, a second launch costs more than it saves.
constexpr Index short_column = 16;
// Rounding errors grow with the rows that one thread adds.
constexpr Index long_column = 512;
constexpr int most_across_bits = 5;

// Enough to fill the card twice.
template <class R>
Index wanted_bands(const Card& card, Matrix<const R> x) {
  const Index strips = ceil_div(ceil_div(x.columns, run_length(x)), Index{1} << most_across_bits);
  return std::max<Index>(1, 2 * card.multiprocessors / strips);
}

template <class R>
ColumnSumShape many_bands(const Card& card, Matrix<const R> x) {
  constexpr int threads = 1024;
  constexpr Index most_bands = 65535;
  const Index runs = ceil_div(x.columns, run_length(x));
  const int across_bits = std::min(ceil_log2(runs), most_across_bits);
  const Index down = threads >> across_bits;
  const Index bands = wanted_bands(card, x);
  const Index band_rows = std::clamp(round_up(ceil_div(x.rows, bands), down), 4 * down, long_column * down);
  return {across_bits, threads, std::max(band_rows, ceil_div(x.rows, most_bands))};
}

}  // namespace

template <class R>
void sum_columns(const Cuda& device, Matrix<const R> x, R* sums, Write write) {
  const Card& card = device.context().card();
  const StoreSum<R> store{{sums, 1, x.columns}, write};
  const auto rows_each = [&](ColumnSumShape shape) {
    return ceil_div(x.rows, shape.threads >> shape.across_bits);
  };
  // Latency bounds a short sum, and fewer blocks with wider strips make fewer requests.
  if (const ColumnSumShape wide = one_band(ceil_div(card.multiprocessors, 2), x);
      rows_each(wide) <= short_column / 2)
    return launch_column_sums<sizeof(R) == sizeof(f32)>(device, x, wide, store);
  const ColumnSumShape single = one_band(card.multiprocessors, x);
  const ColumnSumShape banded = many_bands(card, x);
  if (rows_each(single) <= short_column || x.rows <= banded.band_rows)
    return launch_column_sums(device, x, single, store);
  const Index bands = ceil_div(x.rows, banded.band_rows);
  // Fewer rows may make more bands, and must not need more memory than was reserved.
  const Index room = std::max(bands, wanted_bands(card, x)) * x.columns;
  const Allocation scratch = device.pool().scratch(sizeof(R) * static_cast<std::size_t>(room));
  const Matrix<R> partial{scratch.as<R>(), bands, x.columns};
  launch_column_sums(device, x, banded, StoreSum<R>{partial, Write::overwrite});
  launch_column_sums<false, R>(device, partial, one_band<R>(card.multiprocessors, partial), store);
}

template void sum_columns(const Cuda&, Matrix<const f32>, f32*, Write);
template void sum_columns(const Cuda&, Matrix<const f64>, f64*, Write);

}  // namespace nnlayers::detail
