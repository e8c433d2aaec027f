#pragma once

#include <nnlayers/cuda/fused/heads.cuh>
#include <nnlayers/cuda/fused/training_kernel.cuh>

namespace nnlayers::detail {

inline unsigned fused_blocks(const Card& card, Index rows) {
  return static_cast<unsigned>(std::min<Index>(ceil_div(rows, group_rows), card.multiprocessors));
}

// Runs a batch through its sweeps, top one first, and holds what they leave: for each block, a row of partial
// gradients and a tally.
template <class... Sweeps>
class SweepLaunch {
 public:
  static bool fits(const Card& card) {
    return ((Sweeps::budget.groups_within(card.shared_bytes) > 0) && ...);
  }

  SweepLaunch(const Cuda& device, Index rows)
      : device_(device),
        blocks_(fused_blocks(card(), rows)),
        chunk_rows_(std::min(rows, most_rows())),
        memory_(device.pool().scratch(
            sizeof(Unit) *
            static_cast<std::size_t>(handover_at() + ceil_div(chunk_rows_, group_rows) * handover_size))) {}

  // head_for(first row, rows) gives the head of some rows. `dx` may be left out.
  template <bool WithInputGradient, class HeadFor>
  void run(const float* parameters, Matrix<const float> x, Matrix<float> dx, HeadFor head_for) const {
    for (Index first = 0; first < x.rows; first += chunk_rows_) {
      const Index rows = std::min(chunk_rows_, x.rows - first);
      SweepJob job{.parameters = parameters,
                   .x = x.slice(first, rows),
                   .dx = dx.slice(first, rows),
                   .handover = {memory_.as<Unit>() + handover_at(), handover_size},
                   .partial = partial(),
                   .write = first == 0 ? Write::overwrite : Write::add,
                   .tallies = tallies(),
                   .groups = 0};
      (run_sweep < Sweeps, WithInputGradient && Sweeps::first == 0 > (job, head_for(first, rows)), ...);
    }
  }

  Matrix<float> partial() const {
    return {reinterpret_cast<float*>(tallies() + tally_count()), blocks_, slots};
  }
  Tally<double>* tallies() const { return memory_.as<Tally<double>>(); }
  unsigned blocks() const { return blocks_; }
  static SlotMap<Sweeps...> parameter_at() { return {}; }

 private:
  using Unit = Handover::Blocks;
  static_assert(sizeof(Unit) == sizeof(Tally<double>));

  static constexpr Index slots = (Sweeps::slots + ...);
  static constexpr int handover_size = std::max(
      {(Sweeps::is_top ? 0
                       : Handover::tile_size_for<typename Sweeps::T,
                                                 typename Sweeps::template Layer<Sweeps::end - 1>>)...});

  const Card& card() const { return device_.context().card(); }
  Index tally_count() const { return round_up(Index{blocks_}, 8); }
  Index handover_at() const { return tally_count() + blocks_ * slots / 4; }

  // A block's sums stay short, and the handover at about 100 MB. That is enough tiles that each launch costs
  // little. Whatever the number of groups, each gets the same number of them.
  Index most_rows() const {
    constexpr Index block_rows = 12 * group_rows;
    const Index round_rows = block_rows * card().multiprocessors;
    const Index round_bytes = round_rows / group_rows * std::max(handover_size, 1) * Index{sizeof(Unit)};
    return round_rows * std::clamp<Index>((Index{100} << 20) / round_bytes, 1, longest_half_sum / block_rows);
  }

  // Moves the job on to the next sweep's slots.
  template <class S, bool WithInputGradient, class Head>
  void run_sweep(SweepJob& job, const Head& head) const {
    job.groups = static_cast<int>(std::min<Index>(S::budget.groups_within(card().shared_bytes),
                                                  ceil_div(job.x.rows, Index{group_rows} * blocks_)));
    const Grid grid{blocks_, S::most_groups * group_threads,
                    static_cast<std::size_t>(S::budget.bytes(job.groups))};
    if constexpr (S::is_top) {
      launch(device_, fused_training_kernel<S, Head, WithInputGradient>, grid, job, head);
    } else {
      launch(device_, fused_training_kernel<S, NoHead, WithInputGradient>, grid, job, {});
    }
    job.partial.data += S::slots;
  }

  const Cuda& device_;
  unsigned blocks_;
  Index chunk_rows_;
  Allocation memory_;
};

}  // namespace nnlayers::detail
