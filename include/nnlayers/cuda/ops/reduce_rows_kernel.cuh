#pragma once

#include <cub/util_type.cuh>

#include <bit>

#include <nnlayers/cuda/ops/runs.cuh>

// A reduction of each row to one element, which reads the first input in the order of its memory. Where the
// rows are too few to fill the card, each is cut into parts, which a second kernel combines in a fixed order.

namespace nnlayers::detail::ops {

inline constexpr int reduce_rows_threads = 256;
inline constexpr int reduce_rows_blocks = 4;  // on a multiprocessor

template <int Length>
inline constexpr int reduced_runs = Length == 1 ? 8 : 4;  // in a turn

// The least b, up to `most`, for which 2^b reaches `count`.
inline int bits_for(Index count, int most) {
  return std::min(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1))), most);
}

// The parts of each row, and where their results go.
template <class Reduction, class Out>
struct RowParts {
  using Partial = decltype(Reduction::identity);

  Reduction reduction;
  Strided<Out> y;
  unsigned step = 0;            // columns between the runs of a turn
  Index count = 1;              // in a row
  Index columns = 0;            // in a part
  Partial* partials = nullptr;  // [row][part], if a row has several

  __device__ void store(Index row, Index part, Partial value) const {
    if (count == 1) return finish(row, value);
    partials[row * count + part] = value;
  }

  __device__ void finish(Index row, Partial total) const {
    y(row, 0) = to_element<Out>(reduction.finish(total));
  }
};

// For rows whose elements are neighbours.
// Grid: some rows by a part. A team of 2^lane_bits threads, a warp at most, takes each row.
template <int Length, class Parts, class T, int Count>
__global__ __launch_bounds__(reduce_rows_threads,
                             reduce_rows_blocks) void along_rows_kernel(Parts parts,
                                                                        StridedInputs<T, Count> x,
                                                                        int lane_bits) {
  constexpr int runs_in_turn = reduced_runs<Length>;
  await_earlier_kernels();
  const auto& reduction = parts.reduction;
  const int lane = static_cast<int>(threadIdx.x) & ((1 << lane_bits) - 1);
  const Index first = blockIdx.y * parts.columns + lane * Length;
  const Index end = min((blockIdx.y + 1) * parts.columns, x.positions.columns);
#pragma unroll 1
  for (Index first_row = Index{blockIdx.x} * (blockDim.x >> lane_bits); first_row < parts.y.rows;
       first_row += grid_threads() >> lane_bits) {
    const Index row = first_row + (threadIdx.x >> lane_bits);
    auto own = reduction.identity;
#pragma unroll 1
    for (Index column = row < parts.y.rows ? first : end; column < end; column += runs_in_turn * parts.step) {
      const Turn turn{{row, column}, {0, parts.step}, end - column};
      turn.take<Real<T>, Length, runs_in_turn, Repeats::none>(x, [&](const auto& runs, bool counts) {
        const auto more = runs.fold(own, reduction.map, reduction.combine, x.positions);
        if (counts) own = more;
      });
    }
    own = combine_lanes(own, 1 << lane_bits, reduction.combine);
    if (lane == 0 && row < parts.y.rows) parts.store(row, blockIdx.y, own);
  }
}

// For rows that lie side by side. `x` comes transposed, so a run has one element of each of `Length` rows.
// Grid:   a strip of rows by a part. A block's threads stand in lines of 2^across_bits.
// Shared: each thread's partial results, which meet after one block barrier.
template <int Length, class Parts, class T, int Count>
__global__ __launch_bounds__(reduce_rows_threads,
                             reduce_rows_blocks) void across_rows_kernel(Parts parts,
                                                                         StridedInputs<T, Count> x,
                                                                         int across_bits) {
  using Partial = typename Parts::Partial;
  constexpr int runs_in_turn = reduced_runs<Length>;
  __shared__ cub::Uninitialized<Partial> of_thread[Length][reduce_rows_threads + 1];
  await_earlier_kernels();
  const auto& reduction = parts.reduction;
  const int thread = static_cast<int>(threadIdx.x);
  const int across = 1 << across_bits;
  const Index first_row = Index{blockIdx.x} * across * Length;
  const Index row = first_row + (thread & (across - 1)) * Length;
  const Index end = row < parts.y.rows ? min((blockIdx.y + 1) * parts.columns, x.positions.rows) : 0;

  Partial own[Length];
  NNL_UNROLL
  for (Partial& partial : own) partial = reduction.identity;
#pragma unroll 1
  for (Index column = blockIdx.y * parts.columns + (thread >> across_bits); column < end;
       column += runs_in_turn * parts.step) {
    const Turn turn{{column, row}, {parts.step, 0}, end - column};
    turn.take<Real<T>, Length, runs_in_turn, Repeats::all_but_first>(x, [&](const auto& runs, bool counts) {
      NNL_UNROLL
      for (int i = 0; i < Length; ++i) {
        const Partial more = reduction.combine(own[i], Partial(runs.apply(reduction.map, x.positions, i)));
        if (counts) own[i] = more;
      }
    });
  }
  NNL_UNROLL
  for (int i = 0; i < Length; ++i) of_thread[i][thread].Alias() = own[i];
  __syncthreads();

  for (int i = thread; i < across * Length && first_row + i < parts.y.rows; i += reduce_rows_threads) {
    Partial total = reduction.identity;
#pragma unroll 4
    for (int from = i / Length; from < reduce_rows_threads; from += across)
      total = reduction.combine(total, of_thread[i % Length][from].Alias());
    parts.store(first_row + i, blockIdx.y, total);
  }
}

// A team of 2^lane_bits threads, a warp at most, combines each row's parts.
template <class Parts>
__global__ void finish_rows_kernel(Parts parts, int lane_bits) {
  await_earlier_kernels();
  const int lanes = 1 << lane_bits;
  const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
  const Index row = grid_thread() >> lane_bits;
  const int count = row < parts.y.rows ? static_cast<int>(parts.count) : 0;
  auto own = parts.reduction.identity;
#pragma unroll 8
  for (int part = lane; part < count; part += lanes)
    own = parts.reduction.combine(own, parts.partials[row * count + part]);
  own = combine_lanes(own, lanes, parts.reduction.combine);
  if (lane == 0 && count > 0) parts.finish(row, own);
}

// Cuts rows of `columns` into about `wanted` parts, of whole turns. Then calls `reduce(parts)`, and combines
// them.
template <int Length, class Parts, class Reduce>
void reduce_in_parts(const Cuda& device, Parts parts, Index columns, unsigned step, Index wanted,
                     Reduce reduce) {
  // Fewer turns would not repay the second launch, and more would let a thread's rounding errors grow.
  constexpr Index least_turns = 4;
  constexpr Index most_turns = 256;
  constexpr Index most_parts = 65535;
  const Index turn_columns = reduced_runs<Length> * step;
  parts.step = step;
  const Index turns = ceil_div(columns, turn_columns);
  const Index in_part = std::clamp(ceil_div(turns, std::max<Index>(wanted, 1)), least_turns, most_turns);
  parts.columns = std::max(in_part, ceil_div(turns, most_parts)) * turn_columns;
  parts.count = ceil_div(columns, parts.columns);
  if (parts.count == 1) return reduce(parts);
  using Partial = typename Parts::Partial;
  const Allocation scratch =
      device.pool().scratch(sizeof(Partial) * static_cast<std::size_t>(parts.y.rows * parts.count));
  parts.partials = scratch.as<Partial>();
  reduce(parts);
  const int lane_bits = bits_for(ceil_div(parts.count, 4), 5);
  constexpr int threads = 128;
  launch(device, finish_rows_kernel<Parts>,
         {static_cast<unsigned>(ceil_div(parts.y.rows << lane_bits, threads)), threads}, parts, lane_bits);
}

inline Index resident_row_blocks(const Cuda& device) {
  return reduce_rows_blocks * device.context().card().multiprocessors;
}

template <int Length, class Parts, class T, int Count>
void reduce_along_rows(const Cuda& device, const Parts& whole, const StridedInputs<T, Count>& x) {
  // A block that reads a few short rows, above all an element at a time, would not repay its start.
  constexpr int most_waves = Length == 1 ? 4 : 16;
  const Index columns = x.positions.columns;
  // With rows enough to fill the card, a thread takes two turns of single elements, to spare a shuffle.
  const int turns = Length == 1 && whole.y.rows >= resident_row_blocks(device) * reduce_rows_threads ? 2 : 1;
  const int lane_bits = bits_for(ceil_div(columns, turns * Length * reduced_runs<Length>), 5);
  const Index all_lanes = round_up(whole.y.rows << lane_bits, warp_size);
  const auto threads = static_cast<int>(std::min<Index>(all_lanes, reduce_rows_threads));
  reduce_in_parts<Length>(
      device, whole, columns, Length << lane_bits,
      resident_row_blocks(device) * reduce_rows_threads / all_lanes, [&](const Parts& parts) {
        launch(device, along_rows_kernel<Length, Parts, T, Count>,
               {dim3(static_cast<unsigned>(std::min<Index>(ceil_div(all_lanes, threads),
                                                           most_waves * resident_row_blocks(device))),
                     static_cast<unsigned>(parts.count)),
                threads},
               parts, x, lane_bits);
      });
}

template <int Length, class Parts, class T, int Count>
void reduce_across_rows(const Cuda& device, const Parts& whole, const StridedInputs<T, Count>& transposed) {
  const Index columns = transposed.positions.rows;
  const Index runs = whole.y.rows / Length;
  // Lines of a warp, or longer ones where each thread would otherwise have less than four turns. A small job
  // cannot fill the card, so its threads get as few turns as they can.
  constexpr Index small_job = Index{1} << 16;
  const int line_bits = runs * columns <= small_job
                            ? bits_for(ceil_div(columns, reduced_runs<Length>), 5)
                            : bits_for(ceil_div(columns, 4 * reduced_runs<Length>), 3);
  const int across_bits = bits_for(runs, std::countr_zero(unsigned{reduce_rows_threads}) - line_bits);
  const Index strips = ceil_div(runs, Index{1} << across_bits);
  reduce_in_parts<Length>(
      device, whole, columns, reduce_rows_threads >> across_bits, resident_row_blocks(device) / strips,
      [&](const Parts& parts) {
        launch(device, across_rows_kernel<Length, Parts, T, Count>,
               {dim3(static_cast<unsigned>(strips), static_cast<unsigned>(parts.count)), reduce_rows_threads},
               parts, transposed, across_bits);
      });
}

// Requires: y is apart from the inputs.
template <class Reduction, class Out, class T, int Count>
void run_reduce_rows(const Cuda& device, const Reduction& reduction, Strided<Out> y,
                     StridedInputs<T, Count> x) {
  constexpr int full = full_length<T>;
  if (x.positions.size() == 0) return;
  const RowParts<Reduction, Out> whole{reduction, y};
  if (!x.at[0].runs_down_columns()) {
    const bool in_runs = allows_runs<full, Repeats::none>(x) && x.positions.columns % full == 0;
    return in_runs ? reduce_along_rows<full>(device, whole, x) : reduce_along_rows<1>(device, whole, x);
  }
  x.positions = x.positions.transposed();
  for (Strided<const T>& input : x.at) input = input.transposed();
  const bool in_runs = allows_runs<full, Repeats::all_but_first>(x) && y.rows % full == 0;
  in_runs ? reduce_across_rows<full>(device, whole, x) : reduce_across_rows<1>(device, whole, x);
}

}  // namespace nnlayers::detail::ops
