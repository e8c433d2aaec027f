#pragma once

#include "simd/sparse.hpp"

// The matrix product. A panel of b, a few vectors wide, stays in the first-level cache while tiles of c are
// summed in registers: each step broadcasts one word of a for each row, and loads one row of the panel.

namespace nnlayers::detail::cpu::NNL_SET {

template <int Vectors>
inline constexpr int tall_tile = Vectors == panel_vectors ? 6 : 8;

// Adds all of a product's steps, with as few instructions beside the arithmetic as can be. A core that runs
// a second thread has no room for more. Returns false if b's rows do not lie as that needs.
template <class Math, int Rows, int Vectors, class R>
NNL_INLINE bool add_unrolled(Tile<Math, Rows, Vectors>& tile, const Product<R>& p, const R* a) {
  const Index b_step = Vectors == panel_vectors ? panel_columns<R> : p.b.depth_step;
  if (p.b.depth_step != b_step || b_step == 0) return false;
  const auto add = [&](Index row_step, Index depth_step) __attribute__((always_inline)) {
    const R* b = p.b.data;
    const R* const end = b + p.depth * b_step;
    // GCC spills sums from a loop that is unrolled by hand.
#pragma GCC unroll 4
    do {
      tile.add_step(a, row_step, b);
      a += depth_step;
      b += b_step;
    } while (b != end);
  };
  p.a.depth_step == 1 ? add(p.a.row_step, 1) : add(1, p.a.depth_step);
  return true;
}

// `Rows` rows, from `first` on, of a product that is one panel wide and one run deep.
template <class Math, int Rows, int Vectors, class R = typename Math::Word>
NNL_INLINE void multiply_tile(const Product<R>& p, Index first) {
  const Part<R> last{static_cast<int>(p.c.columns) - (Vectors - 1) * lanes<R>};
  Tile<Math, Rows, Vectors> tile;
  tile.start(p.bias, last);
  const R* a = p.a.data + first * p.a.row_step;
  const R* b = p.b.data;
  Index depth = p.depth;
  if constexpr (vector_registers == 16 && Rows == tall_tile<Vectors>) {
    if (add_unrolled(tile, p, a)) depth = 0;
  }
  tile.add_steps(depth, [&](auto& sums) {
    sums.add_step(a, p.a.row_step, b);
    a += p.a.depth_step;
    b += p.b.depth_step;
  });
  finish(tile, p, first, last);
}

template <class Math, int Vectors, class R = typename Math::Word>
[[gnu::flatten, gnu::noinline]] void multiply_panel(const Product<R>& p) {
  if constexpr (Vectors > 1) {
    if (p.c.columns <= (Vectors - 1) * lanes<R>) return multiply_panel<Math, Vectors - 1>(p);
  }
  constexpr int tall = tall_tile<Vectors>;
  Index rows = p.c.rows;
  if constexpr (skips_zeros && Vectors == panel_vectors) {
    // Small tiles add in another order than `multiply_sparse` does, so this leaves them no rows.
    if (rows % 2 == 1 && rows >= least_sparse_rows) multiply_tile<Math, 5, Vectors>(p, rows -= 5);
  }
  // Two tiles of 4 rows keep the multipliers busier than one of 6 and one of 2.
  const Index tall_rows = rows - rows % tall - (tall == 6 && rows % tall == 2 && rows > tall ? tall : 0);
  Index row = 0;
  for (; row < tall_rows; row += tall) multiply_tile<Math, tall, Vectors>(p, row);
  for (; row + 4 <= rows; row += 4) multiply_tile<Math, 4, Vectors>(p, row);
  for (; row + 2 <= rows; row += 2) multiply_tile<Math, 2, Vectors>(p, row);
  if (row < rows) multiply_tile<Math, 1, Vectors>(p, row);
}

template <class Math, class R = typename Math::Word>
[[gnu::flatten, gnu::noinline]] void multiply_long_row(const Product<R>& p) {
  multiply_tile<Math, 1, long_vectors>(p, 0);
}

// Copies a panel of b, so that its rows are whole, aligned and adjacent vectors.
template <class R>
void copy_panel(Product<R>& p, R* room) {
  const Index step = round_up(p.c.columns, lanes<R>);
  for (Index k = 0; k < p.depth; ++k) {
    const R* from = p.b.data + k * p.b.depth_step;
    for_vectors<R>(p.c.columns, [=](Index i, auto part) { store(room + k * step + i, part.load(from + i)); });
  }
  p.b = {room, 0, step, true};
}

// Whether a vector that is read past the end of a row of b, among the first `depth`, meets only later rows.
template <class R>
NNL_INLINE bool later_rows_pad(const Product<R>& p, Index depth) {
  return p.b.column_step == 1 && p.b.depth_step == p.c.columns && (p.depth - depth) * p.c.columns >= lanes<R>;
}

template <class Math, class R = typename Math::Word>
void multiply(const Product<R>& whole) {
  constexpr Index rows_that_repay_a_copy = 48;
  alignas(64) R room[run_depth * panel_columns<R>];
  const bool scattered = whole.b.depth_step > 2 * panel_columns<R> && whole.c.rows >= rows_that_repay_a_copy;
  const Index depth =
      whole.depth <= run_depth ? run_depth : ceil_div(whole.depth, ceil_div(whole.depth, run_depth));
  for (Index k = 0; k < whole.depth; k += depth) {
    Product<R> run = run_of(whole, k, smaller(depth, whole.depth - k));
    if (whole.c.rows < rows_that_repay_a_copy && later_rows_pad(whole, k + run.depth)) run.b.padded = true;
    Index column = 0;
    if constexpr (skips_zeros) {
      if (repays_skipping(run)) column = multiply_sparse<Math>(run);
    }
    // One row of sums leaves registers for more columns, where b has them side by side.
    if (run.c.rows == 1 && run.b.column_step == 1 && !Math::pairs) {
      for (; column + long_columns<R> <= run.c.columns; column += long_columns<R>) {
        multiply_long_row<Math>(panel_of(run, column, long_columns<R>));
      }
    }
    for (; column < run.c.columns; column += panel_columns<R>) {
      Product<R> p = panel_of(run, column, smaller(panel_columns<R>, run.c.columns - column));
      if (scattered || (!p.b.padded && p.c.columns % lanes<R> != 0)) copy_panel(p, room);
      multiply_panel<Math, panel_vectors>(p);
    }
  }
}

}  // namespace nnlayers::detail::cpu::NNL_SET
