#pragma once

#include <nnlayers/cuda/fused/inference_kernel.cuh>
#include <nnlayers/cuda/fused/streamed_kernel.cuh>
#include <nnlayers/cuda/fused/sweep_launch.cuh>
#include <nnlayers/cuda/gradient_sink.cuh>
#include <nnlayers/cuda/kernels.cuh>
#include <nnlayers/cuda/update_kernel.cuh>

namespace nnlayers::detail {

// The plan for a network whose weights and activations fit on chip: one kernel for all its layers. Call the
// others only where `infers` or `sweeps` says that they serve.
template <class Model, class T>
class FusedPlan {
  using R = Real<T>;
  using Net = Fused<Model, T>;
  using First = typename Route<Model>::template Linear<0>;
  static constexpr auto& network = fused_network<Model, T>;
  // Kernels that could not run on any card are never compiled.
  static constexpr bool may_infer = may_fuse<Model, T>();

 public:
  FusedPlan(Cuda device, const R* parameters) : device_(std::move(device)), parameters_(parameters) {
    if constexpr (may_infer) {
      const int capability = capability_of<Net>(device_);
      ample_memory_ = Chip::has_ample_memory(capability);
      infers_ = card().allows(PlanKind::fused) && has_tensor_cores<T>(capability) &&
                network.infers_within(card().shared_bytes);
      with_launch([&]<class... Sweeps>(TypeList<SweepLaunch<Sweeps...>>) {
        if (infers_ && SweepLaunch<Sweeps...>::fits(card())) sweeps_ = sizeof...(Sweeps);
      });
    }
  }

  bool infers() const { return infers_; }
  // The kernels that training takes; 0 if it does not fuse.
  int sweeps() const { return sweeps_; }

  void reserve_inference() const { first_weight_memory(); }

  void reserve_training(Index rows) const {
    with_launch([&]<class Launch>(TypeList<Launch>) { const Launch launch(device_, rows); });
  }

  void predict(Matrix<const R> x, Matrix<R> y) const {
    if constexpr (may_infer) infer(x, StoreHead<Net>{y});
  }

  template <class Loss, class Target>
  void evaluate(const Loss& loss, Matrix<const R> x, const Targets<Target>& targets,
                BatchLoss* record) const {
    if constexpr (may_infer) {
      const double factor = mean_factor<Loss, R>(x.rows, Model::outputs);
      infer(x,
            ScoreHead<Net, Loss, Target>{{loss, targets, 0}, factor, device_.context().rendezvous(), record});
    }
  }

  // Runs the forward pass again, which costs less than reading it back from memory.
  void backward(Matrix<const R> x, Matrix<const R> dy, Matrix<R> dx, R* gradients) const {
    with_launch([&]<class Launch>(TypeList<Launch>) {
      const Launch launch(device_, x.rows);
      launch.template run<true>(parameters_, x, dx, [&](Index first, Index rows) {
        return GradientHead<Net>{dy.slice(first, rows)};
      });
      if (gradients != nullptr) sum_gradients(launch, {.gradients = gradients});
    });
    using Leading = typename Net::template Joint<0>::Activation;
    if constexpr (!std::is_same_v<Leading, Identity>) {
      if (dx.data != nullptr) set_each_element(device_, dx, TimesSlope<SlopeFromInput<Leading>, R>{dx, x});
    }
  }

  template <class Loss, class Target>
  void gradients(const Loss& loss, Matrix<const R> x, const Targets<Target>& targets, BatchLoss* record,
                 GradientSink<R> sink) const {
    with_launch([&]<class Launch>(TypeList<Launch>) {
      const Launch sweeps(device_, x.rows);
      launch(device_, record_loss_kernel<Target>, {1, warp_size}, score(sweeps, loss, x, targets), record);
      sum_gradients(sweeps, sink);
    });
  }

  template <class Loss, class Target, class Rule>
  void train(const Loss& loss, Matrix<const R> x, const Targets<Target>& targets,
             const Update<Rule, R>& update) const {
    with_launch([&]<class Launch>(TypeList<Launch>) {
      const Launch launch(device_, x.rows);
      const auto tallied = score(launch, loss, x, targets);
      sum_and_update(device_, update, launch.partial(), launch.parameter_at(), tallied);
    });
  }

 private:
  const Card& card() const { return device_.context().card(); }

  // Calls visit(TypeList<this card's SweepLaunch>), if it has one.
  template <class Visit>
  void with_launch(Visit visit) const {
    if constexpr (may_infer) {
      ample_memory_
          ? with_launch<true>(visit, std::make_index_sequence<fused_sweeps<Model, T, true>.count>{})
          : with_launch<false>(visit, std::make_index_sequence<fused_sweeps<Model, T, false>.count>{});
    }
  }

  template <bool AmpleMemory, class Visit, std::size_t... S>
  static void with_launch([[maybe_unused]] Visit visit, std::index_sequence<S...> /*sweeps*/) {
    if constexpr (sizeof...(S) > 0) {
      constexpr auto cuts = fused_sweeps<Model, T, AmpleMemory>.cuts;
      visit(TypeList<SweepLaunch<Sweep<Net, cuts[S + 1], cuts[S]>...>>{});
    }
  }

  template <class Head>
  void infer(Matrix<const float> x, const Head& head) const {
    const Grid grid{fused_blocks(card(), x.rows),
                    (Net::streams ? Streaming::groups : Net::inference_groups) * group_threads,
                    static_cast<std::size_t>(network.inference_bytes())};
    if constexpr (Net::streams) {
      const Allocation memory = first_weight_memory();
      const Packed weight = Packed::at(memory.as<float>(), First::outputs, First::inputs);
      run_pack<T>(
          device_,
          PackJobs<1>{{{{parameters_, First::outputs, First::inputs}, weight, Packing::permuted_panels}},
                      {}});
      launch(device_, streamed_inference_kernel<Net, Head>, grid, parameters_,
             WeightSteps::forward(weight, Net::template Layer<0>::out), x, head);
    } else {
      launch(device_, fused_inference_kernel<Net, Head>, grid, parameters_, x, head);
    }
  }

  Allocation first_weight_memory() const {
    return scratch_for<Pair>(device_, network.streams ? Packed::pairs_for(First::outputs, First::inputs) : 0);
  }

  template <class Launch, class Loss, class Target>
  TalliedLoss<Target> score(const Launch& launch, const Loss& loss, Matrix<const float> x,
                            const Targets<Target>& targets) const {
    const double factor = mean_factor<Loss, float>(x.rows, Model::outputs);
    launch.template run<false>(parameters_, x, {}, [&](Index first, Index rows) {
      return LossHead<Net, Loss, Target>{loss, targets.slice(first, rows), static_cast<float>(factor)};
    });
    return {launch.tallies(), launch.blocks(), factor, targets};
  }

  template <class Launch>
  void sum_gradients(const Launch& launch, GradientSink<float> sink) const {
    add_up(device_, launch.partial(), launch.parameter_at(), sink);
  }

  Cuda device_;
  const R* parameters_;
  bool ample_memory_ = false;
  bool infers_ = false;
  int sweeps_ = 0;
};

}  // namespace nnlayers::detail
