#pragma once

#include <cstdint>

#include <nnlayers/core/matrix.hpp>
#include <nnlayers/cuda/tiles/sums.cuh>

// Reading and writing a matrix a few elements at a time, whatever its alignment and width.

namespace nnlayers::detail {

// Whether every run of 4 that starts at a multiple of 4 is aligned.
template <class R>
__host__ __device__ bool has_aligned_runs(Matrix<R> matrix) {
  return reinterpret_cast<std::uintptr_t>(matrix.data) % 16 == 0 && matrix.stride % 4 == 0;
}

// Whether each also lies within its row.
template <class R>
__host__ __device__ bool has_whole_runs(Matrix<R> matrix) {
  return has_aligned_runs(matrix) && matrix.columns % 4 == 0;
}

// The first `inside` elements from `at`, then zeros. With `Whole`, that is all of them or none.
template <bool Whole, int Count, class R>
__device__ __forceinline__ Run<R, Count> load_run(const R* at, int inside) {
  Run<R, Count> run{};
  if constexpr (Whole) {
    if (inside > 0) run = *reinterpret_cast<const Run<R, Count>*>(at);
  } else {
    NNL_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i < inside) run.at[i] = at[i];
    }
  }
  return run;
}

template <bool Whole, int Count, class R>
__device__ __forceinline__ void store_run(R* at, int inside, const Run<R, Count>& run) {
  if constexpr (Whole) {
    if (inside > 0) *reinterpret_cast<Run<R, Count>*>(at) = run;
  } else {
    NNL_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i < inside) at[i] = run.at[i];
    }
  }
}

template <class R, int Count>
__device__ __forceinline__ Run<R, Count> operator+(Run<R, Count> sum, const Run<R, Count>& more) {
  NNL_UNROLL
  for (int i = 0; i < Count; ++i) sum.at[i] += more.at[i];
  return sum;
}

// Calls `body` with the condition as a constant, so that one uniform branch covers many loads.
template <class Body>
__device__ __forceinline__ void specialise(bool condition, Body body) {
  if (condition) {
    body(std::true_type{});
  } else {
    body(std::false_type{});
  }
}

// The run that starts at `column`, with zeros for whatever lies outside the matrix.
template <bool Whole, int Count = 4, class R>
__device__ __forceinline__ Run<R, Count> load_run_at(Matrix<const R> matrix, Index row, int column) {
  return load_run<Whole, Count>(&matrix(row, column),
                                row < matrix.rows ? static_cast<int>(matrix.columns) - column : 0);
}

// Keeps the loads before it from sinking to their first use. ptxas moves no access past this instruction,
// which does nothing unless a profiler counts it.
__device__ inline void issue_loads() { asm volatile("pmevent 0;" ::: "memory"); }

// Asks L2 for the line of global memory at this address.
__device__ inline void prefetch_line(const void* at) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(at)));
}

// Asks L2 for some global memory. A whole warpgroup calls it.
__device__ inline void prefetch_bytes(const void* first, int bytes) {
  const std::size_t address = __cvta_generic_to_global(first);
  if constexpr (compiled_capability >= 90) {
    const int skipped = static_cast<int>(-address % 16);
    const int size = (bytes - skipped) / 16 * 16;
    if (thread_in_group() == 0 && size > 0)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0],%1;" ::"l"(address + skipped), "r"(size));
  } else {
    for (int at = 64 * thread_in_group(); at < bytes; at += 64 * group_threads)
      prefetch_line(static_cast<const char*>(first) + at);
  }
}

// Clamps a count of elements left to what an int holds; callers compare it with tile sizes.
__device__ inline int narrow(Index count) {
  return static_cast<int>(max(Index{-1}, min(count, Index{1} << 30)));
}

}  // namespace nnlayers::detail
