#pragma once

#include <cub/util_ptx.cuh>

#include <cstdint>
#include <type_traits>
#include <utility>

#include <nnlayers/core/strided.hpp>
#include <nnlayers/cuda/device_float.cuh>
#include <nnlayers/cuda/launch.cuh>
#include <nnlayers/cuda/user_code.cuh>
#include <nnlayers/math/reductions.hpp>

// Operations read and write runs of `Length` neighbours in a row, each with one instruction. Every kernel is
// built for 16-byte runs and, to serve any strides and alignment, for runs of one element.

namespace nnlayers::detail::ops {

template <class... T>
inline constexpr int full_length = 16 / static_cast<int>(std::max({sizeof(T)...}));

// Whether runs that start at multiples of `Length` can be moved whole.
template <int Length, class T>
bool allows_runs(const Strided<T>& x) {
  return x.column_stride == 1 && (x.rows == 1 || x.row_stride % Length == 0) &&
         reinterpret_cast<std::uintptr_t>(x.data) % (Length * sizeof(T)) == 0;
}

// Which inputs of a kernel repeat a column, whose element it then reads once a run. `any` costs tests and
// registers.
enum class Repeats { none, all_but_first, any };

template <Repeats Which>
NNL_HOST_DEVICE bool repeats(int input, const Layout& x) {
  return Which == Repeats::any ? x.column_stride == 0 : Which == Repeats::all_but_first && input > 0;
}

// Of the first `count` inputs.
template <int Length, Repeats Which, class T, int Count>
bool allows_runs(const StridedInputs<T, Count>& x, int count = Count) {
  for (int i = 0; i != count; ++i) {
    if (repeats<Which>(i, x.at[i]) ? x.at[i].column_stride != 0 : !allows_runs<Length>(x.at[i])) return false;
  }
  return true;
}

struct Place {
  Index row = 0;
  Index column = 0;
};

// Some way down or along a matrix, never both.
struct Step {
  unsigned rows = 0;
  unsigned columns = 0;
};

// Where one of a thread's runs starts. They share `first` and `step`, which shortens the sums for addresses.
struct Spot {
  Place first;
  Step step = {};
  unsigned steps = 0;

  __device__ __forceinline__ Index offset(const Layout& x) const {
    return x.offset(first.row, first.column) + steps * x.offset(step.rows, step.columns);
  }

  template <class T>
  __device__ __forceinline__ T* in(const Strided<T>& x) const {
    using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    Index step_bytes = x.offset(step.rows, step.columns) * Index{sizeof(T)};
    // Otherwise the compiler takes the factor out again, and each address costs five instructions, not two.
    asm("" : "+l"(step_bytes));
    return reinterpret_cast<T*>(reinterpret_cast<Byte*>(&x(first.row, first.column)) + steps * step_bytes);
  }
};

// A run is held as whole words, so that nothing waits for its load until an element is wanted.
template <class T, int Length>
class ElementRun {
 public:
  struct Elements {
    T at[Length];
  };

  __device__ __forceinline__ void load(const T* first) { words_ = *reinterpret_cast<const Words*>(first); }

  // From any alignment.
  __device__ __forceinline__ void gather(const T* first, Index stride) {
    Elements elements;
    NNL_UNROLL
    for (int i = 0; i < Length; ++i) elements.at[i] = first[i * stride];
    words_ = same_bits<Words>(elements);
  }

  // For a repeated element. `spread` must follow, and waits for it, so a thread starts all its loads first.
  __device__ __forceinline__ void load_first(const T* first) {
    if constexpr (Half<T> && Length > 1) {
      const unsigned word = first->bits;
      memcpy(&words_, &word, sizeof word);
    } else {
      const T element = *first;
      memcpy(&words_, &element, sizeof element);
    }
  }

  __device__ __forceinline__ void spread() {
    const T first = (*this)[0];
    Elements repeated;
    NNL_UNROLL
    for (T& element : repeated.at) element = first;
    words_ = same_bits<Words>(repeated);
  }

  __device__ __forceinline__ T operator[](int i) const { return same_bits<Elements>(words_).at[i]; }

  // Stores f(0), f(1) and so on.
  template <class F>
  __device__ __forceinline__ static void store(T* first, F f) {
    Elements elements;
    NNL_UNROLL
    for (int i = 0; i < Length; ++i) elements.at[i] = to_element<T>(f(i));
    *reinterpret_cast<Words*>(first) = same_bits<Words>(elements);
  }

 private:
  static constexpr int bytes = Length * sizeof(T);
  using Words = std::conditional_t<
      Length == 1, T,
      std::conditional_t<bytes == 16, uint4, std::conditional_t<bytes == 8, uint2, unsigned>>>;

  Words words_;
};

// The same run of each input, seen as R.
template <class R, class T, int Count, int Length>
struct InputRuns {
  Spot spot;
  ElementRun<T, Length> of_input[Count > 0 ? Count : 1];

  // The first `Loaded` inputs.
  template <Repeats Which = Repeats::none, int Loaded = Count>
  __device__ __forceinline__ void load(const StridedInputs<T, Count>& x, const Spot& at) {
    spot = at;
    NNL_UNROLL
    for (int i = 0; i != Loaded; ++i) {
      const T* const first = spot.in(x.at[i]);
      Length > 1 && repeats<Which>(i, x.at[i]) ? of_input[i].load_first(first) : of_input[i].load(first);
    }
  }

  template <Repeats Which>
  __device__ __forceinline__ void spread(const StridedInputs<T, Count>& x) {
    NNL_UNROLL
    for (int i = 0; i != Count; ++i) {
      if (Length > 1 && repeats<Which>(i, x.at[i])) of_input[i].spread();
    }
  }

  // `f` at element i of the runs. A user's functor is called straight from device code: see user_code.cuh.
  template <class F>
  __device__ __forceinline__ auto apply(const F& f, const Layout& positions, int i) const {
    if constexpr (OfActivation<F>) expect_on_device<R>(TypeList<typename F::activation>{});
    return apply(f, position(positions, i), i, std::make_integer_sequence<int, Count>{});
  }

  // Combines `own` with each element's term.
  template <class Partial, class Map, class Combine>
  __device__ __forceinline__ Partial fold(Partial own, const Map& map, const Combine& combine,
                                          const Layout& positions) const {
    NNL_UNROLL
    for (int i = 0; i < Length; ++i) own = combine(own, Partial(apply(map, positions, i)));
    return own;
  }

  // Positions rise along a run, so its own winner is found without comparing them.
  template <Contest Kind>
  __device__ __forceinline__ Candidate<R> fold(Candidate<R> own, Enter<Kind> /*map*/, Winner winner,
                                               const Layout& positions) const {
    R best = score_in<Kind>(static_cast<R>(of_input[0][0]));
    int best_at = 0;
    NNL_UNROLL
    for (int i = 1; i < Length; ++i) {
      const R score = score_in<Kind>(static_cast<R>(of_input[0][i]));
      const bool wins = displaces(score, best);
      best = wins ? score : best;
      best_at = wins ? i : best_at;
    }
    return winner(own, {best, position(positions, best_at)});
  }

 private:
  __device__ __forceinline__ Index position(const Layout& positions, int i) const {
    return spot.offset(positions) + i * positions.column_stride;
  }

  template <class F, int... Input>
  __device__ __forceinline__ auto apply(const F& f, [[maybe_unused]] Index position, [[maybe_unused]] int i,
                                        std::integer_sequence<int, Input...> /*inputs*/) const {
    if constexpr (TakesPosition<F>) {
      return f(position, static_cast<R>(of_input[Input][i])...);
    } else if constexpr (OfActivation<F>) {
      return plain(f(number_for<typename F::activation>(static_cast<R>(of_input[Input][i]))...));
    } else {
      return f(static_cast<R>(of_input[Input][i])...);
    }
  }
};

// The runs that a thread reads at once: a step down or along from one another, and less than `room` past the
// first.
struct Turn {
  Place first;
  Step step;
  Index room;

  // Calls `visit(InputRuns, counts)` `Runs` times. Where there is no room it is given the first run again,
  // which does not count: a branch round the loads would let the compiler delay some until others had
  // arrived. The last `Shared` inputs repeat one row, down which the runs go.
  template <class R, int Length, int Runs, Repeats Which, int Shared = 0, class T, int Count, class Visit>
  __device__ __forceinline__ void take(const StridedInputs<T, Count>& x, Visit visit) const {
    InputRuns<R, T, Count, Length> runs[Runs];
    NNL_UNROLL
    for (int i = 0; i < Runs; ++i)
      runs[i].template load<Which, Count - Shared>(x, {first, step, has(i) ? static_cast<unsigned>(i) : 0});
    NNL_UNROLL
    for (int input = Count - Shared; input != Count; ++input) {
      runs[0].of_input[input].gather(&x.at[input](0, first.column), x.at[input].column_stride);
      NNL_UNROLL
      for (int i = 1; i < Runs; ++i) runs[i].of_input[input] = runs[0].of_input[input];
    }
    NNL_UNROLL
    for (int i = 0; i < Runs; ++i) {
      runs[i].template spread<Which>(x);
      visit(runs[i], has(i));
    }
  }

  __device__ __forceinline__ bool has(int i) const {
    return i == 0 || i * (step.rows + step.columns) < static_cast<unsigned>(min(room, Index{1} << 30));
  }
};

// Combines the values of each `lanes` neighbouring threads, or of the warp. Whole warps call it.
template <class Partial, class Combine>
__device__ __forceinline__ Partial combine_lanes(Partial own, int lanes, const Combine& combine) {
  NNL_UNROLL
  for (int apart = 1; apart < warp_size; apart *= 2) {
    if (apart >= lanes) break;
    const int other = static_cast<int>(threadIdx.x % warp_size) ^ apart;
    own = combine(own, cub::ShuffleIndex<warp_size>(own, other, whole_warp));
  }
  return own;
}

}  // namespace nnlayers::detail::ops
