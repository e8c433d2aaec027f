#pragma once

#include <algorithm>
#include <utility>

#include <nnlayers/cpu/sweep.hpp>
#include <nnlayers/math/elementwise.hpp>

namespace nnlayers::detail::cpu {

// The members of Kernels<Cpu> that operations are made of.
struct OperationKernels {
  template <class F, class Out, class T, int Count>
  static void transform(const Cpu& device, const F& f, Strided<Out> y, const StridedInputs<T, Count>& x) {
    using R = WiderReal<Out, T>;
    Sweep sweep = sweep_for<F>(x, y);
    using Held = std::conditional_t<
        std::is_same_v<Out, T> && RowFormulas<T>::template position_of<EachElement<F, Count>> >= 0, T, R>;
    if constexpr (constexpr int which = RowFormulas<Held>::template position_of<EachElement<F, Count>>;
                  which >= 0) {
      const EachElement<F, Count> formula{f};
      sweep.only_copies = std::is_same_v<F, ops::Same> || std::is_same_v<F, ops::Constant<R>>;
      sweep.spreads_column = spreads_column<EachElement<F, Count>>;
      Sweeps<Held>::run(device, sweep, which, &formula);
    } else if constexpr (ops::OfActivation<F>) {
      activate(device, sweep, activation_call<typename F::activation, R>());
    } else {
      for_each_piece<R>(device, sweep, [&](const Piece<R>& piece) {
        for (Index row = 0; row < piece.y.rows; ++row) {
          fill_row(piece.y.row(row), piece.y.columns,
                   along_row(f, piece, row, std::make_integer_sequence<int, Count>{}));
        }
      });
    }
  }

  template <class F, class T>
  static void transform_rows(const Cpu& device, const F& formula, Strided<T> y,
                             const StridedInputs<T, F::inputs>& x) {
    Sweeps<Real<T>>::run(device, Sweep(x, y).in_whole_rows(), RowFormulas<Real<T>>::template position_of<F>,
                         &formula);
  }

  template <class Reduction, class Out, class T, int Count>
  static void reduce(const Cpu& device, const Reduction& reduction, Out* result,
                     const StridedInputs<T, Count>& x) {
    using Partial = decltype(reduction.identity);
    struct alignas(64) {
      Partial value;
    } of_task[most_threads];
    const int tasks = device.threads();
    for (int task = 0; task < tasks; ++task) of_task[task].value = reduction.identity;
    using Held = std::conditional_t<RowReductions<T>::template position_of<Reduction> >= 0, T, Real<T>>;
    const auto reduce_row = row_reducer<Held, Count>(device, reduction);
    const Sweep sweep = sweep_for<decltype(reduction.map)>(x);
    for_each_piece<Held>(device, sweep, [&](const Piece<Held>& piece) {
      Partial sum = reduction.identity;
      for (Index row = 0; row < piece.positions.rows; ++row)
        sum = reduction.combine(sum, reduce_row(piece, row));
      of_task[piece.task].value = reduction.combine(of_task[piece.task].value, sum);
    });
    Partial total = reduction.identity;
    for (int task = 0; task < tasks; ++task) total = reduction.combine(total, of_task[task].value);
    *result = to_element<Out>(reduction.finish(total));
  }

  template <class Reduction, class Out, class T, int Count>
  static void reduce_rows(const Cpu& device, const Reduction& reduction, Strided<Out> y,
                          const StridedInputs<T, Count>& x) {
    const auto reduce_row = row_reducer<Real<T>, Count>(device, reduction);
    for_each_piece<Real<T>>(device, Sweep(x).in_whole_rows(), [&](const Piece<Real<T>>& piece) {
      for (Index row = 0; row < piece.positions.rows; ++row) {
        y(piece.first_row + row, 0) = to_element<Out>(reduction.finish(reduce_row(piece, row)));
      }
    });
  }

  template <class F>
  static void for_each(const Cpu& device, Index count, const F& f) {
    if (count == 1) return f(0);
    for_each_piece<f32>(device, Sweep(StridedInputs<f32, 0>{{1, count}, {}}), [&](const Piece<f32>& piece) {
      for (Index i = 0; i < piece.positions.columns; ++i) f(piece.first_position + i);
    });
  }

 private:
  // Unless F asks for positions, they need not keep rows apart that lie end to end.
  template <class F, class T, int Count>
  static Sweep sweep_for(StridedInputs<T, Count> x, AnyStrided y = {}) {
    if constexpr (!ops::TakesPosition<F>) {
      x.positions.row_stride = x.positions.column_stride = 0;
      if (x.positions.rows > 1) lengthen_rows(y.data != nullptr ? &y : nullptr, x);
    }
    return Sweep(x, y);
  }

  // Returns a function of a piece and one of its rows.
  template <class R, int Count, class Reduction>
  static auto row_reducer(const Cpu& device, const Reduction& reduction) {
    if constexpr (constexpr int which = RowReductions<R>::template position_of<Reduction>; which >= 0) {
      return [kernel = Sweeps<R>::reduction(device, which)](const Piece<R>& piece, Index row) {
        decltype(Reduction::identity) partial;
        kernel(piece, row, &partial);
        return partial;
      };
    } else {
      return [&reduction](const Piece<R>& piece, Index row) {
        return fold_row<8, Count>(reduction, piece, row);
      };
    }
  }
};

}  // namespace nnlayers::detail::cpu
