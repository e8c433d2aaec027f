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
    if (to.row_stride == 1 && from.column_stride == 1 && to.rows >= lanes<T>) {
      if (to.columns == 2 && from.row_stride == 2)
        return transpose_pairs(from.matrix(), to.transposed().matrix());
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

// Converts at least one group faster than the compiler's loop does, or returns false.
template <class To, class From>
NNL_INLINE bool convert_quickly(To* /*to*/, const From* /*from*/, Index /*count*/) {
  return false;
}

#ifdef __F16C__

// `convert(i)` does 16 elements and flags any NaN. A NaN fails the whole run, since these instructions give
// it other bits than Float16 does.
template <class Convert>
NNL_INLINE bool convert_numbers(Index count, Convert convert) {
  __m256 nans = _mm256_setzero_ps();
  for_groups<conversion_group>(count, [&](Index first) {
    nans = _mm256_or_ps(nans, _mm256_or_ps(convert(first), convert(first + 16)));
  });
  return _mm256_movemask_ps(nans) == 0;
}

template <Half T>
NNL_INLINE bool convert_quickly(f32* to, const T* from, Index count) {
  const auto widen = [=](Index i) {
    const __m128i narrow = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    const __m256 wide = std::is_same_v<T, f16>
                            ? _mm256_cvtph_ps(narrow)
                            : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(narrow), 16));
    _mm256_storeu_ps(to + i, wide);
    return wide;
  };
  const bool numbers = convert_numbers(count, [=](Index i) {
    const __m256 low = widen(i);
    return _mm256_cmp_ps(low, widen(i + 8), _CMP_UNORD_Q);
  });
  return std::is_same_v<T, bf16> || numbers;  // a shift keeps every bit
}

template <Half T>
NNL_INLINE bool convert_quickly(T* to, const f32* from, Index count) {
  return convert_numbers(count, [=](Index i) {
    const __m256 low = _mm256_loadu_ps(from + i);
    const __m256 high = _mm256_loadu_ps(from + i + 8);
    if constexpr (std::is_same_v<T, f16>) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i + 8),
                       _mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT));
    } else {
      const auto rounded = [](__m256 x) {
        return std::bit_cast<__m256i>(round_bits<bf16>(std::bit_cast<Native<std::uint32_t, 8>>(x)) >> 16);
      };
      const __m256i quarters = _mm256_packus_epi32(rounded(low), rounded(high));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i),
                          _mm256_permute4x64_epi64(quarters, _MM_SHUFFLE(3, 1, 2, 0)));
    }
    return _mm256_cmp_ps(low, high, _CMP_UNORD_Q);
  });
}

#endif

template <class To, class From>
[[gnu::noinline, gnu::flatten]] void convert_run(To* to, const From* from, Index count) {
  if (count >= conversion_group && convert_quickly(to, from, count)) return;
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

// Calls `body(Strided<T>)` with x's own element type, which is no wider than R.
template <class R, class Body>
NNL_INLINE void with_element_type(const AnyStrided& x, Body body) {
  for_each_index<ElementTypes::position_of<R> + 1>([&](auto type) {
    using T = ElementTypes::At<decltype(type)::value>;
    if (type == x.type) body(Strided<T>(static_cast<T*>(x.data), x));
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
