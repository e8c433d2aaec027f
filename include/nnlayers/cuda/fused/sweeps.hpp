#pragma once

#include <nnlayers/cuda/fused/budget.hpp>

// How fused training is cut into sweeps. A sweep is one kernel that sums the gradients of some neighbouring
// layers, as many as registers and shared memory hold. The top sweep starts from the loss. Each later one
// repeats the forward pass as far as its layers, and starts from the gradient that the one before left.

namespace nnlayers::detail {

struct SweptLayer {
  // Bytes into a warpgroup's share of shared memory.
  int input_at = 0;
  int deltas_at = 0;

  // The weight gradient is summed in `tiles` of 64 rows. Its rows are the layer's outputs, or its inputs if
  // that takes fewer registers.
  bool transposed = false;
  int tiles = 0;
  int tile_columns = 0;
  int first_block = 0;  // among the sweep's blocks of 8 columns
  // The bias gradient of each 64 outputs takes one column of sums that all layers share.
  int first_bias_column = 0;
};

// Places tiles in a warpgroup's memory. Two may share bytes if a barrier parts the last read of one from the
// writing of the other; times count barriers.
template <std::size_t Most>
class TilePlaces {
 public:
  constexpr int take(int bytes, int written, int last_read) {
    Tile tile{0, bytes, written, last_read};
    for (std::size_t i = 0; i < count_;) {
      const Tile& other = tiles_[i++];
      if (other.written > last_read || other.last_read < written) continue;
      if (other.at >= tile.at + bytes || other.at + other.bytes <= tile.at) continue;
      tile.at = other.at + other.bytes;
      i = 0;
    }
    tiles_[count_++] = tile;
    bytes_ = std::max(bytes_, tile.at + bytes);
    return tile.at;
  }

  constexpr int bytes() const { return bytes_; }

 private:
  struct Tile {
    int at, bytes, written, last_read;
  };

  std::array<Tile, Most> tiles_{};
  std::size_t count_ = 0;
  int bytes_ = 0;
};

template <std::size_t Count>
class SweepBudget {
 public:
  static constexpr int selector_bytes = 17 * 128;

  std::array<SweptLayer, Count> layers{};
  std::array<int, Count + 1> slopes_at{};  // of each joint, in bytes like the layers' tiles
  int weight_bytes = 0;
  int group_bytes = 0;
  int weight_blocks = 0;
  int bias_blocks = 0;  // none when the biases fit in spare columns of the last layer's tile
  // Left operands come from shared memory rather than from registers, at the cost of more barriers.
  bool lean = false;
  int registers = 0;

  constexpr SweepBudget(const FusedNetwork<Count>& network, std::size_t first, std::size_t end)
      : weight_bytes(network.layers[end - 1].end_at) {
    place_gradients(network, first, end);
    count_registers(network, first, end);
    place_tiles(network, first, end);
  }

  // A block's partial gradients, in elements.
  constexpr int slots() const { return (weight_blocks + bias_blocks) * 4 * 128; }

  // At the end, the groups add their gradients through the same memory.
  constexpr int bytes(int groups) const {
    return std::max(weight_bytes + selector_bytes + groups * group_bytes, groups > 1 ? 4 * slots() : 0);
  }

  // 0 if it does not fit.
  constexpr int groups_within(int shared_bytes) const {
    // ptxas can do without a few registers, if that makes room for another group.
    constexpr int spare_registers = 10;
    int groups = registers > Chip::registers ? 0 : Chip::groups_for(registers - spare_registers);
    while (groups > 0 && bytes(groups) + Chip::static_bytes > shared_bytes) --groups;
    return groups;
  }

 private:
  constexpr void place_gradients(const FusedNetwork<Count>& network, std::size_t first, std::size_t end) {
    int bias_columns = 0;
    for (std::size_t i = first; i < end; ++i) {
      const FusedLayer& shape = network.layers[i];
      SweptLayer& layer = layers[i];
      layer.transposed = ceil_div(shape.in, 64) * shape.sums < ceil_div(shape.out, 64) * shape.in;
      layer.tiles = ceil_div(layer.transposed ? shape.in : shape.out, 64);
      layer.tile_columns = layer.transposed ? shape.sums : shape.in;
      layer.first_block = weight_blocks;
      weight_blocks += layer.tiles * layer.tile_columns / 8;
      layer.first_bias_column = bias_columns;
      bias_columns += shape.has_bias ? ceil_div(shape.outputs, 64) : 0;
    }
    // Registers go to wgmma in eights, and a narrow last layer leaves some of its own unused.
    SweptLayer& last = layers.back();
    const int outputs = network.layers.back().outputs;
    if (last.transposed && last.tiles == 1 && outputs + bias_columns <= 16) {
      for (SweptLayer& layer : layers) layer.first_bias_column += outputs;
      last.tile_columns = round_up(outputs + bias_columns, 8);
      weight_blocks = last.first_block + last.tile_columns / 8;
    } else {
      bias_blocks = std::max(1, ceil_div(bias_columns, 8));
    }
  }

  // Estimates, checked against ptxas's reports.
  constexpr void count_registers(const FusedNetwork<Count>& network, std::size_t first, std::size_t end) {
    int carried = 0;
    int lean_carried = 0;
    int widest_tile = 0;
    for (std::size_t i = 0; i < end; ++i) {
      const FusedLayer& layer = network.layers[i];
      const int width = std::max(layer.in, layer.out);
      carried = std::max(carried, 3 * width / 4 + layer.skipping / 2);
      lean_carried = std::max(lean_carried, (width + layer.skipping) / 2);
      if (i >= first) widest_tile = std::max(widest_tile, layers[i].tile_columns);
    }
    const int held = 4 * round_up(weight_blocks, 2) + 8 * bias_blocks + Chip::other_registers +
                     (end == Count ? network.target_registers() : 0);
    const bool splits = network.parts > 1;
    lean = splits || held + carried > Chip::registers;
    // In f32 each tile's gradients have sums of their own.
    registers = held + (lean ? lean_carried : carried) + (splits ? widest_tile / 2 : 0);
  }

  constexpr void place_tiles(const FusedNetwork<Count>& network, std::size_t first, std::size_t end) {
    TilePlaces<3 * Count + 1> places;
    const int column_bytes = 64 * 2 * network.parts;
    const auto forward = [](std::size_t i) { return static_cast<int>(i); };
    const auto backward = [&](std::size_t i) { return static_cast<int>(2 * end - 1 - i); };
    // 16-bit gradient products run on past the next barrier.
    const auto summed = [&](std::size_t i) { return backward(i) + (network.parts > 1 ? 1 : 2); };
    const auto place_slopes = [&](std::size_t joint) {
      if (const int columns = network.slope_columns[joint]; columns > 0)
        slopes_at[joint] = places.take(column_bytes * columns, forward(joint), backward(joint) + 1);
    };
    for (std::size_t i = first; i < end; ++i) {
      layers[i].input_at = places.take(column_bytes * network.layers[i].in, forward(i), summed(i));
      place_slopes(i);
    }
    if (end == Count) place_slopes(end);
    for (std::size_t i = end; i-- > first;) {
      layers[i].deltas_at = places.take(column_bytes * network.layers[i].out, backward(i), summed(i));
    }
    for (std::size_t i = first; lean && i-- > 0;) {
      layers[i].input_at = places.take(column_bytes * network.layers[i].in, forward(i), forward(i + 1));
    }
    // A gradient tile of fewer than 64 rows reads up to 768 bytes past its operand. memcheck takes
    // the operand's blocks to be contiguous, which for 16 columns reaches twice as far.
    constexpr int slack_bytes = 1536;
    group_bytes = places.bytes() + slack_bytes;
  }
};

// Sweep s covers the layers from cuts[s + 1] up to cuts[s].
struct Sweeps {
  // Each repeats part of the forward pass, so with more the layer-by-layer plan does better.
  static constexpr std::size_t most = 4;

  std::array<std::size_t, most + 1> cuts{};
  std::size_t count = 0;  // 0 if training does not fuse

  constexpr bool has(std::size_t first, std::size_t end) const {
    for (std::size_t s = 0; s < count; ++s) {
      if (cuts[s] == end) return cuts[s + 1] == first;
    }
    return false;
  }
};

template <std::size_t Count>
constexpr Sweeps plan_sweeps(const FusedNetwork<Count>& network, int shared_bytes) {
  if (network.streams || !network.infers_within(shared_bytes)) return {};
  Sweeps sweeps{.cuts = {Count}};
  for (std::size_t end = Count; end > 0; end = sweeps.cuts[sweeps.count]) {
    std::size_t first = end;
    while (first > 0 && SweepBudget(network, first - 1, end).groups_within(shared_bytes) > 0) --first;
    if (first == end || sweeps.count == Sweeps::most) return {};
    sweeps.cuts[++sweeps.count] = first;
  }
  return sweeps;
}

template <class Model, class T, bool AmpleMemory>
inline constexpr Sweeps fused_sweeps =
    plan_sweeps(fused_network<Model, T>, AmpleMemory ? Chip::ample_bytes : Chip::scant_bytes);

}  // namespace nnlayers::detail
