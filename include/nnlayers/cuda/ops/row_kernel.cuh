#pragma once

#include <bit>

#include <nnlayers/cuda/ops/runs.cuh>

// Operations that need a whole row. 2^lane_bits neighbouring threads share a row: part of a warp for a short
// one, and a whole block for one that needs more than a warp.

namespace nnlayers::detail::ops {

inline constexpr int most_row_threads = 1024;

template <int Length, int Count>
inline constexpr int held_runs = Length == 1  ? 8
                                 : Count == 1 ? 4
                                              : 2;

struct RowTeam {
  int lane_bits;
  Index runs;  // in a row
  float narrow_share;
  double share;  // 1 / width; cards with slow f64 need not convert it
};

// A thread's part of a row. Its first runs are read once and held in registers, which covers rows of up to
// 32 KB; any further ones are read again by each pass. See math/row_formulas.hpp.
template <class T, int Count, int Length>
class HeldRow {
  using R = Real<T>;
  using Runs = InputRuns<R, T, Count, Length>;
  static constexpr int held = held_runs<Length, Count>;

 public:
  using value_type = R;

  // Threads past the last row have no runs, but still take part in the shuffles.
  __device__ __forceinline__ HeldRow(const Strided<T>& y, const StridedInputs<T, Count>& x,
                                     const RowTeam& team, Index row)
      : y_(y),
        x_(x),
        team_(team),
        row_(row),
        lanes_(1 << team.lane_bits),
        lane_(static_cast<int>(threadIdx.x) & (lanes_ - 1)),
        runs_(row < y.rows ? team.runs : 0) {
    NNL_UNROLL
    for (int i = 0; i < held; ++i) {
      const int run = lane_ + i * lanes_;
      // A thread that lacks the run loads the matrix's first instead, so that no branch parts the loads.
      held_[i].load(x, {{run < runs_ ? row : 0, run < runs_ ? run * Length : 0}});
    }
  }

  __device__ R share() const { return std::is_same_v<R, float> ? R(team_.narrow_share) : R(team_.share); }
  __device__ R first() const { return static_cast<R>(x_.at[0](runs_ > 0 ? row_ : 0, 0)); }

  template <class F>
  __device__ __forceinline__ R sum(F f) const {
    return reduce(R(0), f, Plus{});
  }

  template <class F>
  __device__ __forceinline__ R max(F f) const {
    return reduce(R(-INFINITY), f, [](R a, R b) { return fmax(a, b); });
  }

  template <class F>
  __device__ __forceinline__ void set(F f) const {
    each([&](const Runs& runs) {
      ElementRun<T, Length>::store(&y_(row_, runs.spot.first.column),
                                   [&](int i) { return runs.apply(f, x_.positions, i); });
    });
  }

 private:
  // The same in all of the row's threads.
  template <class Map, class Combine>
  __device__ __forceinline__ R reduce(R own, const Map& map, const Combine& combine) const {
    each([&](const Runs& runs) { own = runs.fold(own, map, combine, x_.positions); });
    own = combine_lanes(own, lanes_, combine);
    if (lanes_ <= warp_size) return own;
    __shared__ R of_warp[warp_size];
    __syncthreads();  // the last reduction's values have been read
    if (lane_ % warp_size == 0) of_warp[lane_ / warp_size] = own;
    __syncthreads();
    const int warps = lanes_ / warp_size;
    return combine_lanes(of_warp[lane_ & (warps - 1)], warps, combine);
  }

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    NNL_UNROLL
    for (int i = 0; i < held; ++i) {
      if (lane_ + i * lanes_ < runs_) visit(held_[i]);
    }
#pragma unroll 1
    for (Index run = lane_ + held * lanes_; run < runs_; run += lanes_) {
      Runs runs;
      runs.load(x_, {{row_, run * Length}});
      visit(runs);
    }
  }

  const Strided<T>& y_;
  const StridedInputs<T, Count>& x_;
  const RowTeam& team_;
  Index row_;
  int lanes_;
  int lane_;
  Index runs_;
  Runs held_[held];
};

// Requires: rows and columns; y is apart from the inputs, or is one of them exactly.
// Sync:     a row of more than a warp has its block to itself, and meets at block barriers.
template <int Length, class Formula, class T, int Count>
__global__ __launch_bounds__(most_row_threads) void row_kernel(Formula formula, Strided<T> y,
                                                               StridedInputs<T, Count> x, RowTeam team,
                                                               Index first_row) {
  await_earlier_kernels();
  const Index row = first_row + (grid_thread() >> team.lane_bits);
  const HeldRow<T, Count, Length> held(y, x, team, row);
  formula(held);
}

template <int Length, class Formula, class T, int Count>
void launch_rows(const Cuda& device, const Formula& formula, Strided<T> y, const StridedInputs<T, Count>& x) {
  constexpr int least_threads = 256;
  constexpr Index most_blocks = Index{1} << 30;
  const Index runs = x.positions.columns / Length;
  const auto lanes = std::bit_ceil(
      static_cast<unsigned>(std::min<Index>(ceil_div(runs, held_runs<Length, Count>), most_row_threads)));
  const double share = 1 / static_cast<double>(x.positions.columns);
  const RowTeam team{std::countr_zero(lanes), runs, static_cast<float>(share), share};
  const int threads = lanes > warp_size ? static_cast<int>(lanes) : least_threads;
  const Index per_block = threads >> team.lane_bits;
  for (Index first = 0; first < y.rows; first += most_blocks * per_block) {
    const auto blocks = static_cast<unsigned>(std::min(ceil_div(y.rows - first, per_block), most_blocks));
    launch(device, row_kernel<Length, Formula, T, Count>, {blocks, threads}, formula, y, x, team, first);
  }
}

template <class Formula, class T, int Count>
void run_rows(const Cuda& device, const Formula& formula, Strided<T> y, const StridedInputs<T, Count>& x) {
  constexpr int length = full_length<T>;
  if (x.positions.size() == 0) return;
  if (allows_runs<length>(y) && allows_runs<length, Repeats::none>(x) && x.positions.columns % length == 0)
    return launch_rows<length>(device, formula, y, x);
  launch_rows<1>(device, formula, y, x);
}

}  // namespace nnlayers::detail::ops
