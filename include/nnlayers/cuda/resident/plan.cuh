#pragma once

#include <nnlayers/cuda/arena.hpp>
#include <nnlayers/cuda/kernels.cuh>
#include <nnlayers/cuda/resident/kernel.cuh>

namespace nnlayers::detail {

// The plan for training on small batches, where a launch for each product would cost more than the products:
// one launch makes a whole step, or many.
template <class Model, class T>
class ResidentPlan {
  using R = Real<T>;
  using Chain = DenseChain<Model>;
  using Schedule = ResidentSchedule<Model>;
  static constexpr bool starts_plain = Chain::template Layer<-1>::is_plain;
  // Its small tiles read about a byte from L2 for each row and parameter. Past this product of the two, that
  // takes longer than the launches it saves.
  static constexpr Index most_work = Index{1} << 26;
  static constexpr Index most_rows = std::min<Index>(most_work / Model::parameter_count, 2048);
  static constexpr bool may_train = std::is_same_v<R, f32> && most_rows >= band_rows;
  static constexpr int shared_bytes =
      static_cast<int>(std::max(sizeof(ResidentMemory), ResidentGradients<Model, T>::shared_bytes));

 public:
  ResidentPlan(Cuda device, const R* parameters) : device_(std::move(device)) {
    if constexpr (may_train) {
      serves_ = card().allows(PlanKind::resident) && card().launches_cooperatively && blocks() > 1 &&
                shared_bytes <= card().shared_bytes &&
                reinterpret_cast<std::uintptr_t>(parameters) % 16 == 0 &&
                capability_of<ResidentPlan>(device_) >= 80;
    }
  }

  // It trains on batches of up to this many rows.
  Index row_limit() const { return serves_ ? most_rows : 0; }

  void reserve(Index rows) const { scratch_for<float>(device_, scratch_at(nullptr, rows).size); }

  // A step on each `batch_rows` rows in turn.
  template <class Loss, class Target, class Rule>
  void train(const Loss& loss, Matrix<const R> x, const Targets<Target>& targets, Index batch_rows,
             const Update<Rule, R>& update) const {
    if constexpr (may_train) {
      const Allocation memory = scratch_for<float>(device_, scratch_at(nullptr, batch_rows).size);
      const Scratch scratch = scratch_at(memory.as<float>(), batch_rows);
      ResidentJob<Model, Loss, Target, Rule> job{
          loss, update, x, targets, batch_rows, scratch.activated_x, scratch.wide_dy, scratch.tallies, {}};
      std::ranges::copy(scratch.layers, job.layers);
      launch(device_, resident_kernel<Model, T, Loss, Target, Rule>,
             {static_cast<unsigned>(blocks()), band_threads, shared_bytes, true}, job);
    }
  }

 private:
  struct Scratch : Arena {
    Tally<double>* tallies;
    Matrix<float> activated_x;
    float* wide_dy;
    ResidentLayer layers[Chain::count];

    // `rows` makes whole bands.
    Scratch(float* block, Index rows, Index blocks)
        : Arena{block},
          tallies(
              reinterpret_cast<Tally<double>*>(take(blocks * Index{sizeof(Tally<double>) / sizeof(float)}))),
          activated_x(wide(starts_plain ? 0 : rows, Model::inputs)),
          wide_dy(take(Model::outputs > widest_band ? rows * ResidentLayer::padded(Model::outputs) : 0)) {
      for_each_index<Chain::count>([&](auto i) {
        using L = typename Chain::template Layer<decltype(i)::value>;
        constexpr Index stride = ResidentLayer::padded(L::outputs);
        const Index slope_rows = Schedule::template has_own_slopes<i.value> ? blocks * band_rows : rows;
        layers[i] = {take(rows * stride), take(L::is_plain ? 0 : slope_rows * stride), take(rows * stride)};
      });
    }
  };

  Scratch scratch_at(float* block, Index rows) const { return {block, round_up(rows, band_rows), blocks()}; }

  const Card& card() const { return device_.context().card(); }
  // The grid does not depend on the rows, so a batch gives the same bits alone or after others.
  int blocks() const { return card().multiprocessors; }

  Cuda device_;
  bool serves_ = false;
};

}  // namespace nnlayers::detail
