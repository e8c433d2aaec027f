#pragma once

#include <algorithm>

#include <nnlayers/cuda/fused/layers.cuh>
#include <nnlayers/cuda/packed.cuh>

namespace nnlayers::detail {

// A 16-bit network whose activations fit in registers, although its weights may not fit on chip.
template <class ModelType, Half Precision>
struct Chained {
  using Model = ModelType;
  using T = Precision;
  static constexpr int count = DenseChain<Model>::count;
  static constexpr int depth = Packed::column_multiple;  // terms in a step
  static constexpr int most_groups = 2;

  static constexpr int widest = [] {
    int width = 0;
    for (const Stage& stage : Stages<Model>::all)
      width = std::max(width, stage.has_weight ? stage.outputs : 0);
    return round_up(width, depth);
  }();
  static constexpr bool serves = count >= 2 && count <= 16 && widest <= 256 && Model::outputs <= depth;

  // Shared memory holds the biases, then a ring of steps of the weights.
  static constexpr int bias_bytes = 4 * count * widest;
  static constexpr int stage_bytes = 2 * depth * widest;

  __host__ __device__ static constexpr int stages_within(int shared_bytes) {
    const int fitting = (shared_bytes - Chip::static_bytes - ring_bytes(0, 0) - bias_bytes) / stage_bytes;
    return fitting < 4 ? fitting : 4;
  }

  // What the fused kernels' loads and heads ask of a network.
  using Outputs = Positions<Model::outputs, Model::outputs>;
  template <int J>
  using Joint = typename DenseChain<Model>::template Layer<J - 1>;
  struct Way {
    using LastActivation = typename Joint<count>::Activation;
  };

  template <int I>
  struct Layer : DenseChain<Model>::template Layer<I> {
    using Out = Positions<Layer::outputs, Layer::outputs>;
    static constexpr int in = round_up(Layer::inputs, depth);
    static constexpr int out = round_up(Layer::outputs, depth);
    static constexpr int sums = I + 1 == count ? round_up(Layer::outputs, 8) : out;

    __device__ static float* bias() { return dynamic_shared<float>() + I * widest; }
  };
};

// This thread's pairs of 64 rows of a packed matrix.
class OwnPairs {
 public:
  __device__ OwnPairs(const Packed& matrix, int tile, int first_column = 0)
      : upper_(matrix.data + lane() +
               matrix.position(Index{computed_once(tile)} * group_rows + 16 * warp_in_group(), first_column)),
        lower_(upper_ + matrix.band_pairs()) {}

  __device__ Pair& operator()(int block, int half) const {
    return (half == 0 ? upper_ : lower_)[block * Packed::block_pairs];
  }

  // See Packed::store_run.
  __device__ void store_run(int block, int half, Pair first, Pair second) const {
    Packed::store_run(&(*this)(block, half) - lane(), first, second);
  }

 private:
  Pair* upper_;
  Pair* lower_;
};

// A warp's 16 rows of a layer's inputs or gradients, as the operands of one step after another.
template <Half T, int Width>
struct Steps {
  static constexpr int depth = Packed::column_multiple;
  static constexpr int count = Width / depth;

  Fragment<T, depth> at[count];

  // Each pair is make(first sum, second sum, block, half).
  template <class Make>
  __device__ __forceinline__ static Steps of(const Sums<float, Width>& sums, Make make) {
    Steps steps;
    NNL_UNROLL
    for (int i = 0; i < Width / 4; ++i) {
      const float* pair = &sums.at[i / 2][i % 2 * 2];
      steps.at[i / (depth / 4)].set(i / 2 % (depth / 8), i % 2, make(pair[0], pair[1], i / 2, i % 2));
    }
    return steps;
  }

  __device__ __forceinline__ void store(const Packed& to, int tile, int first_column = 0) const {
    const OwnPairs pairs(to, tile, first_column);
    NNL_UNROLL
    for (int i = 0; i < Width / 4; ++i)
      pairs(i / 2, i % 2) = at[i / (depth / 4)].get(i / 2 % (depth / 8), i % 2).at[0];
  }
};

}  // namespace nnlayers::detail
