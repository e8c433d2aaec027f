#pragma once

#include <nnlayers/cuda/activation_kernels.cuh>
#include <nnlayers/cuda/chained/backward.cuh>
#include <nnlayers/cuda/chained/forward.cuh>
#include <nnlayers/cuda/gradient_sink.cuh>
#include <nnlayers/cuda/layerwise/half_gradients.cuh>
#include <nnlayers/cuda/layerwise/half_memory.cuh>
#include <nnlayers/cuda/loss_kernel.cuh>

namespace nnlayers::detail {

// FullPass's counterpart for f16 and bf16. Weights, hidden values and their gradients are kept packed. Where
// the layers are narrow enough, one kernel makes all the forward products, and one all the backward ones.
template <class Model, Half T>
class HalfPass {
  using Net = Chained<Model, T>;
  using Work = HalfWork<Model>;
  template <int I>
  using Layer = typename Net::template Layer<I>;
  using Leading = typename DenseChain<Model>::template Layer<-1>;
  static constexpr int count = Net::count;
  static constexpr int last = count - 1;
  static constexpr bool scales = std::is_same_v<T, f16>;
  // Storing slopes takes kernels of their own, since a long kernel waits for its instructions.
  static constexpr bool has_slopes = []<int... L>(std::integer_sequence<int, L...>) {
    return (Layer<L>::keeps_sums || ...);
  }(std::make_integer_sequence<int, last>{});

 public:
  static constexpr bool scores = Net::serves;  // whether it has `score`

  static Index saved_elements(Index rows, bool for_backward) {
    return HalfSaved<Model>(nullptr, rows, Net::serves, for_backward).size;
  }

  static Index work_elements(const Card& card, Index rows, bool with_backward) {
    return with_backward ? Work(nullptr, rows, gradient_splits<Model>(card, rows)).size : 0;
  }

  HalfPass(const Cuda& device, const float* parameters, Matrix<const float> x, float* saved, float* work,
           bool for_backward)
      : device_(device),
        parameters_(parameters),
        x_(x),
        saved_(saved, x.rows, Net::serves, for_backward),
        work_(work, x.rows, gradient_splits<Model>(device.context().card(), x.rows)),
        for_backward_(for_backward) {}

  void forward(Matrix<float> y) const {
    const Matrix<float> last_sums = Layer<last>::is_plain ? y : saved_.last_sums;
    if constexpr (Net::serves) {
      forward_chained(SumsHead<Net>{last_sums});
    } else {
      forward_by_layer(last_sums);
    }
    if constexpr (!Layer<last>::is_plain) activate<Layer<last>>(y, last_sums);
  }

  template <class Sink>
  void backward(Matrix<const float> /*y*/, Matrix<const float> dy, Matrix<float> dx, const Sink& sink) const {
    if constexpr (!Layer<last>::is_plain) {
      times_slope<Layer<last>>(work_.last_delta, dy, saved_.last_sums);
      dy = work_.last_delta;
    }
    const unsigned blocks = blocks_for(device_, dy.rows * dy.columns, 4096);
    if constexpr (scales) launch(device_, largest_kernel<float>, {blocks, 1024}, dy, scaling(blocks).largest);
    backward_from(dy, scaling(blocks), dx, sink);
  }

  // The forward pass with the loss inside it, and the backward pass if the job has room for slopes.
  template <class Loss, class Target, class Sink>
  void score(const LossJob<Loss, float, Target>& job, BatchLoss* record, const Sink& sink) const {
    const ScoreHead<Net, Loss, Target> head{{job.loss, job.targets, static_cast<float>(job.mean_factor)},
                                            job.mean_factor,
                                            device_.context().rendezvous(),
                                            record};
    const unsigned blocks = forward_chained(
        DeltaHead<Net, Loss, Target>{head, job.slopes, for_backward_ ? scaling(0).largest : nullptr});
    if (for_backward_) backward_from(job.slopes, scaling(blocks), {}, sink);
  }

 private:
  Scaling scaling(unsigned blocks) const {
    return scales ? Scaling{work_.scaling + 1, static_cast<int>(blocks), work_.scaling} : Scaling{};
  }

  // Any jobs beyond the weights' are left for the caller to fill in.
  template <int Count>
  PackJobs<Count> weight_packing() const {
    PackJobs<Count> packing{};
    for_each_index<count>([&](auto i) {
      using L = Layer<decltype(i)::value>;
      packing.each[i] = {{parameters_ + L::weight_at, L::outputs, L::inputs}, saved_.weights[i]};
    });
    return packing;
  }

  // Returns its kernel's blocks.
  template <class Head>
  unsigned forward_chained(const Head& head) const {
    auto packing = weight_packing<2 * count>();
    ChainedForward<Net, Head> job{parameters_, x_, chained_tiles(x_.rows), head, {}, {}, {}};
    for_each_index<count>([&](auto i) {
      packing.each[count + i] = {packing.each[i].from, saved_.panels[i],
                                 i == 0 ? Packing::permuted_panels : Packing::panels};
      job.weights[i] = WeightSteps::forward(saved_.panels[i], Layer<decltype(i)::value>::sums);
      job.inputs[i] = saved_.inputs[i];
      job.slopes[i] = saved_.slopes[i];
    });
    run_pack<T>(device_, packing);
    return launch_chained<Net>(device_,
                               for_backward_ ? chained_forward_kernel<Net, Head, has_slopes>
                                             : chained_forward_kernel<Net, Head, false>,
                               job);
  }

  void forward_by_layer(Matrix<float> last_sums) const {
    auto packing = weight_packing<count + 1>();
    packing.each[count] = {Leading::is_plain ? x_ : Matrix<const float>(saved_.activated_x),
                           saved_.inputs[0]};
    if constexpr (!Leading::is_plain) activate<Leading>(saved_.activated_x, x_);
    run_pack<T>(device_, packing);

    for_each_index<count>([&](auto i) {
      constexpr int l = decltype(i)::value;
      using L = Layer<l>;
      const float* bias = L::has_bias ? parameters_ + L::bias_at : nullptr;
      const auto run = [&](auto finish) {
        run_half_layer<T, L::outputs, false>(device_, saved_.inputs[l], saved_.weights[l], finish);
      };
      if constexpr (l < last) {
        const auto run_activated = [&]<bool StoresSlopes>(std::bool_constant<StoresSlopes>) {
          run(StoreActivated<typename L::Activation, T, StoresSlopes>{
              saved_.inputs[l + 1], saved_.slopes[l].data, bias, x_.rows, L::outputs});
        };
        for_backward_ ? run_activated(std::bool_constant<L::keeps_sums>{}) : run_activated(std::false_type{});
      } else {
        run(StoreWide<T>{last_sums, bias, nullptr});
      }
    });
  }

  // From the gradient at the last sums.
  template <class Sink>
  void backward_from(Matrix<const float> delta, const Scaling& scaling, Matrix<float> dx,
                     const Sink& sink) const {
    if constexpr (Net::serves) {
      deltas_chained(delta, scaling);
    } else {
      deltas_by_layer(delta, scaling);
    }
    if (dx.data != nullptr) {
      run_half_layer<T, Model::inputs, true>(device_, work_.deltas[0], saved_.weights[0],
                                             StoreWide<T>{dx, nullptr, scaling.reciprocal});
      if constexpr (!Leading::is_plain) times_slope<Leading>(dx, dx, x_);
    }
    if (sink.gradients == nullptr) return;
    add_up(device_,
           partial_gradients<Model, T>(device_, work_.deltas, saved_.inputs, x_.rows, work_.partial,
                                       scaling.reciprocal, sink.not_finite),
           FirstColumns{Model::parameter_count}, sink);
  }

  void deltas_chained(Matrix<const float> delta, const Scaling& scaling) const {
    ChainedBackward<Net> job{delta, scaling, chained_tiles(x_.rows), {}, {}, {}};
    for_each_index<count>([&](auto i) {
      constexpr int l = decltype(i)::value;
      job.deltas[l] = work_.deltas[l];
      if constexpr (l > 0) {
        job.weights[last - l] = WeightSteps::backward(saved_.weights[l], Layer<l>::outputs);
        job.memos[l - 1] = saved_.memos(l - 1);
      }
    });
    launch_chained<Net>(device_, chained_backward_kernel<Net>, job);
  }

  void deltas_by_layer(Matrix<const float> delta, const Scaling& scaling) const {
    run_pack<T>(device_, PackJobs<1>{{{delta, work_.deltas[last]}}, scaling});
    for_each_index<last>([&](auto i) {
      constexpr int l = last - decltype(i)::value;
      using Below = Layer<l - 1>;
      run_half_layer<T, Below::outputs, true>(
          device_, work_.deltas[l], saved_.weights[l],
          StoreDelta<typename Below::Activation, T>{work_.deltas[l - 1], saved_.memos(l - 1).data, x_.rows,
                                                    Below::outputs});
    });
  }

  // An activation at either end of the model works on f32, in a kernel of its own.
  template <class L>
  void activate(Matrix<float> to, Matrix<const float> from) const {
    set_each_element(device_, to, Activated<typename L::Activation, float>{from, {}});
  }

  template <class L>
  void times_slope(Matrix<float> to, Matrix<const float> from, Matrix<const float> inputs) const {
    set_each_element(device_, to, TimesSlope<SlopeFromInput<typename L::Activation>, float>{from, inputs});
  }

  const Cuda& device_;
  const float* parameters_;
  Matrix<const float> x_;
  HalfSaved<Model> saved_;
  Work work_;  // unused unless `for_backward_`
  bool for_backward_;
};

}  // namespace nnlayers::detail
