#pragma once

#include "simd/tile.hpp"

// The matrix product as dot products, with the vectors along the sum. It wastes no lanes on narrow outputs.

namespace nnlayers::detail::cpu::NNL_SET {

// For sums that fit in `Vectors` vectors, and one packed column of results. There is little work for each
// result, so this keeps b in registers and stores whole vectors. Returns how many rows it has done.
template <class Math, int Vectors, class R = typename Math::Word>
NNL_INLINE Index short_dots(Left<R> a, const R* b, Index depth, Vector<R> bias, R* c, Index rows) {
  constexpr int last = (Vectors - 1) * lanes<R>;
  if constexpr (Vectors > 1) {
    if (depth <= last) return short_dots<Math, Vectors - 1>(a, b, depth, bias, c, rows);
  }
  const Part<R> part = part_of<R>(depth - last);
  const auto vector_of = [&](const R* row, int i) {
    return i + 1 < Vectors ? load(row + i * lanes<R>) : part.load(row + last);
  };
  Vector<R> right[Vectors];
  NNL_UNROLL
  for (int i = 0; i < Vectors; ++i) right[i] = vector_of(b, i);
  Index first = 0;
  for (; first + lanes<R> <= rows; first += lanes<R>) {
    Vector<R> terms[lanes<R>];
    NNL_UNROLL
    for (Vector<R>& term : terms) {
      term = Vector<R>(R(0));
      NNL_UNROLL
      for (int i = 0; i < Vectors; ++i) term = Math::multiply_add(vector_of(a.data, i), right[i], term);
      a.data += a.row_step;
    }
    store(c + first, bias + sums_of_lanes<R>(terms));
  }
  return first;
}

// One dot product for each lane: `Columns` columns from `column` on, by as many rows as that leaves.
template <class Math, int Columns, class R = typename Math::Word>
[[gnu::flatten]] void dot_columns(const Product<R>& p, Index column) {
  using V = Vector<R>;
  constexpr int tile_rows = lanes<R> / Columns;
  const R* const b = p.b.data + column * p.b.column_step;
  alignas(64) R results[lanes<R>];
  for (int i = 0; i < lanes<R>; ++i) results[i] = p.bias ? p.bias[column + i % Columns] : R(0);
  const V bias = load(results);

  Index first = 0;
  constexpr int short_vectors = 4;
  if (Columns == 1 && p.depth <= short_vectors * lanes<R> && p.c.stride == 1 && p.write == Write::overwrite)
    first = short_dots<Math, short_vectors>(p.a, b, p.depth, bias, p.c.data, p.c.rows);
  for (; first < p.c.rows; first += tile_rows) {
    const Index rows = smaller(tile_rows, p.c.rows - first);
    const R* a[tile_rows];  // past the end, the last row is repeated
    NNL_UNROLL
    for (int row = 0; row < tile_rows; ++row)
      a[row] = p.a.data + (first + smaller(row, rows - 1)) * p.a.row_step;
    V totals = bias;
    V earlier(R(0));
    for (Index k = 0; k < p.depth; k += run_depth * lanes<R>) {
      // Adding a thousand runs in turn would round too often.
      if (k % (32 * run_depth * lanes<R>) == 0) earlier += std::exchange(totals, V(R(0)));
      V sums[lanes<R>];
      NNL_UNROLL
      for (V& sum : sums) sum = V(R(0));
      for_vectors<R>(smaller(run_depth * lanes<R>, p.depth - k), [&](Index i, auto part) {
        NNL_UNROLL
        for (int row = 0; row < tile_rows; ++row) {
          const V left = part.load(a[row] + k + i);
          NNL_UNROLL
          for (int j = 0; j < Columns; ++j) {
            V& sum = sums[row * Columns + j];
            sum = Math::multiply_add(left, part.load(b + j * p.b.column_step + k + i), sum);
          }
        }
      });
      totals += sums_of_lanes<R>(sums);
    }
    totals += earlier;
    if (p.write == Write::overwrite && rows == tile_rows) {
      const auto found = native(totals);
      R* c = &p.c(first, column);
      const Index stride = p.c.stride;
      NNL_UNROLL
      for (int row = 0; row < tile_rows; ++row, c += stride) {
        std::memcpy(c, reinterpret_cast<const R*>(&found) + row * Columns, Columns * sizeof(R));
      }
      continue;
    }
    store(results, totals);
    const Matrix<R> c{&p.c(first, column), rows, Columns, p.c.stride};
    for (Index row = 0; row < rows; ++row) {
      R* const found = results + row * Columns;
      for (int j = 0; p.write == Write::add && j < Columns; ++j) found[j] += c(row, j);
      std::memcpy(c.row(row), found, Columns * sizeof(R));
    }
  }
}

template <class Math, class R = typename Math::Word>
void dot(const Product<R>& p) {
  Index column = 0;
  if constexpr (lanes<R> >= 4) {
    for (; column + 4 <= p.c.columns; column += 4) dot_columns<Math, 4>(p, column);
  }
  for (; column + 2 <= p.c.columns; column += 2) dot_columns<Math, 2>(p, column);
  if (column < p.c.columns) dot_columns<Math, 1>(p, column);
}

}  // namespace nnlayers::detail::cpu::NNL_SET
