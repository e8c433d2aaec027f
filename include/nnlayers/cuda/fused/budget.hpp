#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include <nnlayers/core/element.hpp>
#include <nnlayers/core/integer.hpp>
#include <nnlayers/cuda/fused/route.hpp>

// Whether a network's forward pass fits in one kernel, and where its weights then lie. Plain C++, so it can
// be tested with no GPU.

namespace nnlayers::detail {

// What a block may have.
struct Chip {
  static constexpr int registers = 255;
  // Cards come with much shared memory or with little.
  static constexpr int ample_bytes = 227 * 1024;
  static constexpr int scant_bytes = 99 * 1024;
  static constexpr int turing_bytes = 64 * 1024;
  // Beside the budgets: the loss's reduction and the scale's exchange.
  static constexpr int static_bytes = 1024;
  // Beside the tiles, by ptxas's reports: addresses, counters and the like.
  static constexpr int other_registers = 30;

  NNL_HOST_DEVICE static constexpr bool has_ample_memory(int capability) {
    return capability == 80 || (capability >= 90 && capability < 120);
  }

  // Warpgroups in a block; 0 if one needs too many registers.
  static constexpr int groups_for(int thread_registers) {
    return thread_registers > registers ? 0 : std::min(4, 512 / round_up(thread_registers, 8));
  }
};

// How a first layer too large to stay on chip passes through it.
struct Streaming {
  static constexpr int groups = 2;
  static constexpr int depth = 64;  // inputs in a step
  static constexpr int stages = 3;
};

struct FusedLayer {
  int outputs = 0;  // with any gaps
  bool has_bias = false;
  int skipping = 0;  // columns that wait on the stack while it runs

  int in = 0;  // widths in tiles, padded to 16
  int out = 0;
  int sums = 0;  // columns of sums: the last layer's need only be padded to 8

  // Bytes into the block's shared memory.
  int weight_at = 0;
  int bias_at = 0;
  int end_at = 0;
};

template <std::size_t Count>
struct FusedNetwork {
  std::array<FusedLayer, Count> layers{};
  std::array<int, Count + 1>
      slope_columns{};     // that training keeps for the joint before each layer, and the last
  int input_columns = 0;   // as they are loaded
  int output_columns = 0;  // as the head takes them
  int parts = 1;           // 16-bit numbers to each operand

  bool streams = false;

  constexpr int weight_bytes() const { return layers.back().end_at; }
  constexpr int target_registers() const { return output_columns / 2; }

  constexpr void place_weights() {
    int bytes = 0;
    for (FusedLayer& layer : layers) {
      layer.weight_at = std::min(bytes, Chip::ample_bytes);
      layer.bias_at = layer.weight_at + (streams && bytes == 0 ? 0 : 2 * parts * layer.in * layer.out);
      bytes = layer.end_at = layer.bias_at + round_up(4 * layer.sums, 128);
    }
  }

  constexpr int inference_groups() const {
    const int inputs = streams ? Streaming::depth : input_columns;
    // A layer's operand and its sums, or the sums and the operand that they become.
    int carried = 0;
    for (const FusedLayer& layer : layers) {
      const int in = streams && &layer == &layers.front() ? inputs : layer.in;
      carried = std::max(carried, (layer.skipping + layer.sums) / 2 + parts * std::max(in, layer.out) / 4);
    }
    // It also holds the next inputs and, unless it streams, the targets.
    return Chip::groups_for(carried + inputs / 2 + (streams ? 0 : target_registers()) +
                            Chip::other_registers);
  }

  constexpr int inference_bytes() const {
    return weight_bytes() +
           (streams ? Streaming::stages * 2 * layers.front().out * Streaming::depth + 128 : 0);
  }

  constexpr bool infers_within(int shared_bytes) const {
    return inference_groups() > 0 && inference_bytes() + Chip::static_bytes <= shared_bytes;
  }
};

template <class Model, class T>
constexpr auto lay_out_network() {
  using Way = Route<Model>;
  // Far past what fits, and small enough that nothing here overflows.
  const auto bounded = [](int columns) { return std::min(columns, 1024); };
  FusedNetwork<Way::count> network{.parts = Half<T> ? 1 : 3};
  for_each_index<Way::count>([&](auto index) {
    constexpr int i = decltype(index)::value;
    const Joint& before = Way::table.joints[i];
    const Move& linear = Way::table.moves[before.end];
    FusedLayer& layer = network.layers[i];
    layer.outputs = bounded(linear.out.span());
    layer.has_bias = Way::template Linear<i>::has_bias;
    layer.skipping = bounded(8 * linear.at);
    layer.in = round_up(bounded(linear.in.span()), 16);
    layer.out = round_up(layer.outputs, 16);
    layer.sums = i + 1 == Way::count ? round_up(layer.outputs, 8) : layer.out;
    const bool keeps_slopes = i > 0 && Way::template ActivationOf<i>::slope_from == SlopeFrom::input;
    network.slope_columns[i] = keeps_slopes ? layer.in : before.slope_columns;
  });
  const bool starts_plain = Way::table.joints[0].is_plain;
  network.slope_columns.back() = Way::table.joints[Way::count].slope_columns;
  network.input_columns = round_up(bounded(Model::inputs), starts_plain ? 16 : 8);
  network.output_columns = round_up(bounded(Way::table.moves.back().out.span()), 8);
  network.place_weights();
  if (Half<T> && starts_plain && !network.infers_within(Chip::ample_bytes)) {
    network.streams = true;
    network.place_weights();
  }
  return network;
}

template <class Model, class T>
inline constexpr auto fused_network = lay_out_network<Model, T>();

// Whether the forward pass is one kernel on some card.
template <class Model, class T>
consteval bool may_fuse() {
  if constexpr (std::is_same_v<Real<T>, f32> && Route<Model>::table.is_valid) {
    return fused_network<Model, T>.infers_within(Chip::ample_bytes);
  } else {
    return false;
  }
}

}  // namespace nnlayers::detail
