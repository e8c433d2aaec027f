#pragma once

#include <nnlayers/cuda/linear.hpp>

#include <nnlayers/cuda/device_float.cuh>
#include <nnlayers/cuda/tiles/runs.cuh>

namespace nnlayers::detail {

// Calls `body(Activation{})` for the activation at `position`.
template <class... Activations, class Body>
__device__ __forceinline__ void with_activation(TypeList<Activations...> /*list*/, int position, Body body) {
  int i = 0;
  (void)((position == i++ && (body(Activations{}), true)) || ...);
}

// A run of a product's result: where it lies, and how much of it lies inside the result.
struct Place {
  Index row;
  Index column;
  int inside;
};

template <class R>
__host__ __device__ bool has_whole_runs(const Epilogue<R>& epilogue) {
  return has_whole_runs(epilogue.result) && has_whole_runs(epilogue.before_activation) &&
         has_whole_runs(epilogue.slope_from) && reinterpret_cast<std::uintptr_t>(epilogue.bias) % 16 == 0;
}

// Applies an epilogue to several runs at once, so that their loads are in flight together, and while
// get_sums(runs) works.
template <Product Kind, int Length, class R, int Count, class GetSums>
__device__ __forceinline__ void finish_runs(const Epilogue<R>& epilogue, bool whole,
                                            const Place (&places)[Count], GetSums get_sums) {
  Run<R, Length> runs[Count] = {};
  const auto each_run = [&](auto visit) {
    specialise(whole, [&](auto is_whole) {
      NNL_UNROLL
      for (int r = 0; r < Count; ++r) visit(is_whole, r, places[r].row, places[r].column, places[r].inside);
    });
  };
  const auto each_value = [&](auto visit) {
    NNL_UNROLL
    for (int i = 0; i < Count * Length; ++i) visit(i / Length, i % Length);
  };
  Run<R, Length> loaded[Count];
  const auto load = [&](Matrix<const R> from) {
    each_run([&](auto is_whole, int r, Index row, Index column, int inside) {
      loaded[r] = load_run<is_whole.value, Length>(&from(row, column), inside);
    });
  };
  const auto add_loaded = [&] { each_value([&](int r, int i) { runs[r].at[i] += loaded[r].at[i]; }); };
  const auto store = [&](Matrix<R> to) {
    each_run([&](auto is_whole, int r, Index row, Index column, int inside) {
      store_run<is_whole.value>(&to(row, column), inside, runs[r]);
    });
  };

  const bool adds_bias = Kind == Product::forward && epilogue.bias != nullptr;
  const bool takes_slope = Kind == Product::backward && epilogue.activation != folded_position<Identity>;
  if (adds_bias) load({epilogue.bias, 0, 0, 0});
  if (takes_slope) load(epilogue.slope_from);
  get_sums(runs);
  if (adds_bias) add_loaded();
  if constexpr (Kind == Product::forward) {
    if (epilogue.before_activation.data != nullptr) store(epilogue.before_activation);
    with_activation(FoldedActivations{}, epilogue.activation, [&]<class A>(A) {
      each_value([&](int r, int i) { runs[r].at[i] = plain(A::value(number_for<A>(runs[r].at[i]))); });
    });
  }
  if (takes_slope) {
    with_activation(FoldedActivations{}, epilogue.activation, [&]<class A>(A) {
      each_value([&](int r, int i) { runs[r].at[i] *= plain(A::slope(number_for<A>(loaded[r].at[i]))); });
    });
  }
  if (epilogue.write == Write::add) {
    load(epilogue.result);
    add_loaded();
  }
  store(epilogue.result);
  if constexpr (Kind == Product::weight_gradient) {
    bool finite = true;
    each_value([&](int r, int i) { finite &= i >= places[r].inside || isfinite(runs[r].at[i]); });
    if (!finite && epilogue.not_finite != nullptr) *epilogue.not_finite = true;
  }
}

template <class R>
__device__ void finish_bias_gradient(const Epilogue<R>& epilogue, Index row, R sum) {
  if (epilogue.write == Write::add) sum += epilogue.bias_gradient[row];
  epilogue.bias_gradient[row] = sum;
  if (!isfinite(sum) && epilogue.not_finite != nullptr) *epilogue.not_finite = true;
}

}  // namespace nnlayers::detail
