#pragma once

#include "kernel_tables.hpp"
#include "simd/precisions.hpp"
#include "simd/shuffles.hpp"

// Copies between an operation's operands, of any element type and strides, and its row-major pieces.

namespace nnlayers::detail::cpu::NNL_SET {

// Calls `body(first)` for groups that cover `count` elements, which fill at least one. The last group may
// overlap the one before.
template <int Size, class Body>
NNL_INLINE void for_groups(Index count, Body body) {
  for (Index first = 0; first < count - Size; first += Size) body(first);
  body(count - Size);
}

template <class T>
inline constexpr int in_vector = sizeof(Vector<f32>) / sizeof(T);

// Both hold their rows' elements side by side, and neither has a side shorter than a vector.
template <class R>
NNL_INLINE void transpose_all(Matrix<const R> from, Matrix<R> to) {
  for_groups<lanes<R>>(from.rows, [=](Index row) {
    for_groups<lanes<R>>(from.columns, [=](Index column) {
      Vector<R> square[lanes<R>];
      NNL_UNROLL
      for (int i = 0; i < lanes<R>; ++i) square[i] = load(&from(row + i, column));
      transpose<R>(square);
      NNL_UNROLL
      for (int i = 0; i < lanes<R>; ++i) store(&to(column + i, row), square[i]);
    });
  });
}

// The same for rows of up to `Most` elements. The compiler leaves out the shuffles that only more would need.
template <class R, int Most = lanes<R>>
NNL_INLINE void transpose_narrow(Matrix<const R> from, Matrix<R> to) {
  if constexpr (Most > 2) {
    if (from.columns <= Most / 2) return transpose_narrow<R, Most / 2>(from, to);
  }
  const Part<R> part = part_of<R>(from.columns);
  for_groups<lanes<R>>(from.rows, [=](Index row) {
    Vector<R> square[lanes<R>];
    NNL_UNROLL
    for (int i = 0; i < lanes<R>; ++i) square[i] = part.load(from.row(row + i));
    transpose<R>(square);
    NNL_UNROLL
    for (int i = 0; i < Most; ++i) {
      if (i < from.columns) store(&to(i, row), square[i]);
    }
  });
}

// The reverse, into packed rows of up to `Most` elements. Each is stored as a whole vector, whose end the
// later rows overwrite. Returns how many rows it has done, which leaves the last few.
template <class R, int Most = lanes<R>>
NNL_INLINE Index interleave(Matrix<const R> from, Matrix<R> to) {
  if constexpr (Most > 2) {
    if (to.columns <= Most / 2) return interleave<R, Most / 2>(from, to);
  }
  Index row = 0;
  for (; row + 2 * lanes<R> <= to.rows; row += lanes<R>) {
    Vector<R> square[lanes<R>];
    NNL_UNROLL
    for (int i = 0; i < lanes<R>; ++i)
      square[i] = i < Most ? load(&from(smaller(i, to.columns - 1), row)) : square[i % Most];
    transpose<R>(square);
    NNL_UNROLL
    for (int i = 0; i < lanes<R>; ++i) store(to.row(row + i), square[i]);
  }
  return row;
}

template <int First>
constexpr int every_other(int i) {
  return 2 * i + First;
}

// The same for packed pairs, such as points or complex numbers, which whole vectors can load.
template <class R>
NNL_INLINE void transpose_pairs(Matrix<const R> from, Matrix<R> to) {
  constexpr auto all = std::make_integer_sequence<int, lanes<R>>{};
  for_groups<lanes<R>>(from.rows, [=](Index row) {
    const Vector<R> low = load(from.row(row)), high = load(from.row(row) + lanes<R>);
    store(&to(0, row), shuffle<every_other<0>>(low, high, all));
    store(&to(1, row), shuffle<every_other<1>>(low, high, all));
  });
}

// Either way between packed triples and three rows, which are no shorter than a vector.
template <bool Packs, class R>
NNL_INLINE void transpose_triples(Matrix<const R> from, Matrix<R> to) {
  for_groups<lanes<R>>(Packs ? to.rows : from.rows, [=](Index first) {
    Vector<R> x[3];
    NNL_UNROLL
    for (int i = 0; i < 3; ++i) x[i] = load(Packs ? &from(i, first) : from.data + 3 * first + i * lanes<R>);
    Packs ? Triples<R>::pack(x) : Triples<R>::unpack(x);
    NNL_UNROLL
    for (int i = 0; i < 3; ++i) store(Packs ? to.data + 3 * first + i * lanes<R> : &to(i, first), x[i]);
  });
}

// Copies rows that are no shorter than a vector, or with a column stride of 0, fills them.
template <class T>
NNL_INLINE void move_rows(Strided<T> to, Strided<const T> from) {
  using Word = std::conditional_t<Half<T>, std::uint16_t, Bits<T>>;
  for (Index row = 0; row < to.rows; ++row) {
    T* const target = &to(row, 0);
    const T* const source = &from(row, 0);
    auto words = Native<Word, in_vector<T>>{} + std::bit_cast<Word>(*source);
    const auto put = [&](Index i) { std::memcpy(static_cast<void*>(target + i), &words, sizeof words); };
    if (from.column_stride == 0) {
      for_groups<in_vector<T>>(to.columns, put);
    } else {
      for_groups<in_vector<T>>(to.columns, [&](Index i) {
        std::memcpy(&words, source + i, sizeof words);
        put(i);
      });
    }
  }
}

template <class T>
[[gnu::noinline, gnu::flatten]] void move_elements(const Strided<T>& target, const Strided<const T>& source) {
  Strided<T> to = target;
  Strided<const T> from = source;
  const auto turn = [&] {
    to = to.transposed();
    from = from.transposed();
  };
  // The caller's side is walked in memory order; the piece's is in cache.
  if (to.runs_down_columns() || from.runs_down_columns()) turn();
  if (to.column_stride == 1 && from.column_stride <= 1 && to.columns >= in_vector<T>)
    return move_rows(to, from);
  if constexpr (!Half<T>) {
    if (smaller(to.rows, to.columns) >= lanes<T>) {
      if (to.column_stride == 1 && from.row_stride == 1) turn();
      if (to.row_stride == 1 && from.column_stride == 1)
        return transpose_all(from.matrix(), to.transposed().matrix());
    }
    if (to.row_stride == 1 && to.column_stride == to.rows && from.column_stride == 1 && to.rows > 1 &&
        to.rows < lanes<T>) {
      if (to.rows == 3 && to.columns >= lanes<T>)
        return transpose_triples<true>(from.matrix(), to.transposed().matrix());
      const Index done = interleave(from.matrix(), to.transposed().matrix());
      to.data = &to(0, done), from.data = &from(0, done);
      to.columns = from.columns = to.columns - done;
    }
    if (to.row_stride == 1 && from.column_stride == 1 && to.rows >= lanes<T>) {
      if (to.columns == 2 && from.row_stride == 2)
        return transpose_pairs(from.matrix(), to.transposed().matrix());
      if (to.columns == 3 && from.row_stride == 3)
        return transpose_triples<false>(from.matrix(), to.transposed().matrix());
      if constexpr (has_masked_loads) {
        if (to.columns > 1) return transpose_narrow(from.matrix(), to.transposed().matrix());
      }
    }
  }
  if (to.columns < smaller(to.rows, 16)) turn();  // a short loop costs more than its elements
  for (Index row = 0; row < to.rows; ++row) {
#pragma GCC unroll 4
    for (Index i = 0; i < to.columns; ++i) to(row, i) = from(row, i);
  }
}

inline constexpr int conversion_group = 32;

// Like `load_two` and `store_two`, but each keeps the order.
template <class T>
NNL_INLINE TwoVectors load_in_order(const T* from) {
  if constexpr (std::is_same_v<T, bf16>) {
    const auto widen = [](const bf16* some) {
      Native<std::uint16_t, lanes<f32>> narrow;
      std::memcpy(&narrow, some, sizeof narrow);
      return std::bit_cast<Vector<f32>>(__builtin_convertvector(narrow, Words) << 16);
    };
    return {widen(from), widen(from + lanes<f32>)};
  } else {
    return load_two(from);
  }
}

template <class T>
NNL_INLINE void store_in_order(T* to, const TwoVectors& x) {
  if constexpr (std::is_same_v<T, bf16>) {
    using Halves = Native<std::uint16_t, two_vectors>;
    const Halves upper = [&]<int... I>(std::integer_sequence<int, I...>) {
      return __builtin_shufflevector(Halves(round_bits<bf16>(x[0])), Halves(round_bits<bf16>(x[1])),
                                     every_other<1>(I)...);
    }(std::make_integer_sequence<int, two_vectors>{});
    std::memcpy(static_cast<void*>(to), &upper, sizeof upper);
  } else {
    store_two(to, x);
  }
}

// Converts at least one group faster than the compiler's loop does. A NaN fails the whole run, since vectors
// give it other bits than Float16 does.
template <class To, class From>
NNL_INLINE bool convert_quickly(To* to, const From* from, Index count) {
  xsimd::batch_bool<f32> has_nan(false);
  for_groups<conversion_group>(count, [&](Index first) {
    NNL_UNROLL
    for (int i = 0; i < conversion_group; i += two_vectors) {
      prefetch_ahead(from + first + i);
      const TwoVectors x = load_in_order(from + first + i);
      store_in_order(to + first + i, x);
      has_nan = has_nan | xsimd::isnan(x[0] + x[1]);
    }
  });
  return std::is_same_v<From, bf16> || !xsimd::any(has_nan);  // a shift keeps every bit
}

template <class To, class From>
[[gnu::noinline, gnu::flatten]] void convert_run(To* to, const From* from, Index count) {
  if constexpr (std::is_same_v<WiderReal<To, From>, f32>) {
    if (count >= conversion_group && convert_quickly(to, from, count)) return;
  }
  fill_row(to, count, [=](Index i) { return to_element<To>(from[i]); });
}

template <class To, class From>
NNL_INLINE void convert_rows(Matrix<To> to, Matrix<const From> from) {
  if (all_packed(to, from)) return convert_run(to.data, from.data, to.rows * to.columns);
  for (Index row = 0; row < to.rows; ++row) convert_run(to.row(row), from.row(row), to.columns);
}

// Converts between a piece and the caller's elements. Unless those lie in long rows, they pass through a
// packed tile of their own type, so that moving and converting each have a loop that suits them.
template <bool Stages, class R, class T>
NNL_INLINE void exchange(Matrix<R> piece, Strided<T> x) {
  const auto move = [](Strided<T> near, Strided<T> far) {
    Stages ? move_elements<T>(near, far) : move_elements<T>(far, near);
  };
  if constexpr (std::is_same_v<T, R>) {
    move(piece, x);
  } else {
    const auto convert = [](Matrix<R> near, Matrix<T> far) {
      Stages ? convert_rows<R, T>(near, far) : convert_rows<T, R>(far, near);
    };
    if (x.size() == 1 ||
        (x.column_stride == 1 && (x.columns >= conversion_group || x.row_stride == x.columns)))
      return convert(piece, x.matrix());
    constexpr Index tile_size = 4096;
    alignas(64) T room[tile_size];
    const Index width = smaller(x.columns, tile_size / smaller(x.rows, 16));
    const Index height = tile_size / width;
    for (Index row = 0; row < x.rows; row += height) {
      for (Index column = 0; column < x.columns; column += width) {
        const Matrix<T> tile{room, smaller(height, x.rows - row), smaller(width, x.columns - column)};
        const Strided<T> far(&x(row, column), {tile.rows, tile.columns, x.row_stride, x.column_stride});
        if (Stages) move(tile, far);
        convert({&piece(row, column), tile.rows, tile.columns, piece.stride}, tile);
        if (!Stages) move(tile, far);
      }
    }
  }
}

// Calls `body(Strided<T>)` with x's own element type, which is R or, unless R has 16 bits, a narrower one.
template <class R, class Body>
NNL_INLINE void with_element_type(const AnyStrided& x, Body body) {
  for_each_index<Half<R> ? 1 : ElementTypes::position_of<R> + 1>([&](auto type) {
    using T = std::conditional_t<Half<R>, R, ElementTypes::At<decltype(type)::value>>;
    if (x.type == ElementTypes::position_of<T>) body(Strided<T>(static_cast<T*>(x.data), x));
  });
}

template <class R>
[[gnu::flatten]] void stage(const Matrix<R>& piece, const AnyStrided& x) {
  with_element_type<R>(x, [&](auto from) { exchange<true>(piece, from); });
}

// A piece of one element goes to every element of y.
template <class R>
[[gnu::flatten]] void unstage(const AnyStrided& y, const Matrix<R>& piece) {
  with_element_type<R>(y, [&]<class T>(Strided<T> to) {
    if (piece.rows * piece.columns > 1) return exchange<false>(piece, to);
    const T value = to_element<T>(*piece.data);
    move_elements<T>(to, {&value, {to.rows, to.columns, 0, 0}});
  });
}

}  // namespace nnlayers::detail::cpu::NNL_SET
