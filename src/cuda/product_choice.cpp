#include "product_choice.hpp"

#include <algorithm>
#include <limits>
#include <tuple>

#include <nnlayers/cuda/linear.hpp>

namespace nnlayers::detail {
namespace {

// Rounding errors grow with the terms that one block adds in turn.
constexpr Index longest_split = 8192;
// Sums shorter than this are not worth a second launch. f64 has no tiles whose teams share out a sum.
template <class R>
constexpr Index shortest_to_split = std::is_same_v<R, f32> ? 1024 : 128;
template <class R>
constexpr Index shortest_split = std::is_same_v<R, f32> ? 128 : 32;
// Splitting may fill the card this many times.
constexpr int most_waves = 3;

// A kind of kernel's costs, in about nanoseconds. They were fitted to pick well among the choices for some
// 440 products of random sizes on an H200, where they lose 3% to the best on average.
struct Costs {
  Index step_depth;
  double step_latency;
  double latency_per_element;
  double step_per_line;     // loading a row or column of the tile
  double step_per_element;  // of the tile
  double ends;              // starting a block and finishing it
  double ends_per_element;  // of each team's tile
};

constexpr Costs staged_costs{32, 1200, 0.027, 3.3, 0.044, 470, 0.095};
constexpr Costs direct_costs{16, 760, 0.48, 1.1, 0.077, 560, 0.063};

double real(Index count) { return static_cast<double>(count); }

double estimate(const Card& card, ProductSize size, const TileOption& tile, const ProductChoice& choice) {
  const Costs& costs = tile.kind == TileKind::direct ? direct_costs : staged_costs;
  const Index blocks = ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns) * choice.splits;
  const Index steps = ceil_div(size.depth, costs.step_depth * choice.splits);
  const Index lines = std::min<Index>(size.rows, tile.rows) + std::min<Index>(size.columns, tile.columns);
  const double elements = tile.rows * tile.columns;
  const double work = real(steps) * (costs.step_per_line * real(lines) + costs.step_per_element * elements) +
                      costs.ends_per_element * elements * choice.teams;
  const double latency =
      (costs.step_latency + costs.latency_per_element * elements) * real(ceil_div(steps, choice.teams));

  const Index in_turn = ceil_div(blocks, card.multiprocessors);
  const Index waves = ceil_div(in_turn, tile.blocks_per_multiprocessor * (tile.most_teams / choice.teams));
  const double adding = 3500 + real(choice.splits * size.rows * size.columns) / 340;
  return real(waves) * costs.ends + std::max(real(waves) * latency, real(in_turn) * work) +
         (choice.splits > 1 ? adding : 0);
}

bool fits_tall(const Card& card, ProductSize size, const TileOption& tile) {
  constexpr int most_strips = 8;  // each reads the whole left operand
  return size.depth > 0 && size.columns <= most_strips * tile.columns &&
         tile.shared_bytes(1, size.depth) <= card.shared_bytes;
}

// Fitted likewise, to some 200 products of 2,000 rows or more. The tensor cores wait on memory here.
double estimate_tall(const Card& card, ProductSize size, const TileOption& tile) {
  const double steps = real(ceil_div(size.depth, staged_costs.step_depth));
  const double loading_strip = 380 + 11.6 * steps * tile.columns;
  const double band = 1350 * steps + 0.008 * tile.rows * real(std::min<Index>(size.columns, tile.columns));
  return loading_strip + band * real(ceil_div(ceil_div(size.rows, tile.rows), blocks_down(card, size, tile)));
}

template <class R>
Index most_splits(const Card& card, Index depth) {
  return depth > shortest_to_split<R> ? std::min<Index>(depth / shortest_split<R>, 2 * card.multiprocessors)
                                      : 1;
}

}  // namespace

template <class R>
ProductChoice choose_product(const Card& card, int capability, ProductSize size,
                             std::span<const TileOption> options) {
  ProductChoice best;
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&](const ProductChoice& choice, double time) {
    if (time < least) std::tie(best, least) = std::pair(choice, time);
  };
  const Index fewest_splits = std::max<Index>(1, ceil_div(size.depth, longest_split));
  const int waves = size.depth > shortest_to_split<R> ? most_waves : 0;
  for (int position = 0; position < std::ssize(options); ++position) {
    const TileOption& tile = options[static_cast<std::size_t>(position)];
    if (tile.kind == TileKind::direct && capability < 80) continue;
    if (tile.kind == TileKind::tall) {
      if (capability >= 90 && fits_tall(card, size, tile))
        consider({position}, estimate_tall(card, size, tile));
      continue;
    }
    const Index tiles = ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns);
    for (int wave = 0; wave <= waves; ++wave) {
      const Index filling = Index{wave} * card.multiprocessors / tiles;
      const Index splits = std::max(fewest_splits, std::min(filling, most_splits<R>(card, size.depth)));
      const Index steps = ceil_div(size.depth, direct_costs.step_depth * splits);
      for (int teams = tile.most_teams; teams >= std::max(1, tile.most_teams / 4); teams /= 2) {
        const ProductChoice choice{position, static_cast<int>(std::clamp<Index>(steps, 1, teams)), splits};
        if (choice.teams * tile.team_bytes > card.shared_bytes) continue;
        consider(choice, estimate(card, size, tile, choice));
      }
    }
  }
  return best;
}

template <class R>
Index product_scratch(const Card& card, Index rows, Index columns, Index depth) {
  if (depth <= shortest_to_split<R>) return 0;
  const Index each = split_elements(rows, columns);
  const Index to_fill_card =
      std::min(most_splits<R>(card, depth) * each, most_waves * card.multiprocessors * largest_tile<R>);
  return std::max(to_fill_card, depth > longest_split ? ceil_div(depth, longest_split) * each : 0);
}

template ProductChoice choose_product<f32>(const Card&, int, ProductSize, std::span<const TileOption>);
template Index product_scratch<f32>(const Card&, Index, Index, Index);
template ProductChoice choose_product<f64>(const Card&, int, ProductSize, std::span<const TileOption>);
template Index product_scratch<f64>(const Card&, Index, Index, Index);

}  // namespace nnlayers::detail
