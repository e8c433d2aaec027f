#pragma once

#include <nnlayers/cuda/fused/layers.cuh>
#include <nnlayers/cuda/pair_activation.cuh>
#include <nnlayers/math/encoding.hpp>

namespace nnlayers::detail {

template <class T, int Given>
__device__ __forceinline__ Fragment<T, round_up(Given, 16)> rounded(const Sums<float, Given>& sums) {
  return Fragment<T, round_up(Given, 16)>::of(sums, [](float a, float b, int) { return Parts<T>::of(a, b); });
}

// The values of route.hpp's stack for a thread's two rows, in f32; on the way back, the gradients at them.
// Every index is a constant, so only the blocks that are read again take registers, and a copy takes no
// instruction. Padding may hold anything.
template <class Net>
class ValueStack {
  using T = typename Net::T;
  using Kind = Move::Kind;

 public:
  Sums<float, 8 * Net::stack_blocks> values;

  // Calls visit(value, block, element), counting blocks from `at`.
  template <int Blocks, class Visit>
  __device__ __forceinline__ void each(int at, Visit visit) {
    NNL_UNROLL
    for (int i = 0; i < 4 * Blocks; ++i) visit(values.at[at + i / 4][i % 4], i / 4, i % 4);
  }

  // Sets the value that starts at a block and lies as `Where` says.
  template <class Where, int Given>
  __device__ __forceinline__ void put(int at, const Sums<float, Given>& sums) {
    each<Where::blocks>(at, [&](float& value, int block, int element) { value = sums.at[block][element]; });
  }

  // The same value, with zeros for padding.
  template <class Where>
  __device__ __forceinline__ Sums<float, 8 * Where::blocks> get(int at) const {
    Sums<float, 8 * Where::blocks> sums;
    sums.each([&](float& sum, int block, int element) {
      sum = Where::inside(block, element) ? values.at[at + block][element] : 0;
    });
    return sums;
  }

  template <class Where>
  __device__ __forceinline__ auto operand(int at) const {
    return rounded<T>(get<Where>(at));
  }

  // Makes the moves of joint J.
  template <int J, class Keeper>
  __device__ __forceinline__ void forward(const Keeper& keeper) {
    unrolled<Net::template Joint<J>::end, Net::template Joint<J>::first>([&](auto i) {
      using M = typename Net::template Move<decltype(i)::value>;
      if constexpr (M::kind == Kind::fork) copy_up<M>();
      if constexpr (M::kind == Kind::add) add_down<M>();
      if constexpr (M::kind == Kind::swap) rotate<M::at, M::In::blocks, M::Out::blocks>();
      if constexpr (M::kind == Kind::activation) activate<M, J>(keeper);
      if constexpr (M::kind == Kind::encoding) encode<M>();
    });
  }

  // Takes gradients back through them. Joint 0 needs the network's inputs.
  template <int J, class Memory, class Inputs = std::nullptr_t>
  __device__ __forceinline__ void backward(const Memory& memory, const Inputs& inputs = nullptr) {
    using Joint = typename Net::template Joint<J>;
    unrolled<Joint::end - Joint::first>([&](auto i) {
      using M = typename Net::template Move<Joint::end - 1 - decltype(i)::value>;
      if constexpr (M::kind == Kind::fork) add_down<M>();
      if constexpr (M::kind == Kind::add) copy_up<M>();
      if constexpr (M::kind == Kind::swap) rotate<M::at, M::Out::blocks, M::In::blocks>();
      if constexpr (M::kind == Kind::activation) apply_slopes<M, J>(memory);
      if constexpr (M::kind == Kind::encoding) gather_waves<M>(inputs);
    });
  }

 private:
  template <class M>
  __device__ __forceinline__ void copy_up() {
    each<M::In::blocks>(M::at, [&](float value, int block, int element) {
      values.at[M::at + M::In::blocks + block][element] = value;
    });
  }

  template <class M>
  __device__ __forceinline__ void add_down() {
    each<M::In::blocks>(M::at, [&](float& value, int block, int element) {
      value += values.at[M::at + M::In::blocks + block][element];
    });
  }

  template <int At, int Lower, int Upper>
  __device__ __forceinline__ void rotate() {
    Sums<float, 8 * (Lower + Upper)> before;
    before.each([&](float& value, int block, int element) { value = values.at[At + block][element]; });
    each<Lower + Upper>(At, [&](float& value, int block, int element) {
      value = before.at[(block + Lower) % (Lower + Upper)][element];
    });
  }

  template <class M, int J, class Keeper>
  __device__ __forceinline__ void activate(const Keeper& keeper) {
    using A = PairActivation<typename M::Layer, T>;
    Sums<float, 8 * M::Out::blocks> slopes;
    each<M::Out::blocks>(M::at, [&](float& value, int block, int element) {
      const float output = A::value(value);
      slopes.at[block][element] =
          M::Out::inside(block, element) ? A::slope(A::memo_is_output ? output : value) : 0;
      value = output;
    });
    if constexpr (J >= Keeper::first && M::outputs_at < 0) memos<M, J>(keeper).store(rounded<T>(slopes));
  }

  template <class M, int J, class Memory>
  __device__ static auto memos(const Memory& memory) {
    if constexpr (M::outputs_at < 0) {
      return memory.template slopes<J, round_up(8 * M::Out::blocks, 16)>(M::slopes_at);
    } else {
      return memory.template input<J>();
    }
  }

  template <class M, int J, class Memory>
  __device__ __forceinline__ void apply_slopes(const Memory& memory) {
    constexpr int first = M::outputs_at < 0 ? 0 : M::outputs_at;
    const auto slope = [](float memo) {
      return M::outputs_at < 0 ? memo : PairActivation<typename M::Layer, T>::slope(memo);
    };
    if constexpr (J == Net::count) __syncwarp();  // no barrier has followed the slopes' store
    NNL_UNROLL
    for (int step = first / 2; 2 * step < first + M::Out::blocks; ++step) {
      const Fragment<T, 16> loaded = memos<M, J>(memory).load(step);
      NNL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int block = 2 * step + i / 2 - first;
        if (block < 0 || block >= M::Out::blocks) continue;
        const float2 memo = loaded.get(i / 2, i % 2).values();
        values.at[M::at + block][i % 2 * 2] *= slope(memo.x);
        values.at[M::at + block][i % 2 * 2 + 1] *= slope(memo.y);
      }
    }
  }

  // A thread's pair of columns is the sine and cosine of one octave. Calls visit(input, block, half, octave,
  // its two waves) on each that it holds.
  template <class M, class Inputs, class Visit>
  __device__ __forceinline__ static void each_octave(const Inputs& inputs, Visit visit) {
    constexpr int count = M::Layer::inputs;
    constexpr unsigned octaves = M::Layer::outputs / count / 2;
    NNL_UNROLL
    for (int i = 0; i < 2 * M::Out::blocks; ++i) {
      const int block = i / 2;
      const int half = i % 2;
      const unsigned pair = 4 * block + quad_lane();
      const int input = static_cast<int>(pair / octaves);
      const int octave = static_cast<int>(pair % octaves);
      float x = 0;
      // A block's four pairs have at most four inputs.
      NNL_UNROLL
      for (int k = 4 * block / octaves; k <= static_cast<int>((4 * block + 3) / octaves) && k < count; ++k)
        x = input >= k ? inputs.at[half][k] : x;
      const float waves[2] = {wave(x, 2 * octave), wave(x, 2 * octave + 1)};
      visit(input, block, half, octave, waves);
    }
  }

  // The hardware's sine is good to about 2^-21 on these angles.
  __device__ static float wave(float x, int which) {
    return Half<T> ? __sinf(encoding::angle(x, which)) : sinpif(2 * encoding::phase(x, which));
  }

  // Both of a thread's rows of the network's inputs, whole.
  struct WholeRows {
    float at[2][Net::Model::inputs];

    template <int Given>
    __device__ __forceinline__ explicit WholeRows(const Sums<float, Given>& shared_by_quad) {
      NNL_UNROLL
      for (int i = 0; i < 2 * Net::Model::inputs; ++i) {
        const int k = i / 2;
        at[i % 2][k] = __shfl_sync(whole_warp, shared_by_quad.at[k / 8][i % 2 * 2 + k % 2], k % 8 / 2, 4);
      }
    }
  };

  template <class M>
  __device__ __forceinline__ void encode() {
    each_octave<M>(WholeRows(get<typename M::In>(M::at)),
                   [&](int, int block, int half, int, const float* waves) {
                     values.at[M::at + block][2 * half] = waves[0];
                     values.at[M::at + block][2 * half + 1] = waves[1];
                   });
  }

  template <class M, class Inputs>
  __device__ __forceinline__ void gather_waves(const Inputs& inputs) {
    constexpr int count = M::Layer::inputs;
    constexpr int per_input = M::Layer::outputs / count;
    float sums[2][count] = {};
    each_octave<M>(WholeRows(inputs), [&](int input, int block, int half, int octave, const float* waves) {
      const float share = encoding::gradient(octave, waves, &values.at[M::at + block][2 * half]);
      NNL_UNROLL
      for (int k = 8 * block / per_input; k <= (8 * block + 7) / per_input && k < count; ++k)
        sums[half][k] += input == k ? share : 0;
    });
    NNL_UNROLL
    for (int i = 0; i < 2 * count; ++i) {
      const int k = i / 2;
      const float sum = quad_sum(sums[i % 2][k]);
      float& value = values.at[M::at + k / 8][i % 2 * 2 + k % 2];
      value = quad_lane() == k % 8 / 2 ? sum : value;
    }
  }
};

}  // namespace nnlayers::detail
