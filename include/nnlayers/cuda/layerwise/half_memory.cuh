#pragma once

#include <nnlayers/cuda/arena.hpp>
#include <nnlayers/cuda/packed.cuh>
#include <nnlayers/layers/dense_chain.hpp>

// Where a 16-bit pass keeps things.

namespace nnlayers::detail {

struct PackedArena : Arena {
  Packed packed(Index rows, int columns) {
    return Packed::at(take(Packed::pairs_for(rows, columns)), rows, columns);
  }
};

// What the forward pass leaves for the backward one.
template <class Model>
struct HalfSaved : PackedArena {
  using Chain = DenseChain<Model>;
  static constexpr int count = Chain::count;

  Packed weights[count], panels[count], inputs[count], slopes[count];
  Matrix<float> activated_x, last_sums;

  // A chained pass has weights in panels, and needs the rest only for a backward pass.
  HalfSaved(float* block, Index rows, bool is_chained, bool for_backward) : PackedArena{{block}} {
    const bool packs_rows = for_backward || !is_chained;
    for_each_index<count>([&](auto i) {
      using L = typename Chain::template Layer<decltype(i)::value>;
      if (is_chained) panels[i] = packed(L::outputs, L::inputs);
      if (packs_rows) weights[i] = packed(L::outputs, L::inputs);
      if (packs_rows) inputs[i] = packed(rows, L::inputs);
      if (packs_rows && i + 1 < count && L::keeps_sums) slopes[i] = packed(rows, L::outputs);
    });
    if (!Chain::template Layer<-1>::is_plain && packs_rows) activated_x = wide(rows, Model::inputs);
    if (!Chain::template Layer<count - 1>::is_plain) last_sums = wide(rows, Model::outputs);
  }

  // Of a hidden layer's activation: see PairActivation.
  const Packed& memos(int layer) const {
    return slopes[layer].columns > 0 ? slopes[layer] : inputs[layer + 1];
  }
};

// What the backward pass needs while it runs.
template <class Model>
struct HalfWork : PackedArena {
  using Chain = DenseChain<Model>;
  static constexpr int count = Chain::count;

  Packed deltas[count];
  Matrix<float> last_delta, partial;
  float* scaling;

  HalfWork(float* block, Index rows, Index splits)
      : PackedArena{{block}}, scaling(take(Rendezvous::most_blocks + 1)) {
    for_each_index<count>(
        [&](auto i) { deltas[i] = packed(rows, Chain::template Layer<decltype(i)::value>::outputs); });
    if (!Chain::template Layer<count - 1>::is_plain) last_delta = wide(rows, Model::outputs);
    partial = wide(splits, round_up(Model::parameter_count, 4));
  }
};

}  // namespace nnlayers::detail
