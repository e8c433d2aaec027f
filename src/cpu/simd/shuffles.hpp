#pragma once

#include <nnlayers/core/type_list.hpp>

#include "simd/vector.hpp"

// Work across the lanes of vectors.

namespace nnlayers::detail::cpu::NNL_SET {

// Combines all lanes, half with half.
template <class R, int N = lanes<R>, class Combine>
NNL_INLINE R fold(Native<R, N> x, Combine combine) {
  if constexpr (N == 2) {
    return combine(x[0], x[1]);
  } else {
    Native<R, N / 2> halves[2];
    std::memcpy(halves, &x, sizeof x);
    return fold<R, N / 2>(combine(halves[0], halves[1]), combine);
  }
}

template <class R>
NNL_INLINE R sum_of_lanes(Vector<R> x) {
  return fold<R>(native(x), [](auto a, auto b) { return a + b; });
}

template <class R>
NNL_INLINE R max_of_lanes(Vector<R> x) {
  return fold<R>(native(x), [](auto a, auto b) { return a > b ? a : b; });
}

// Lane i of the result is lane Pick(i) of a followed by b.
template <int (*Pick)(int), class R, int... I>
NNL_INLINE Vector<R> shuffle(Vector<R> a, Vector<R> b, std::integer_sequence<int, I...> /*lanes*/) {
  return std::bit_cast<Vector<R>>(__builtin_shufflevector(native(a), native(b), Pick(I)...));
}

template <int Lane>
constexpr int lane_of_each_four(int i) {
  return i / 4 * 4 + Lane;
}

// Fills each of four vectors with one of four numbers, from one load.
NNL_INLINE void broadcast_four(const float* numbers, Vector<float> (&each)[4]) {
#if defined(__AVX512F__)
  const Vector<float> fours = _mm512_broadcast_f32x4(_mm_loadu_ps(numbers));
#elif defined(__AVX__)
  const Vector<float> fours = _mm256_set_m128(_mm_loadu_ps(numbers), _mm_loadu_ps(numbers));
#else
  const Vector<float> fours = load(numbers);
#endif
  constexpr auto all = std::make_integer_sequence<int, lanes<float>>{};
  each[0] = shuffle<lane_of_each_four<0>>(fours, fours, all);
  each[1] = shuffle<lane_of_each_four<1>>(fours, fours, all);
  each[2] = shuffle<lane_of_each_four<2>>(fours, fours, all);
  each[3] = shuffle<lane_of_each_four<3>>(fours, fours, all);
}

// Sees a and b as runs of `Size` lanes. Returns a's and b's even runs in turn, or with `Odd`, their odd ones.
template <int Lanes, int Size, bool Odd>
constexpr int alternate_runs(int i) {
  return (i & ~Size) + (Odd ? Size : 0) + ((i & Size) != 0 ? Lanes : 0);
}

template <int Size, bool Odd, class R>
NNL_INLINE Vector<R> alternate(Vector<R> a, Vector<R> b) {
  return shuffle<alternate_runs<lanes<R>, Size, Odd>>(a, b, std::make_integer_sequence<int, lanes<R>>{});
}

template <class R, int Size = lanes<R> / 2>
NNL_INLINE void transpose(Vector<R> (&square)[lanes<R>]) {
  NNL_UNROLL
  for (int i = 0; i < lanes<R>; ++i) {
    if ((i & Size) != 0) continue;
    const Vector<R> even = alternate<Size, false>(square[i], square[i + Size]);
    square[i + Size] = alternate<Size, true>(square[i], square[i + Size]);
    square[i] = even;
  }
  if constexpr (Size > 1) transpose<R, Size / 2>(square);
}

// Packed triples, such as points or colours. Three and the count of lanes have no common factor, so over
// three vectors each member of the triples falls in every lane once. Blends and one permutation then move it.
template <class R>
struct Triples {
  using V = Vector<R>;
  static constexpr auto all = std::make_integer_sequence<int, lanes<R>>{};

  // Turns three vectors, each of one member, into the packed ones.
  NNL_INLINE static void pack(V (&x)[3]) {
    const V placed[]{shuffle<triple_in_lane<0>>(x[0], x[0], all), shuffle<triple_in_lane<1>>(x[1], x[1], all),
                     shuffle<triple_in_lane<2>>(x[2], x[2], all)};
    for_each_index<3>([&](auto i) { x[i] = blend<true, decltype(i)::value>(placed); });
  }

  NNL_INLINE static void unpack(V (&x)[3]) {
    const V packed[]{x[0], x[1], x[2]};
    for_each_index<3>([&](auto i) {
      const V placed = blend<false, decltype(i)::value>(packed);
      x[i] = shuffle<lane_of_triple<decltype(i)::value>>(placed, placed, all);
    });
  }

 private:
  template <int Member>
  static constexpr int lane_of_triple(int triple) {
    return (3 * triple + Member) % lanes<R>;
  }

  template <int Member>
  static constexpr int triple_in_lane(int lane) {
    int triple = 0;
    while (lane_of_triple<Member>(triple) != lane) ++triple;
    return triple;
  }

  // Picks the second operand's lane wherever this packed vector holds this member.
  template <int Packed, int Member>
  static constexpr int where_held(int lane) {
    return (Packed * lanes<R> + lane) % 3 == Member ? lanes<R> + lane : lane;
  }

  template <bool Packs, int Result>
  NNL_INLINE static V blend(const V (&x)[3]) {
    const V two = shuffle<where_held<Packs ? Result : 1, Packs ? 1 : Result>>(x[0], x[1], all);
    return shuffle<where_held<Packs ? Result : 2, Packs ? 2 : Result>>(two, x[2], all);
  }
};

// Lane i of the result is the sum of the lanes of x[i % Count]. Overwrites x.
template <class R, int Size = 1, int Count>
NNL_INLINE Vector<R> sums_of_lanes(Vector<R> (&x)[Count]) {
  NNL_UNROLL
  for (int i = 0; i < Count; i += 2 * Size) {
    const Vector<R> other = x[(i + Size) % Count];
    x[i] = alternate<Size, false>(x[i], other) + alternate<Size, true>(x[i], other);
  }
  if constexpr (2 * Size < lanes<R>) {
    return sums_of_lanes<R, 2 * Size>(x);
  } else {
    return x[0];
  }
}

// `from` has at most one row for each lane. Each row of `to` is stored through `lanes_of_row`.
template <class R, class Lanes = Whole<R>>
[[gnu::noinline, gnu::flatten]] void transpose_band(Matrix<const R> from, Matrix<R> to,
                                                    Lanes lanes_of_row = {}) {
  for_vectors<R>(from.columns, [&](Index column, auto part) {
    Vector<R> square[lanes<R>];
    NNL_UNROLL
    for (int i = 0; i < lanes<R>; ++i)
      square[i] = i < from.rows ? part.load(&from(i, column)) : Vector<R>(R(0));
    transpose<R>(square);
    NNL_UNROLL
    for (int i = 0; i < lanes<R>; ++i) {
      if (column + i < to.rows) lanes_of_row.store(to.row(column + i), square[i]);
    }
  });
}

}  // namespace nnlayers::detail::cpu::NNL_SET
