#pragma once

#include "float_mode.hpp"
#include "layer.hpp"
#include "simd/tile.hpp"

// One sample through a whole network, with nothing between the layers but a store and a load. The time goes
// on loading weights, so after a Relu those that would multiply a zero are left unread.

namespace nnlayers::detail::cpu::NNL_SET {

template <class R>
struct AllInputs {
  const R* x;
  Index count;

  NNL_INLINE Index position(Index i) const { return i; }
};

template <class R>
struct NonzeroInputs {
  const R* x;
  Index count = 0;
  std::uint16_t positions[most_sparse_inputs];

  NNL_INLINE NonzeroInputs(const R* inputs, Index width) : x(inputs) {
    Index found = 0;
    for (Index i = 0; i < width; ++i) {
      positions[found] = static_cast<std::uint16_t>(i);
      found += std::bit_cast<Bits<R>>(x[i]) != 0 ? 1 : 0;
    }
    count = found;
  }

  NNL_INLINE Index position(Index i) const { return positions[i]; }
};

template <class Math, int Vectors, class R>
NNL_INLINE void activate_and_store(const Layer<R>& layer, Tile<Math, 1, Vectors>& tile, R* y) {
  tile.activate(layer.activation.fused);
  tile.for_each({}, [&](Vector<R> sum, int, int column, auto) { store(y + column, sum); });
}

// Loads are the scarce thing, so four inputs share one, and shuffles spread them.
template <class Math>
NNL_INLINE void add_steps_by_fours(Tile<Math, 1, panel_vectors>& sums, const f32* x, const f32* panel,
                                   Index count, bool fetches_ahead) {
  constexpr int copies = 8 / panel_vectors;
  Tile<Math, 1, panel_vectors> tiles[copies];
  NNL_UNROLL
  for (auto& tile : tiles) tile.start(nullptr, {});
  tiles[0] = sums;
  for (const f32* const end = x + count; x != end; x += 4, panel += 4 * panel_columns<f32>) {
    Vector<f32> inputs[4];
    broadcast_four(x, inputs);
    if (fetches_ahead) prefetch<4 * panel_columns<f32>>(panel + 1024);
    NNL_UNROLL
    for (int k = 0; k < 4; ++k) {
      NNL_UNROLL
      for (int v = 0; v < panel_vectors; ++v) {
        Vector<f32>& sum = tiles[k % copies].sums[0][v];
        sum = Math::multiply_add(inputs[k], load(panel + k * panel_columns<f32> + v * lanes<f32>), sum);
      }
    }
  }
  sums = tiles[0];
  NNL_UNROLL
  for (int i = 1; i < copies; ++i) sums.add(tiles[i]);
}

// One panel of a layer's outputs. Writes whole vectors.
template <class Math, int Vectors, class Inputs, class R = typename Math::Word>
NNL_INLINE void sample_panel(const Layer<R>& layer, Index column, const Inputs& inputs, R* y) {
  using Sums = Tile<Math, 1, Vectors>;
  const Index columns = layer.outputs - column;
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes<R>) return sample_panel<Math, Vectors - 1>(layer, column, inputs, y);
  }
  const R* const panel = layer.weight.data + column * layer.weight.depth;
  const Index step = Vectors == panel_vectors ? panel_columns<R> : layer.weight.step;
  // With AVX2, the processor's own prefetcher falls behind on weights that are past the first-level cache.
  const bool fetches_ahead = lanes<f32> == 8 && layer.weight.depth * layer.outputs > 16384;
  const auto add_run = [&](Sums& sums, Index first) {
    const Index end = smaller(first + run_depth, inputs.count);
    if constexpr (std::is_same_v<Inputs, AllInputs<f32>> && Vectors == panel_vectors) {
      const Index count = (end - first) / 4 * 4;
      add_steps_by_fours(sums, inputs.x + first, panel + first * step, count, fetches_ahead);
      for (Index k = first + count; k < end; ++k) sums.add_step(inputs.x + k, 0, panel + k * step);
      return;
    }
    sums.add_steps(end - first, [&](Sums& tile, Index i) {
      const Index k = inputs.position(first + i);
      tile.add_step(inputs.x + k, 0, panel + k * step);
    });
  };
  Sums total;
  total.start(layer.bias ? layer.bias + column : nullptr, part_of<R>(columns - (Vectors - 1) * lanes<R>));
  add_run(total, 0);
  for (Index first = run_depth; first < inputs.count; first += run_depth) {
    Sums run;
    run.start(nullptr, {});
    add_run(run, first);
    total.add(run);
  }
  activate_and_store(layer, total, y + column);
}

template <class Math, class Inputs, class R = typename Math::Word>
NNL_INLINE void sample_panels(const Layer<R>& layer, const Inputs& inputs, R* y) {
  for (Index column = 0; column < layer.outputs; column += panel_columns<R>) {
    sample_panel<Math, panel_vectors>(layer, column, inputs, y);
  }
}

template <class Math, class R = typename Math::Word>
[[gnu::flatten, gnu::noinline]] void sample_sparse(const Layer<R>& layer, const R* x, R* y) {
  sample_panels<Math>(layer, NonzeroInputs<R>(x, layer.weight.depth), y);
}

// All outputs fit in one vector.
template <class Math, class R = typename Math::Word>
NNL_INLINE void sample_dots(const Layer<R>& layer, const R* x, R* y) {
  using V = Vector<R>;
  constexpr int group = lanes<R> < 4 ? lanes<R> : 4;
  const PackedWeight<R>& weight = layer.weight;
  Tile<Math, 1, 1> totals;
  totals.start(layer.bias, part_of<R>(layer.outputs));
  for (Index first = 0; first < layer.outputs; first += group) {
    const R* rows[group];
    NNL_UNROLL
    for (int j = 0; j < group; ++j)
      rows[j] = weight.data + smaller(first + j, layer.outputs - 1) * weight.step;
    for (Index k = 0; k < weight.depth; k += run_depth * lanes<R>) {
      Tile<Math, 1, group> tile;
      tile.start(nullptr, {});
      for_vectors<R>(smaller(run_depth * lanes<R>, weight.depth - k), [&](Index i, auto part) {
        NNL_UNROLL
        for (int j = 0; j < group; ++j) {
          tile.sums[0][j] =
              Math::multiply_add(part.load(x + k + i), part.load(rows[j] + k + i), tile.sums[0][j]);
        }
      });
      const V sums = part_of<R>(first + group).or_else(sums_of_lanes<R>(tile.sums[0]), V(R(0)));
      totals.sums[0][0] += part_of<R>(first).or_else(V(R(0)), sums);
    }
  }
  activate_and_store(layer, totals, y);
}

// `Round` is the conversion of a layer's input, if there is one.
template <class Math, Convert<typename Math::Word>... Round, class R = typename Math::Word>
[[gnu::flatten]] void run_sample(const Layer<R>* layers, int count, const R* x, R* y, R* work, Index width) {
  const FloatMode mode;
  R* next = work;
  R* spare = work + width;
  for (const Layer<R>* layer = layers; layer != layers + count; ++layer) {
    if (layer->has_weight) {
      if constexpr (sizeof...(Round) > 0) {
        (Round({x, 1, layer->inputs}, {work + 2 * width, 1, layer->weight.depth}), ...);
        x = work + 2 * width;
      }
      if (layer->weight.dots) {
        sample_dots<Math>(*layer, x, next);
      } else if (layer->skips_zeros) {
        sample_sparse<Math>(*layer, x, next);
      } else {
        sample_panels<Math>(*layer, AllInputs<R>{x, layer->weight.depth}, next);
      }
      x = next;
    }
    if (!layer->has_weight || !layer->activation.fuses) {
      layer->activation.value({x, 1, layer->outputs}, {next, 1, layer->outputs});
    }
    x = next;
    std::swap(next, spare);
  }
  for_vectors<R>(layers[count - 1].outputs, [=](Index i, auto part) { part.store(y + i, load(x + i)); });
}

}  // namespace nnlayers::detail::cpu::NNL_SET
