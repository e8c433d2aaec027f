#pragma once

#include <nnlayers/cuda/f16_range.cuh>
#include <nnlayers/cuda/fused/value_stack.cuh>
#include <nnlayers/cuda/fused/weights.cuh>

namespace nnlayers::detail {

// The two rows of a 64-row tile that this thread holds. Past the batch's end the last row stands in, so that
// loads need no test and see ordinary values.
struct OwnRows {
  Index first;  // of the tile
  int count;    // rows of the tile that exist

  __device__ OwnRows(Index tile, Index rows)
      : first(tile * group_rows), count(static_cast<int>(min(rows - first, Index{group_rows}))) {}

  __device__ bool exists(int half) const { return row_in_group(half) < count; }
  __device__ Index operator[](int half) const { return first + min(row_in_group(half), count - 1); }
};

// A tile's rows of a batch, laid out as `Where` says, with zeros for padding.
template <class Where>
__device__ __forceinline__ Sums<float, 8 * Where::blocks> load_tile(Matrix<const float> from,
                                                                    const OwnRows& rows) {
  Sums<float, 8 * Where::blocks> tile;
  tile.each([&](float& value, int block, int element) {
    value = Where::inside(block, element) ? from(rows[element / 2], Where::column(block, element)) : 0;
  });
  return tile;
}

// Some columns of a tile's inputs, on their way from global memory.
template <class Net, int Columns = Net::template Layer<0>::in>
struct RawInputs {
  using Model = typename Net::Model;
  using T = typename Net::T;

  Run<float, 4> runs[2][Columns / 16];

  __device__ __forceinline__ void load(Matrix<const float> x, const OwnRows& rows, int first = 0) {
    specialise(Model::inputs % 4 == 0 && has_aligned_runs(x), [&](auto whole) {
      NNL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const float* row = x.row(rows[half]) + first + 4 * quad_lane();
        NNL_UNROLL
        for (int s = 0; s < Columns / 16; ++s)
          runs[half][s] = load_run<whole.value, 4>(row + 16 * s, inside(first + 16 * s));
      }
    });
  }

  // Asks L2 for a later step's columns, since registers hold too few to cover the latency of global memory.
  // Steps past a tile's last belong to the tiles that follow it, `advance` apart.
  __device__ __forceinline__ static void prefetch(Matrix<const float> x, Index tile, Index advance,
                                                  int step) {
    static_assert(Columns * sizeof(float) == 2 * 128, "a warpgroup asks for two lines of each row");
    constexpr int steps = ceil_div(Model::inputs, Columns);
    const OwnRows rows(tile + step / steps * advance, x.rows);
    const int row = thread_in_group() / 2;
    const int column = step % steps * Columns + lane() % 2 * (Columns / 2);
    if (row < rows.count && column < Model::inputs) prefetch_line(&x(rows.first + row, column));
  }

  __device__ __forceinline__ Fragment<T, Columns> rounded(int first = 0) const {
    using Leading = typename Net::template Joint<0>::Activation;
    expect_on_device<float>(TypeList<Leading>{});
    Fragment<T, Columns> fragment;
    NNL_UNROLL
    for (int i = 0; i < Columns / 4; ++i) {
      const int block = i / 2;
      const auto value = [&](int element) -> float {
        const float raw = runs[i % 2][block / 2].at[element];
        return std::is_same_v<Leading, Identity>          ? raw
               : element < inside(first + block / 2 * 16) ? float(Leading::value(raw))
                                                          : 0;
      };
      fragment.set(block, i % 2, Parts<T>::of(value(block % 2 * 2), value(block % 2 * 2 + 1)));
    }
    return fragment;
  }

  template <class Keeper>
  __device__ __forceinline__ auto operand(ValueStack<Net>& /*stack*/, const Keeper& /*keeper*/) const {
    return rounded();
  }

 private:
  __device__ static int inside(int column) {
    return column + 16 <= Model::inputs ? 4 : Model::inputs - column - 4 * quad_lane();
  }
};

// The same for a network that starts with a skip or an encoding.
template <class Net>
struct StackedInputs {
  Sums<float, 8 * Net::Inputs::blocks> tile;

  __device__ __forceinline__ void load(Matrix<const float> x, const OwnRows& rows) {
    tile = load_tile<typename Net::Inputs>(x, rows);
  }

  template <class Keeper, class First = typename Net::template Layer<0>>
  __device__ __forceinline__ auto operand(ValueStack<Net>& stack, const Keeper& keeper) const {
    stack.template put<typename Net::Inputs>(0, tile);
    stack.template forward<0>(keeper);
    return stack.template operand<typename First::In>(First::at);
  }
};

// Loads a tile's inputs, and later makes the first layer's operand of them.
template <class Net>
using TileInputs = std::conditional_t<Net::template Joint<0>::is_plain, RawInputs<Net>, StackedInputs<Net>>;

// Stands for the memory in which training keeps each layer's input and slopes.
template <class Net>
struct KeepNothing {
  static constexpr int first = Net::count + 1;
  static constexpr int end = Net::count;
  static constexpr bool lean = false;

  template <int I, class Input>
  __device__ void keep_input(const Input& /*input*/) const {}
};

template <class L>
__device__ __forceinline__ Sums<float, L::sums> repeated_bias() {
  Sums<float, L::sums> sums;
  NNL_UNROLL
  for (int block = 0; block < sums.blocks; ++block) {
    const auto pair = *reinterpret_cast<const float2*>(L::bias() + sums.column(block, 0));
    sums.at[block][0] = sums.at[block][2] = pair.x;
    sums.at[block][1] = sums.at[block][3] = pair.y;
  }
  return sums;
}

// input * transpose(weight) + bias
template <class Net, int I, class Keeper, class L = typename Net::template Layer<I>>
__device__ __forceinline__ Sums<float, L::sums> layer_sums(const Fragment<typename Net::T, L::in>& input,
                                                           const Keeper& keeper) {
  using T = typename Net::T;
  // In f32 the bias comes last, or it would swallow the small parts' low bits.
  constexpr Write how = Half<T> ? Write::add : Write::overwrite;
  Sums<float, L::sums> sums;
  if constexpr (Half<T>) {
    sums = repeated_bias<L>();
    wgmma::pin(sums);
  }
  wgmma::begin();
  if constexpr (Keeper::lean) {
    multiply_shared<how, T, L::in>(sums, keeper.template input<I>().rows(), L::weight().rows());
  } else {
    multiply<how>(sums, input, L::weight().rows());
  }
  wgmma::commit();
  wgmma::wait<0>();
  wgmma::pin(sums);
  if constexpr (!Half<T>) sums += repeated_bias<L>();
  return sums;
}

template <class Net, int I, class Input, class Keeper>
__device__ __forceinline__ auto forward_from(const Input& input, ValueStack<Net>& stack,
                                             const Keeper& keeper);

// Carries a tile from layer I's sums to the keeper's last layer. If that is the network's last, returns the
// outputs, before their activation.
template <class Net, int I, class Keeper, class L = typename Net::template Layer<I>>
__device__ __forceinline__ auto forward_after(Sums<float, L::sums> sums, ValueStack<Net>& stack,
                                              const Keeper& keeper) {
  using T = typename Net::T;
  using After = typename Net::template Joint<I + 1>;
  constexpr bool is_last = I + 1 == Net::count;
  if constexpr (is_last) sums.each([](float& sum, int, int) { sum = showing_overflow<T>(sum); });
  if constexpr (!After::is_plain) {
    stack.template put<typename L::Out>(L::at, sums);
    stack.template forward<I + 1>(keeper);
  }

  if constexpr (is_last && After::is_plain) {
    return sums;
  } else if constexpr (is_last) {
    return stack.template get<typename Net::Outputs>(0);
  } else if constexpr (After::is_plain) {
    using Activation = PairActivation<typename After::Activation, T>;
    if constexpr (I + 1 >= Keeper::first && !Activation::memo_is_output) {
      keeper.template slopes<I + 1, L::out>().store(
          Fragment<T, L::out>::of(sums, [](float a, float b, int block) {
            return without_padding(Activation::slopes(a, b), block, L::outputs);
          }));
    }
    const auto output = Fragment<T, L::out>::of(sums, [](float a, float b, int block) {
      return without_padding(Activation::outputs(a, b, block), block, L::outputs);
    });
    return forward_from<Net, I + 1>(output, stack, keeper);
  } else {
    using Next = typename Net::template Layer<I + 1>;
    auto output = stack.template operand<typename Next::In>(Next::at);
    NNL_UNROLL
    for (int half = 0; half < 2; ++half) pass_on_overflow<T>(sums.at[0][2 * half], output.at[0][0][half]);
    return forward_from<Net, I + 1>(output, stack, keeper);
  }
}

// The same from layer I's input.
template <class Net, int I, class Input, class Keeper>
__device__ __forceinline__ auto forward_from(const Input& input, ValueStack<Net>& stack,
                                             const Keeper& keeper) {
  keeper.template keep_input<I>(input);
  if constexpr (I + 1 < Keeper::end || I + 1 == Net::count)
    return forward_after<Net, I>(layer_sums<Net, I>(input, keeper), stack, keeper);
}

}  // namespace nnlayers::detail
