#pragma once

#include <nnlayers/cuda/fused/sweeps.hpp>
#include <nnlayers/cuda/tiles/half_tiles.cuh>

// The budgets as kernels see them. Device code cannot call into std::array, so it reads these constants.

namespace nnlayers::detail {

// Before sm_80, tensor cores take only f16.
template <class T>
__host__ __device__ constexpr bool has_tensor_cores(int capability) {
  return capability >= 80 || std::is_same_v<T, f16>;
}

// For tests and benchmarks: code that was compiled for a card with little shared memory gets no more than
// that.
template <class Tag>
void act_as_compiled(const Cuda& device) {
  if (!Chip::has_ample_memory(capability_of<Tag>(device)))
    device.context().limit_shared_bytes(Chip::scant_bytes);
}

// `Columns`, for device code. Each gap runs to the end of its block.
template <int Width, int Span, int... Gaps>
struct Positions {
  static constexpr int width = Width;
  static constexpr int span = Span;
  static constexpr int blocks = ceil_div(Span, 8);

  // The column at a position; `width` or more for padding.
  __device__ __forceinline__ static int at(int position) {
    if (((position >= Gaps && position < round_up(Gaps, 8)) || ...)) return width;
    return (position - ... - (position >= Gaps ? 8 - Gaps % 8 : 0));
  }

  // For an element of `Sums`.
  __device__ __forceinline__ static int column(int block, int element) {
    return at(Sums<float, 8>::column(block, element));
  }
  __device__ __forceinline__ static bool inside(int block, int element) {
    return at(8 * block + 7) < width || column(block, element) < width;
  }
};

template <class Model, int I, bool IsResult>
inline constexpr Columns columns_of =
    IsResult ? Route<Model>::table.moves[I].out : Route<Model>::table.moves[I].in;

template <const Columns& C, int... G>
Positions<C.width, C.span(), C.gap_at[G]...> as_positions(std::integer_sequence<int, G...> /*gaps*/);

// The `Columns` of a move's operand or result, as a type.
template <class Model, int I, bool IsResult>
using PositionsOf = decltype(as_positions<columns_of<Model, I, IsResult>>(
    std::make_integer_sequence<int, columns_of<Model, I, IsResult>.gaps>{}));

// A network in the fused kernels.
template <class ModelType, class Precision>
struct Fused {
  using Model = ModelType;
  using T = Precision;
  using Way = Route<Model>;
  static constexpr int count = Way::count;
  static constexpr int stack_blocks = Way::table.stack_blocks;
  static constexpr int inference_groups = fused_network<Model, T>.inference_groups();
  static constexpr int weight_bytes = fused_network<Model, T>.weight_bytes();
  static constexpr bool streams = fused_network<Model, T>.streams;
  using Inputs = PositionsOf<Model, 0, false>;
  using Outputs = PositionsOf<Model, Way::Layers::size - 1, true>;

  template <int I>
  struct Move {
    using Layer = typename Way::Layers::template At<I>;
    using In = PositionsOf<Model, I, false>;
    using Out = PositionsOf<Model, I, true>;
    static constexpr auto kind = Way::table.moves[I].kind;
    static constexpr int at = Way::table.moves[I].at;
    static constexpr Index weight_at = Way::table.moves[I].weight_at;
    static constexpr int outputs_at = Way::table.moves[I].outputs_at;
    static constexpr int slopes_at = Way::table.moves[I].slopes_at;
  };

  template <int J>
  struct Joint {
    using Activation = typename Way::template ActivationOf<J>;
    static constexpr int first = Way::table.joints[J].first;
    static constexpr int end = Way::table.joints[J].end;
    static constexpr bool is_plain = Way::table.joints[J].is_plain;
    static constexpr int slope_columns = Way::table.joints[J].slope_columns;
  };

  template <int I, class Own = Move<Joint<I>::end>>
  struct Layer {
    using In = typename Own::In;
    using Out = typename Own::Out;
    static constexpr int at = Own::at;
    static constexpr int inputs = In::width;
    static constexpr int outputs = Out::width;
    static constexpr bool has_bias = Own::Layer::has_bias;
    static constexpr Index weight_at = Own::weight_at;
    static constexpr Index bias_at = weight_at + Index{inputs} * outputs;
    // Inputs that come straight from memory are in `term_in_fragment`'s order.
    static constexpr bool is_permuted = I == 0 && Joint<0>::is_plain;

    static constexpr FusedLayer shape = fused_network<Model, T>.layers[I];
    static constexpr int in = shape.in;
    static constexpr int out = shape.out;
    static constexpr int sums = shape.sums;

    __device__ static SharedTile<T, in> weight() {
      return {shared_address(dynamic_shared<unsigned char>()), shape.weight_at};
    }
    __device__ static float* bias() { return dynamic_shared<float>() + shape.bias_at / 4; }
  };
};

// The sweep that sums the gradients of layers First to End - 1.
template <class Network, std::size_t First, std::size_t End>
struct Sweep {
  using Net = Network;
  using Model = typename Net::Model;
  using T = typename Net::T;
  static constexpr SweepBudget budget{fused_network<Model, T>, First, End};
  static constexpr int first = First;
  static constexpr int end = End;
  static constexpr bool is_top = End == Net::count;
  static constexpr bool lean = budget.lean;
  static constexpr int weight_bytes = budget.weight_bytes;
  static constexpr int group_bytes = budget.group_bytes;
  static constexpr int weight_blocks = budget.weight_blocks;
  static constexpr int bias_blocks = budget.bias_blocks;
  static constexpr int slots = budget.slots();
  // A lone group has a second beside it, to load the weights faster.
  static constexpr int most_groups = std::max(2, budget.groups_within(Chip::ample_bytes));
  static_assert(budget.selector_bytes == Selectors::bytes);

  // Whether the cards that code is now being compiled for would ever run it.
  template <bool AmpleMemory = Chip::has_ample_memory(compiled_capability)>
  static constexpr bool is_needed =
      has_tensor_cores<T>(compiled_capability) && fused_sweeps<Model, T, AmpleMemory>.has(First, End);

  template <int J>
  static constexpr int slopes_at = budget.slopes_at[J];

  template <int I>
  struct Layer : Net::template Layer<I> {
    static constexpr SweptLayer place = budget.layers[I];
  };
};

}  // namespace nnlayers::detail
