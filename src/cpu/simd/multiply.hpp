#pragma once

#include "simd/precisions.hpp"

// The matrix product. A panel of b, a few vectors wide, stays in the first-level cache while tiles of c are
// summed in registers: each step broadcasts one word of a for each row, and loads one row of the panel.

namespace nnlayers::detail::cpu::NNL_SET {

inline constexpr int panel_vectors = vector_registers / 8;

template <class R>
inline constexpr Index panel_columns = Index{panel_vectors} * lanes<R>;

// Longer sums are cut into runs that each start from zero, which also bounds their rounding error.
inline constexpr Index run_depth = 128;

// Calls `body(A{})` with the activation's type, unless it is the identity.
template <class R, class Body>
NNL_INLINE void with_activation(Fused activation, Body body) {
  if (activation == Fused::relu) body(Relu{});
  if constexpr (std::is_same_v<R, f32>) {
    if (activation == Fused::tanh) body(Tanh{});
  }
}

template <class Math, int Rows, int Vectors>
struct Tile {
  using R = typename Math::Word;
  using V = Vector<R>;

  V sums[Rows][Vectors];

  // Calls `body(sum, row, column, Whole or Part)` on each vector.
  template <class Body>
  NNL_INLINE void for_each(Part<R> last, Body body) {
    NNL_UNROLL
    for (int row = 0; row < Rows; ++row) {
      NNL_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) body(sums[row][v], row, v * lanes<R>, Whole<R>{});
      body(sums[row][Vectors - 1], row, (Vectors - 1) * lanes<R>, last);
    }
  }

  // Calls `body(sum, address, Whole or Part)` on each vector, with its place in a matrix.
  template <class T, class Body>
  NNL_INLINE void over(Matrix<T> matrix, Index first, Part<R> last, Body body) {
    T* address = matrix.row(first);
    for_each(last, [&](V& sum, int row, int column, auto part) {
      if (column == 0 && row > 0) address += matrix.stride;
      if (column == 0) asm("" : "+r"(address));  // or GCC computes every address ahead, and spills them
      body(sum, address + column, part);
    });
  }

  NNL_INLINE void start(const R* bias, Part<R> last) {
    if (bias == nullptr) return for_each(last, [](V& sum, int, int, auto) { sum = V(R(0)); });
    for_each(last, [&](V& sum, int row, int column, auto part) {
      sum = row == 0 ? part.load(bias + column) : sums[0][column / lanes<R>];
    });
  }

  NNL_INLINE void add_step(const R* a, Index row_step, const R* b) {
    V right[Vectors];
    NNL_UNROLL
    for (int v = 0; v < Vectors; ++v) right[v] = load(b + v * lanes<R>);
    NNL_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const V left(a[row * row_step]);
      NNL_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[row][v] = Math::multiply_add(left, right[v], sums[row][v]);
    }
  }

  NNL_INLINE void add(const Tile& other) {
    for_each({}, [&](V& sum, int row, int column, auto) { sum += other.sums[row][column / lanes<R>]; });
  }

  NNL_INLINE void activate(Fused activation) {
    with_activation<R>(activation, [&]<class A>(A) __attribute__((always_inline)) {
      for_each({}, [](V& sum, int, int, auto) { sum = A::value(sum); });
    });
  }

  // Calls `step(tile, k)` for each k in turn.
  template <class Step>
  NNL_INLINE void add_steps(Index depth, Step step) {
    // With few sums, each would wait on its own last step. Several copies of the tile take turns instead.
    constexpr int copies = Rows * Vectors >= 8 ? 1 : Rows * Vectors >= 3 ? 2 : 4;
    Index k = 0;
    if constexpr (copies > 1) {
      Tile others[copies - 1];
      NNL_UNROLL
      for (Tile& other : others) other.start(nullptr, {});
      for (; k + copies <= depth; k += copies) {
        step(*this, k);
        NNL_UNROLL
        for (int i = 1; i < copies; ++i) step(others[i - 1], k + i);
      }
      NNL_UNROLL
      for (const Tile& other : others) add(other);
    }
    for (; k < depth; ++k) step(*this, k);
  }
};

// `Rows` rows, from `first` on, of a product that is one panel wide and one run deep.
template <class Math, int Rows, int Vectors, class R = typename Math::Word>
NNL_INLINE void multiply_tile(const Product<R>& p, Index first) {
  using V = Vector<R>;
  const Part<R> last{static_cast<int>(p.c.columns) - (Vectors - 1) * lanes<R>};
  Tile<Math, Rows, Vectors> tile;
  tile.start(p.bias, last);
  const R* a = p.a.data + first * p.a.row_step;
  const R* b = p.b.data;
  tile.add_steps(p.depth, [&](auto& sums, Index) {
    sums.add_step(a, p.a.row_step, b);
    a += p.a.depth_step;
    b += p.b.depth_step;
  });

  if (p.write == Write::add) {
    tile.over(p.c, first, last, [](V& sum, const R* c, auto part) { sum += part.load(c); });
  }
  if (p.activated.data == nullptr) {
    tile.activate(p.activation);
  } else {
    with_activation<R>(p.activation, [&]<class A>(A) __attribute__((always_inline)) {
      tile.over(p.activated, first, last,
                [](V& sum, const R* y, auto part) { sum *= A::slope(part.load(y)); });
    });
  }
  if constexpr (Math::pairs) {
    if (p.words.data != nullptr) {
      NNL_UNROLL
      for (int row = 0; row < Rows; ++row) Math::store_pairs(p.words.row(first + row), tile.sums[row], last);
      if (p.only_words) return;
    }
  }
  tile.over(p.c, first, last, [](V& sum, R* c, auto part) { part.store(c, sum); });
}

template <class Math, int Vectors, class R = typename Math::Word>
[[gnu::flatten, gnu::noinline]] void multiply_panel(const Product<R>& p) {
  if constexpr (Vectors > 1) {
    if (p.c.columns <= (Vectors - 1) * lanes<R>) return multiply_panel<Math, Vectors - 1>(p);
  }
  constexpr int tall = Vectors == panel_vectors ? 6 : 8;
  const Index rows = p.c.rows;
  // Two tiles of 4 rows keep the multipliers busier than one of 6 and one of 2.
  const Index tall_rows = rows - rows % tall - (tall == 6 && rows % tall == 2 && rows > tall ? tall : 0);
  Index row = 0;
  for (; row < tall_rows; row += tall) multiply_tile<Math, tall, Vectors>(p, row);
  for (; row + 4 <= rows; row += 4) multiply_tile<Math, 4, Vectors>(p, row);
  for (; row + 2 <= rows; row += 2) multiply_tile<Math, 2, Vectors>(p, row);
  if (row < rows) multiply_tile<Math, 1, Vectors>(p, row);
}

inline constexpr int long_vectors = 8;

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

template <class Math, class R = typename Math::Word>
void multiply(const Product<R>& whole) {
  constexpr Index rows_that_repay_a_copy = 48;
  alignas(64) R room[run_depth * panel_columns<R>];
  const bool scattered = whole.b.depth_step > 2 * panel_columns<R> && whole.c.rows >= rows_that_repay_a_copy;
  const Index depth =
      whole.depth <= run_depth ? run_depth : ceil_div(whole.depth, ceil_div(whole.depth, run_depth));
  Product<R> p = whole;
  for (Index k = 0; k < whole.depth; k += depth) {
    const bool ends = k + depth >= whole.depth;
    p.a.data = whole.a.data + k * whole.a.depth_step;
    p.depth = smaller(depth, whole.depth - k);
    p.write = k == 0 ? whole.write : Write::add;
    p.activation = ends ? whole.activation : Fused::identity;
    for (Index column = 0; column < whole.c.columns; column += p.c.columns) {
      // One row of sums leaves registers for more columns, where b has them side by side.
      const bool is_long = whole.c.rows == 1 && whole.b.column_step == 1 && !Math::pairs &&
                           whole.c.columns - column >= long_vectors * lanes<R>;
      p.b = whole.b;
      p.b.data += column * p.b.column_step + k * p.b.depth_step;
      p.c.data = whole.c.data + column;
      p.c.columns = is_long ? long_vectors * lanes<R> : smaller(panel_columns<R>, whole.c.columns - column);
      p.bias = k == 0 && whole.bias ? whole.bias + column : nullptr;
      p.activated.data = whole.activated.data ? whole.activated.data + column : nullptr;
      p.words.data = ends && whole.words.data ? whole.words.data + column / 2 : nullptr;
      if (is_long) {
        multiply_long_row<Math>(p);
        continue;
      }
      if (scattered || (!p.b.padded && p.c.columns % lanes<R> != 0)) copy_panel(p, room);
      multiply_panel<Math, panel_vectors>(p);
    }
  }
}

}  // namespace nnlayers::detail::cpu::NNL_SET
