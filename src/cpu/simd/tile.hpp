#pragma once

#include "simd/precisions.hpp"

// A tile of a product's sums, held in registers, and the parts that a product is cut into.

namespace nnlayers::detail::cpu::NNL_SET {

inline constexpr int panel_vectors = vector_registers / 8;

template <class R>
inline constexpr Index panel_columns = Index{panel_vectors} * lanes<R>;

// One row of sums needs this many vectors to keep the multipliers busy.
inline constexpr int long_vectors = 8;

template <class R>
inline constexpr Index long_columns = Index{long_vectors} * lanes<R>;

// Longer sums are cut into runs that each start from zero, which also bounds their rounding error.
inline constexpr Index run_depth = 128;

template <Index Count, class R>
NNL_INLINE void prefetch(const R* data) {
  NNL_UNROLL
  for (Index i = 0; i < Count; i += 64 / sizeof(R)) __builtin_prefetch(data + i);
}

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

  NNL_INLINE void store_row(R* to)
    requires(Rows == 1)
  {
    for_each({}, [&](V sum, int, int column, auto) { store(to + column, sum); });
  }

  NNL_INLINE void activate(Fused activation) {
    with_activation<R>(activation, [&]<class A>(A) __attribute__((always_inline)) {
      for_each({}, [](V& sum, int, int, auto) { sum = A::value(sum); });
    });
  }

  // With few sums, each would wait on its own last step. Several copies of the tile take turns instead.
  static constexpr int copies = Rows * Vectors >= 7 ? 1 : Rows * Vectors >= 3 ? 2 : 4;

  // Calls `body(tiles)`, which adds to any of the copies, and then adds those up.
  template <class Body>
  NNL_INLINE void in_turns(Body body) {
    Tile tiles[copies];
    tiles[0] = *this;
    NNL_UNROLL
    for (int i = 1; i < copies; ++i) tiles[i].start(nullptr, {});
    body(tiles);
    NNL_UNROLL
    for (int half = copies / 2; half > 0; half /= 2) {
      NNL_UNROLL
      for (int i = 0; i < half; ++i) tiles[i].add(tiles[i + half]);
    }
    *this = tiles[0];
  }

  // Calls `step(tile)` this many times.
  template <class Step>
  NNL_INLINE void add_steps(Index depth, Step step) {
    if constexpr (copies > 1) {
      in_turns([&](auto& tiles) {
        for (; depth >= copies; depth -= copies) {
          NNL_UNROLL
          for (Tile& tile : tiles) step(tile);
        }
      });
    }
    for (Index k = 0; k < depth; ++k) step(*this);
  }
};

// Writes a tile whose sums are complete to c, from row `first` on.
template <class Math, int Rows, int Vectors, class R>
NNL_INLINE void finish(Tile<Math, Rows, Vectors>& tile, const Product<R>& p, Index first, Part<R> last) {
  using V = Vector<R>;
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

// Some terms of each sum. The first run brings the bias, and the last the activation.
template <class R>
NNL_INLINE Product<R> run_of(Product<R> p, Index first, Index count) {
  p.a.data += first * p.a.depth_step;
  p.b.data += first * p.b.depth_step;
  if (first > 0) {
    p.write = Write::add;
    p.bias = nullptr;
  }
  if (first + count < p.depth) {
    p.activation = Fused::identity;
    p.words.data = nullptr;
  }
  p.depth = count;
  return p;
}

// Some columns of c, from the start of a panel on.
template <class R>
NNL_INLINE Product<R> panel_of(Product<R> p, Index first, Index count) {
  p.b.data += first * p.b.column_step;
  p.c.data += first;
  p.c.columns = count;
  if (p.bias != nullptr) p.bias += first;
  if (p.activated.data != nullptr) p.activated.data += first;
  if (p.words.data != nullptr) p.words.data += first / 2;
  return p;
}

}  // namespace nnlayers::detail::cpu::NNL_SET
