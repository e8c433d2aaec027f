#pragma once

#include <algorithm>
#include <span>

#include <nnlayers/cuda/context.hpp>

namespace nnlayers::detail {

struct ProductSize {
  Index rows;
  Index columns;
  Index depth;
};

enum class TileKind { direct, staged, tall };

// A kernel that a product could run on.
struct TileOption {
  int rows;
  int columns;
  TileKind kind;
  int most_teams;  // that share out the sum
  int team_threads;
  int team_bytes;  // of shared memory
  int blocks_per_multiprocessor;

  // A tall tile keeps the right operand's strip: two f32 parts of each term, in whole steps.
  NNL_HOST_DEVICE static constexpr Index strip_bytes(int columns, Index depth) {
    return round_up(depth, 32) * columns * 8;
  }

  Index shared_bytes(int teams, Index depth) const {
    return teams * team_bytes + (kind == TileKind::tall ? strip_bytes(columns, depth) : 0);
  }
};

// The most elements that one tile stores for a split, which bounds the scratch memory.
template <class R>
inline constexpr Index largest_tile = std::is_same_v<R, f32> ? 128 * 129 : 64 * 33;

struct ProductChoice {
  int tile = 0;  // a position among the options
  int teams = 1;
  Index splits = 1;  // blocks that share each tile's sum; a second kernel adds their results
};

// The quickest way by a model of the card. It depends on sizes alone, so results repeat.
template <class R>
ProductChoice choose_product(const Card& card, int capability, ProductSize size,
                             std::span<const TileOption> options);

// The blocks that share out the result's rows. A tall tile's fill the card once, and loop.
inline Index blocks_down(const Card& card, ProductSize size, const TileOption& tile) {
  const Index bands = ceil_div(size.rows, tile.rows);
  if (tile.kind != TileKind::tall) return bands;
  return std::clamp<Index>(card.multiprocessors / ceil_div(size.columns, tile.columns), 1, bands);
}

// The elements that one split stores: the result and the left operand's row sums, padded to whole runs.
inline Index split_elements(Index rows, Index columns) { return round_up(rows * columns + rows, 4); }

}  // namespace nnlayers::detail
