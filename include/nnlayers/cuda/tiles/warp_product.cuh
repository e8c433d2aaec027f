#pragma once

#include <nnlayers/cuda/tiles/full_tiles.cuh>
#include <nnlayers/cuda/tiles/half_instructions.cuh>
#include <nnlayers/cuda/tiles/warp_operand.cuh>

// An f32 product that one warp makes by itself, from sm_80. It suits products so small that latency bounds
// them.

namespace nnlayers::detail {

// A tile's sums in shared memory, skewed against bank conflicts. Each row has a run to spare.
template <class R, int Rows, int Columns>
struct SharedSums {
  Run<R, 4> runs[Rows * (Columns / 4 + 1) + Rows / 4];

  __device__ Run<R, 4>& run(int row, int index) { return runs[row * (Columns / 4 + 1) + row / 4 + index]; }
  __device__ R& at(int row, int column) { return run(row, column / 4).at[column % 4]; }

  // The same run of the first `count` of some tiles that lie side by side, added up.
  template <int Most>
  __device__ __forceinline__ static Run<R, 4> total(SharedSums* tiles, int count, int row, int index) {
    Run<R, 4> sum = tiles->run(row, index);
    NNL_UNROLL
    for (int other = 1; other < Most; ++other) {
      if (other < count) sum = sum + tiles[other].run(row, index);
    }
    return sum;
  }
};

// The steps of a sum that one warp takes: those at `first`, `first + advance` and so on.
struct WarpShare {
  int first;
  int advance;
};

// A warp's tile of sums. Operands are rounded to `Left` and `Right` as they are used.
template <int Rows, int Columns, class Left = f32, class Right = f32>
class WarpSums {
  static_assert(Rows % 16 == 0);

 public:
  // Loads each piece again as soon as it has been used. Loads in one burst would fill the memory queue, and
  // the warp could not multiply until that had drained.
  __device__ __forceinline__ void add_rolling(const auto& left, const auto& right, WarpShare share,
                                              int depth) {
    WarpStep<Rows> next_lefts = left.load(share.first);
    WarpStep<Columns> rights = right.load(share.first);
#pragma unroll 1
    for (int next = share.first + share.advance; next - share.advance < depth; next += share.advance) {
      const WarpStep<Rows> lefts = next_lefts;
      next_lefts = left.load(next);
      issue_loads();
      add_step(lefts, rights, [&](auto first, auto length) {
        right.template load_piece<first.value, length.value>(rights, next);
        issue_loads();
      });
    }
  }

  // Loads `Together` steps, and then uses them; `turns` times. Steps past the depth add nothing.
  template <int Together>
  __device__ __forceinline__ void add_in_turns(const auto& left, const auto& right, WarpShare share,
                                               int turns) {
#pragma unroll 1
    for (int turn = 0, term = share.first; turn < turns; ++turn) {
      WarpStep<Rows> lefts[Together];
      WarpStep<Columns> rights[Together];
      NNL_UNROLL
      for (int s = 0; s < Together; ++s, term += share.advance) {
        rights[s] = right.load(term);
        lefts[s] = left.load(term);
      }
      issue_loads();
      NNL_UNROLL
      for (int s = 0; s < Together; ++s) add_step(lefts[s], rights[s], [](auto, auto) {});
    }
  }

  __device__ __forceinline__ void store(SharedSums<float, Rows, Columns>& memory) const {
    NNL_UNROLL
    for (int i = 0; i < Rows / 8; ++i) {
      QuadLines<Columns>::each_piece([&](auto first, auto length) {
        using Stored = Run<float, length.value == 1 ? 2 : 4>;
        constexpr int run_length = sizeof(Stored) / sizeof(float);
        NNL_UNROLL
        for (int start = 0; start < 2 * length.value; start += run_length) {
          Stored run;
          NNL_UNROLL
          for (int k = start; k < start + run_length; ++k) {
            run.at[k - start] =
                bands_[i / 2].at[first.value + k % length.value][i % 2 * 2 + k / length.value];
          }
          reinterpret_cast<Stored&>(
              memory.at(QuadLines<Rows>::line(quad(), i),
                        QuadLines<Columns>::line(2 * quad_lane(), first.value) + start)) = run;
        }
      });
    }
  }

  // Starts each row's spare run with the sum of that row of the left operand.
  __device__ __forceinline__ void store_row_sums(SharedSums<float, Rows, Columns>& memory) const {
    NNL_UNROLL
    for (int i = 0; i < Rows / 8; ++i) {
      const float total = quad_sum(row_sums_[i]);
      if (quad_lane() == 0) memory.at(QuadLines<Rows>::line(quad(), i), Columns) = total;
    }
  }

 private:
  // Calls done(first, length) as it finishes with each piece of the right operand.
  template <class Done>
  __device__ __forceinline__ void add_step(WarpStep<Rows> left, WarpStep<Columns> right, Done done) {
    left.each([](float& value) { value = as_operand<Left>(value); });
    right.each([](float& value) { value = as_operand<Right>(value); });
    full::Tf32Pair pairs[Rows / 16][2];
    NNL_UNROLL
    for (int i = 0; i < Rows / 8; ++i) {
      pairs[i / 2][i % 2].split(left.at + i / 2 * 2, i % 2 * 2);
      row_sums_[i] += (left.at[i][0] + left.at[i][1]) + (left.at[i][2] + left.at[i][3]);
    }
    QuadLines<Columns>::each_piece([&](auto first, auto length) {
      NNL_UNROLL
      for (int band = 0; band < Rows / 16; ++band) {
        Sums<float, 8 * length.value> product{};
        // A 16-bit network's operands all fit in a head.
        full::multiply_add_by_warp<!Half<Right>>(product, pairs[band], [&](int part, int block, int slice) {
          const float value = right.at[first.value + block][slice];
          return part == 0 ? value : rest_of(value);
        });
        product.each(
            [&](float sum, int block, int element) { bands_[band].at[first.value + block][element] += sum; });
      }
      done(first, length);
    });
  }

  Sums<float, Columns> bands_[Rows / 16] = {};
  float row_sums_[Rows / 8] = {};
};

}  // namespace nnlayers::detail
