#pragma once

#include <nnlayers/cuda/fused/forward.cuh>
#include <nnlayers/cuda/fused/gradient_sums.cuh>

namespace nnlayers::detail {

// Takes tiles back through a sweep's layers, adding to the parameters' gradients. In f16 all of it is scaled.
// The scale only ever falls, as larger gradients turn up, and the sums so far fall with it.
template <class S>
class Backward {
  using T = typename S::T;
  using Net = typename S::Net;
  using Outputs = Sums<float, 8 * Net::Outputs::blocks>;
  template <int I>
  using Layer = typename S::template Layer<I>;
  static constexpr int last = S::end - 1;
  static constexpr bool scales = std::is_same_v<T, f16>;

 public:
  using Deltas = Fragment<T, Layer<last>::out>;

  __device__ explicit Backward(const GroupMemory<S>& memory) : memory_(memory) {}

  GradientSums<S> sums;

  __device__ float scale() const { return scales ? scale_ : 1; }

  // The gradient at the last layer's sums, scaled and rounded, from that which the head left.
  __device__ __forceinline__ Deltas scaled(Outputs& gradient, ValueStack<Net>& stack) {
    if constexpr (scales) fit_scale(gradient);
    const float factor = scale();
    gradient.each([=](float& value, int, int) { value *= factor; });
    if constexpr (Net::template Joint<Net::count>::is_plain) {
      return rounded<T>(gradient);
    } else {
      stack.template put<typename Net::Outputs>(0, gradient);
      return through_moves<last>(stack);
    }
  }

  // The same for one that an earlier sweep left, with those of any skips, in a scale of its own.
  __device__ __forceinline__ Deltas scaled(Deltas deltas, ValueStack<Net>& stack, float their_scale) {
    if constexpr (scales) {
      if (their_scale < scale_) lower_scale(their_scale);
      const float ratio = scale_ / their_scale;
      deltas.each_step(deltas, [&](Pair(&blocks)[4], int) {
        for (Pair& pair : blocks) pair = times<T>(pair, pack<T>(ratio, ratio));
      });
      stack.template each<Layer<last>::at>(0, [=](float& value, int, int) { value *= ratio; });
    }
    return deltas;
  }

  // Calls `use`, unless it is nullptr, on the scaled gradient at the first layer's inputs.
  template <class Use>
  __device__ __forceinline__ void run(const Deltas& deltas, ValueStack<Net>& stack, Use use) {
    from<last>(deltas, stack, use);
  }

  // The gradient at layer I's sums, from that at the next layer's inputs.
  template <int I, class Next = Layer<I + 1>>
  __device__ __forceinline__ Fragment<T, Layer<I>::out> through_joint(const Sums<float, Next::in>& gradient,
                                                                      ValueStack<Net>& stack) const {
    if constexpr (Net::template Joint<I + 1>::is_plain) {
      return through_activation<I>(gradient);
    } else {
      stack.template put<typename Next::In>(Next::at, gradient);
      return through_moves<I>(stack);
    }
  }

 private:
  template <int I>
  __device__ __forceinline__ Fragment<T, Layer<I>::out> through_moves(ValueStack<Net>& stack) const {
    stack.template backward<I + 1>(memory_);
    return stack.template operand<typename Layer<I>::Out>(Layer<I>::at);
  }

  template <int I, class L = Layer<I>>
  __device__ __forceinline__ Fragment<T, L::out> through_activation(
      const Sums<float, L::out>& gradient) const {
    using Activation = PairActivation<typename Net::template Joint<I + 1>::Activation, T>;
    const auto memos = Activation::memo_is_output ? memory_.template input<I + 1>()
                                                  : memory_.template slopes<I + 1, L::out>();
    Fragment<T, L::out> deltas;
    NNL_UNROLL
    for (int step = 0; step < deltas.steps; ++step) {
      const Fragment<T, 16> memo = memos.load(step);
      NNL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int block = 2 * step + i / 2;
        const float* pair = &gradient.at[block][i % 2 * 2];
        deltas.set(block, i % 2,
                   without_padding(Activation::backward(pair[0], pair[1], memo.get(i / 2, i % 2)), block,
                                   L::outputs));
      }
    }
    return deltas;
  }

  __device__ __forceinline__ void fit_scale(Outputs& gradient) {
    __shared__ float of_warp[4][4];
    float largest = 0;
    gradient.each([&](float value, int, int) { largest = fmaxf(largest, fabsf(value)); });
    if (!memory_.any(largest * scale_ > GradientScale::ceiling)) return;
    float (&ours)[4] = of_warp[memory_.group()];
    largest = warp_max(largest);
    if (lane() == 0) ours[warp_in_group()] = largest;
    memory_.meet();
    lower_scale(GradientScale::for_largest(fmaxf(fmaxf(ours[0], ours[1]), fmaxf(ours[2], ours[3]))));
  }

  __device__ __forceinline__ void lower_scale(float scale) {
    const float change = scale / scale_;
    sums.each([&](auto& part, int) { part.each([&](float& sum, int, int) { sum *= change; }); });
    scale_ = scale;
  }

  // The product that carries the gradient down starts first, so that the layer's own gradients overlap the
  // work on its result.
  template <int I, class Use>
  __device__ __forceinline__ void from(const Fragment<T, Layer<I>::out>& deltas, ValueStack<Net>& stack,
                                       Use use) {
    using L = Layer<I>;
    constexpr bool goes_on = I > S::first || !std::is_null_pointer_v<Use>;
    const auto stored = memory_.template deltas<I>();
    stored.store(deltas);
    if constexpr (S::lean) memory_.publish();
    Sums<float, L::in> below;
    if constexpr (I == last) sums.pin();
    wgmma::begin();
    if constexpr (goes_on) {
      if constexpr (S::lean) {
        multiply_shared<Write::overwrite, T, L::out>(below, stored.rows(), L::weight().columns());
      } else {
        multiply<Write::overwrite>(below, deltas, L::weight().columns());
      }
      wgmma::commit();
    }
    if constexpr (!S::lean) memory_.publish();
    sums.template add<I>(memory_);
    wgmma::commit();
    wgmma::wait<(I > S::first ? 1 : 0)>();
    if constexpr (goes_on) wgmma::pin(below);

    if constexpr (I > S::first) {
      from<I - 1>(through_joint<I - 1>(below, stack), stack, use);
    } else {
      sums.pin();
      if constexpr (goes_on) use(below);
    }
  }

  GroupMemory<S> memory_;
  float scale_ = GradientScale::initial;
};

}  // namespace nnlayers::detail
