#pragma once

#include <nnlayers/cuda/fused/group_memory.cuh>

namespace nnlayers::detail {

// The weight gradients of a sweep's layers up to I.
template <class S, int I, bool Exists = (I >= S::first)>
struct WeightSums : WeightSums<S, I - 1> {
  Sums<float, S::template Layer<I>::place.tile_columns> tiles[S::template Layer<I>::place.tiles];
};

template <class S, int I>
struct WeightSums<S, I, false> {};

// A sweep's gradients, summed in one warpgroup's registers over every tile that it meets.
template <class S>
class GradientSums {
  using T = typename S::T;
  static constexpr int last = S::end - 1;

 public:
  // Starts adding layer I's gradients for one tile; the caller commits.
  template <int I, class L = typename S::template Layer<I>>
  __device__ __forceinline__ void add(const GroupMemory<S>& memory) {
    const auto deltas = memory.template deltas<I>().columns();
    const auto inputs = memory.template input<I>().columns();
    NNL_UNROLL
    for (int tile = 0; tile < L::place.tiles; ++tile) {
      const int first = tile * group_rows;
      if constexpr (L::place.transposed) {
        add_product(of_layer<I>().tiles[tile], inputs.from(first, 0), deltas, L::in - first);
      } else {
        add_product(of_layer<I>().tiles[tile], deltas.from(first, 0), inputs, L::out - first);
      }
    }
    NNL_UNROLL
    for (int first = 0; first < (L::has_bias ? L::Out::span : 0); first += group_rows) {
      const int column = L::place.first_bias_column + first / group_rows;
      const auto add_bias = [&](auto& sums, int own_column) {
        add_product(sums, deltas.from(first, 0),
                    Selectors::nth(shared_address(memory.selectors()), own_column), L::out - first);
      };
      if constexpr (S::bias_blocks > 0) {
        add_bias(biases_[column / 8], column % 8);
      } else {
        add_bias(of_layer<last>().tiles[0], column);
      }
    }
  }

  // Calls visit(sums, their first block) on each part.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) {
    unrolled<S::end, S::first>([&](auto i) {
      using L = typename S::template Layer<decltype(i)::value>;
      NNL_UNROLL
      for (int tile = 0; tile < L::place.tiles; ++tile) {
        visit(of_layer<decltype(i)::value>().tiles[tile],
              L::place.first_block + tile * L::place.tile_columns / 8);
      }
    });
    NNL_UNROLL
    for (int block = 0; block < S::bias_blocks; ++block) visit(biases_[block], S::weight_blocks + block);
  }

  __device__ __forceinline__ void pin() {
    if constexpr (Half<T>) each([](auto& sums, int) { wgmma::pin(sums); });
  }

  // Sums leave a block in register order: element e of block b of a group's thread t is slot 4 (128 b + t) +
  // e. Returns the parameter that a slot belongs to, or -1 for padding.
  __device__ static Index parameter_at(int slot) {
    constexpr int first_bias_block =
        S::bias_blocks > 0 ? S::weight_blocks : S::template Layer<last>::place.first_block;
    const int block = slot / (4 * group_threads);
    const int thread = slot / 4 % group_threads;
    const int row = thread / warp_size * 16 + thread % warp_size / 4 + slot % 4 / 2 * 8;
    const int column = thread % 4 * 2 + slot % 2;
    Index parameter = -1;
    unrolled<S::end, S::first>([&](auto i) {
      using L = typename S::template Layer<decltype(i)::value>;
      constexpr int across = L::place.tile_columns / 8;
      const int biased = L::Out::at(
          (8 * (block - first_bias_block) + column - L::place.first_bias_column) * group_rows + row);
      if (L::has_bias && biased >= 0 && biased < L::outputs) parameter = L::bias_at + biased;
      if (const int own = block - L::place.first_block; own >= 0 && own < L::place.tiles * across) {
        const int down = own / across * group_rows + row;
        const int along = own % across * 8 + column;
        const int out = L::Out::at(L::place.transposed ? along : down);
        const int position = L::place.transposed ? down : along;
        const int in = L::is_permuted ? term_in_fragment(position) : L::In::at(position);
        if (out < L::outputs && in < L::inputs) parameter = L::weight_at + out * L::inputs + in;
      }
    });
    return parameter;
  }

 private:
  // Tensor cores round toward zero as they add. That drift is too much for f32, which adds each tile's
  // product on the ordinary units.
  template <int Columns, class Left, class Right>
  __device__ __forceinline__ static void add_product(Sums<float, Columns>& sums, Left left, Right right,
                                                     int rows) {
    if constexpr (Half<T>) {
      multiply_shared<Write::add, T, group_rows>(sums, left, right, rows);
    } else {
      Sums<float, Columns> product{};
      wgmma::pin(product);
      wgmma::begin();
      multiply_shared<Write::add, T, group_rows>(product, left, right, rows);
      wgmma::commit();
      wgmma::wait<0>();
      wgmma::pin(product);
      sums += product;
    }
  }

  template <int I>
  __device__ WeightSums<S, I>& of_layer() {
    return weights_;
  }

  WeightSums<S, last> weights_{};
  Sums<float, 8> biases_[S::bias_blocks > 0 ? S::bias_blocks : 1]{};
};

// The parameter of each slot, where several sweeps' slots lie side by side.
template <class... Sweeps>
struct SlotMap {
  __device__ Index operator()(Index column) const {
    int slot = static_cast<int>(column);
    Index parameter = -1;
    (void)((slot < Sweeps::slots ? (parameter = GradientSums<Sweeps>::parameter_at(slot), true)
                                 : (slot -= Sweeps::slots, false)) ||
           ...);
    return parameter;
  }
};

}  // namespace nnlayers::detail
