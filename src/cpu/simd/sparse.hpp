#pragma once

#include "simd/nonzeros.hpp"
#include "simd/tile.hpp"

// The matrix product when a is half zeros or more, as a Relu leaves both its outputs and their gradients.
// Each row of a picks the rows of b that it needs. The terms that remain are added in the dense product's
// order, so the choice between the two changes no result.

namespace nnlayers::detail::cpu::NNL_SET {

// Each multiply-add loads a vector of b. The limits below were measured with AVX2's ratio of loads to those.
#if defined(__AVX2__) && !defined(__AVX512F__)
inline constexpr bool skips_zeros = true;
#else
inline constexpr bool skips_zeros = false;
#endif

inline constexpr Index least_sparse_rows = 32;
inline constexpr Index least_sparse_depth = 32;

// A bit for each of `mask_depth` neighbours along a sum. As many rows of b fill half the first-level cache.
using Mask = std::uint64_t;
inline constexpr Index mask_depth = 64;
inline constexpr Index masked_rows = 128;

// Marks the words that are not zero in some rows of a, which is at most `mask_depth` deep.
template <class R>
[[gnu::flatten, gnu::noinline]] void mark_nonzeros(const Product<R>& p, Index first, Index rows,
                                                   Mask* masks) {
  const R* const a = p.a.data + first * p.a.row_step;
  if (p.a.depth_step == 1) {
    const auto mark = [&](Index depth) {
      for (Index row = 0; row < rows; ++row) {
        Mask mask = 0;
        for_vectors<R>(depth, [&](Index k, auto part) {
          mask |= Mask{nonzero_lanes(part.load(a + row * p.a.row_step + k))} << k;
        });
        masks[row] = mask;
      }
    };
    p.depth == mask_depth ? mark(mask_depth) : mark(p.depth);  // a constant depth makes the shifts constant
    return;
  }
  // Transposed, so each lane gathers one row's bits, as many at a time as it holds.
  constexpr Index lane_bits = 8 * sizeof(R);
  for_vectors<R>(rows, [&](Index row, auto part) {
    using Masks = Native<Mask, lanes<R>>;
    Masks found{};
    for (Index low = 0; low < p.depth; low += lane_bits) {
      Native<Bits<R>, lanes<R>> bits{};
      for (Index k = smaller(low + lane_bits, p.depth); k-- > low;) {
        bits += bits - std::bit_cast<decltype(bits)>(native(part.load(a + k * p.a.depth_step + row)) != 0);
      }
      found |= __builtin_convertvector(bits, Masks) << low;
    }
    std::memcpy(masks + row, &found, sizeof found);
  });
}

// Judges by a corner of a. The two products take about as long when 60% of it is not zero.
template <class R>
NNL_INLINE bool repays_skipping(const Product<R>& run) {
  if (run.c.rows < least_sparse_rows || run.depth < least_sparse_depth || run.c.columns < long_columns<R>) {
    return false;
  }
  constexpr Index rows = 16;
  const Index depth = smaller(run.depth, mask_depth);
  Mask masks[rows];
  mark_nonzeros(run_of(run, 0, depth), 0, rows, masks);
  Index nonzeros = 0;
  for (const Mask mask : masks) nonzeros += std::popcount(mask);
  return 16 * nonzeros <= 9 * rows * depth;
}

// Copies a long panel of b, so that its rows are adjacent. Returns whether all of it is finite.
template <class Math, class R>
NNL_INLINE bool copy_long_panel(const Product<R>& p, R* room) {
  Tile<Math, 1, long_vectors> times_zero;
  times_zero.start(nullptr, {});
  for (Index k = 0; k < p.depth; ++k) {
    times_zero.for_each({}, [&](Vector<R>& sum, int, int column, auto) {
      const Index within = column % panel_columns<R>;
      const Vector<R> b = load(p.b.data + (column - within) * p.b.column_step + k * p.b.depth_step + within);
      store(room + k * long_columns<R> + column, b);
      sum = Math::multiply_add(Vector<R>(R(0)), b, sum);
    });
  }
  unsigned faults = 0;
  times_zero.for_each({}, [&](Vector<R> sum, int, int, auto) { faults |= nonzero_lanes(sum); });
  return faults == 0;
}

// Some rows of a long panel. `carried` holds their sums between one mask's depth and the next.
template <class Math, class R>
[[gnu::flatten, gnu::noinline]] void multiply_masked(const Product<R>& run, Index first, Index rows,
                                                     const Mask (*masks)[masked_rows]) {
  alignas(64) R panel[mask_depth * long_columns<R>];
  alignas(64) R carried[masked_rows * long_columns<R>];
  constexpr Part<R> all{lanes<R>};
  for (Index k = 0; k < run.depth; k += mask_depth, ++masks) {
    const Product<R> p = run_of(run, k, smaller(mask_depth, run.depth - k));
    const bool ends = k + mask_depth >= run.depth;
    // Zero times infinity is NaN, which skipping would hide.
    const Mask forced = copy_long_panel<Math>(p, panel) ? 0 : ~Mask{0} >> (mask_depth - p.depth);
    for (Index row = 0; row < rows; ++row) {
      Tile<Math, 1, long_vectors> tile;
      tile.start(k == 0 ? run.bias : carried + row * long_columns<R>, all);
      const R* a = p.a.data + (first + row) * p.a.row_step;
      // A row's loop ends unforeseen, so the processor cannot fetch ahead by itself.
      if (p.a.depth_step == 1 && row + 1 < rows) prefetch<mask_depth>(a + p.a.row_step);
      if (run.depth > mask_depth && row + 1 < rows)
        prefetch<long_columns<R>>(carried + (row + 1) * long_columns<R>);
      if (ends) prefetch<long_columns<R>>(run.c.row(first + row));
      asm("" : "+r"(a));  // or GCC adds up its parts again at each step
      const auto add_marked = [&](Index a_step) {
        for (Mask left = (*masks)[row] | forced; left != 0; left &= left - 1) {
          const Index i = std::countr_zero(left);
          const R* b = panel + i * long_columns<R>;
          asm("" : "+r"(b));  // likewise
          tile.add_step(a + i * a_step, 0, b);
        }
      };
      p.a.depth_step == 1 ? add_marked(1) : add_marked(p.a.depth_step);
      if (ends) {
        finish(tile, run, first + row, all);
      } else {
        tile.store_row(carried + row * long_columns<R>);
      }
    }
  }
}

// Does the columns of a run that fill long panels, and returns their count.
template <class Math, class R>
Index multiply_sparse(const Product<R>& run) {
  const Index columns = run.c.columns / long_columns<R> * long_columns<R>;
  const Index piece = round_up(ceil_div(run.c.rows, ceil_div(run.c.rows, masked_rows)), lanes<R>);
  for (Index first = 0; first < run.c.rows; first += piece) {
    const Index rows = smaller(piece, run.c.rows - first);
    Mask masks[run_depth / mask_depth][masked_rows];
    for (Index k = 0; k < run.depth; k += mask_depth) {
      mark_nonzeros(run_of(run, k, smaller(mask_depth, run.depth - k)), first, rows, masks[k / mask_depth]);
    }
    for (Index column = 0; column < columns; column += long_columns<R>) {
      multiply_masked<Math>(panel_of(run, column, long_columns<R>), first, rows, masks);
    }
  }
  return columns;
}

}  // namespace nnlayers::detail::cpu::NNL_SET
