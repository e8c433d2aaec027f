#pragma once

#include <algorithm>
#include <array>

#include <nnlayers/core/integer.hpp>
#include <nnlayers/layers/dense_chain.hpp>

namespace nnlayers::detail {

inline constexpr int widest_band = 256;  // that stays in shared memory

// How a resident step's forward and backward passes are shared among blocks. Its moves are each layer's
// forward product, the loss, and the backward products of all layers but the first.
//
// A large move is spread: each block makes a span of its columns, and a grid barrier follows. A small one
// costs less than a barrier, so each block that needs it makes all of it. A leg is the moves up to a barrier.
template <class Model>
class ResidentSchedule {
  using Chain = DenseChain<Model>;

 public:
  static constexpr int scoring = Chain::count;
  static constexpr int moves = 2 * Chain::count;

  struct Move {
    int layer;
    int span;
    int spans;
    int leg_end;  // the move after its leg's last
  };

  static constexpr std::array<Move, moves> all = [] {
    std::array<Move, moves> result{};
    std::array<bool, moves> is_spread{};
    for_each_index<Chain::count>([&](auto l) {
      using L = typename Chain::template Layer<decltype(l)::value>;
      const bool is_large = std::max(L::inputs, L::outputs) > widest_band || L::inputs * L::outputs > 8192;
      const auto set = [&](int move, int depth, int width) {
        // A deep sum gets a narrow span, so that more blocks share its loads.
        const int span = std::min(width, !is_large || depth <= 32 ? widest_band : depth <= 512 ? 32 : 16);
        result[move] = {l, span, ceil_div(width, span), 0};
        is_spread[move] = is_large;
      };
      set(l, L::inputs, L::outputs);
      if (l > 0) set(moves - l, L::outputs, L::inputs);
    });
    result[scoring] = {Chain::count - 1, Model::outputs, 1, 0};
    is_spread[scoring] = Model::outputs > widest_band;
    for (int move = moves - 1, end = moves; move >= 0; --move) {
      if (is_spread[move]) end = move + 1;
      result[move].leg_end = end;
    }
    return result;
  }();

  template <int M>
  static constexpr Move at = all[M];

  // Whether a layer's slopes are used in the leg that makes them. Each block then keeps its own.
  template <int L>
  static constexpr bool has_own_slopes = moves - 1 - L < at<L>.leg_end;
};

}  // namespace nnlayers::detail
