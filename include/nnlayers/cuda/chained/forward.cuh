#pragma once

#include <nnlayers/cuda/chained/launch.cuh>
#include <nnlayers/cuda/fused/heads.cuh>

namespace nnlayers::detail {

// Stores the last sums as they are. See fused/heads.cuh.
template <class Net>
struct SumsHead {
  using Last = LastLayer<Net>;
  Matrix<float> to;

  __device__ int load(const OwnRows& /*rows*/) const { return 0; }

  __device__ __forceinline__ void apply(typename Last::Tile& sums, const OwnRows& rows, int /*loaded*/,
                                        Tally<double>& /*tally*/) const {
    sums.each([&](float sum, int block, int element) {
      if (Last::inside(block, element) && rows.exists(element / 2))
        to(rows[element / 2], sums.column(block, element)) = sum;
    });
  }

  __device__ void finish(const Tally<double>& /*tally*/) const {}
};

// Records the loss. For training, it also stores the gradient at the last sums, and each block's largest.
template <class Net, class Loss, class Target>
struct DeltaHead : ScoreHead<Net, Loss, Target> {
  using Score = ScoreHead<Net, Loss, Target>;

  Matrix<float> deltas;  // may be left out
  float* largest;        // may be null
  float own_largest = 0;

  template <class Loaded>
  __device__ __forceinline__ void apply(typename Score::Tile& sums, const OwnRows& rows, const Loaded& loaded,
                                        Tally<double>& tally) {
    Score::apply(sums, rows, loaded, tally);
    if (deltas.data != nullptr) SumsHead<Net>{deltas}.apply(sums, rows, 0, tally);
    sums.each([&](float delta, int, int) { own_largest = fmaxf(own_largest, fabsf(delta)); });
  }

  __device__ void finish(const Tally<double>& tally) const {
    if (largest != nullptr) store_block_largest(own_largest, largest);
    Score::finish(tally);
  }
};

template <class Net, class Head>
struct ChainedForward {
  const float* parameters;
  Matrix<const float> x;
  int tiles;
  Head head;
  WeightSteps weights[Net::count];
  // For a backward pass; else left out.
  Packed inputs[Net::count];
  Packed slopes[Net::count];
};

// One warpgroup's forward passes.
template <class Net, class Head, bool StoresSlopes>
class ChainedForwardPass {
  using T = typename Net::T;
  using Stream = ChainedStream<Net, Net::count>;
  template <int I>
  using Layer = typename Net::template Layer<I>;
  static constexpr int depth = Net::depth;
  static constexpr int first_steps = Layer<0>::in / depth;
  static constexpr int prefetched_steps = 2;

 public:
  __device__ explicit ChainedForwardPass(const ChainedForward<Net, Head>& job)
      : job_(job), head_(job.head), stream_(job.weights, job.tiles), tile_(Stream::first_tile()) {}

  __device__ __forceinline__ void run() {
    __syncthreads();
    await_earlier_kernels();
    load_inputs(0);
    stream_.start();
    for (int step = 1; step <= prefetched_steps; ++step) prefetch_inputs(step);
    if (threadIdx.x < group_threads)
      unrolled<Net::count>(
          [&](auto i) { load_bias<Layer<decltype(i)::value>, group_threads>(job_.parameters); });
    __syncthreads();
    for (; tile_ < job_.tiles; tile_ += Stream::tile_advance()) carry<0>(first_sums());
    stream_.finish();
    head_.finish(tally_);
  }

 private:
  __device__ static auto weight_rows(std::uint32_t address) { return SharedTile<T, depth>{address}.rows(); }

  // Steps past the first layer's last belong to later tiles.
  __device__ OwnRows rows_at(int step) const {
    return {tile_ + Index{step / first_steps} * Stream::tile_advance(), job_.x.rows};
  }

  __device__ __forceinline__ void load_inputs(int step) {
    raw_.load(job_.x, rows_at(step), step % first_steps * depth);
  }

  __device__ __forceinline__ void prefetch_inputs(int step) const {
    raw_.prefetch(job_.x, tile_, Stream::tile_advance(), step);
  }

  __device__ __forceinline__ auto first_sums() {
    auto sums = repeated_bias<Layer<0>>();
#pragma unroll 1
    for (int step = 0; step < first_steps; ++step) {
      const Fragment<T, depth> input = raw_.rounded(step * depth);
      if (step + 1 < first_steps) load_inputs(step + 1);
      prefetch_inputs(step + 1 + prefetched_steps);
      if (keeps()) store_inputs(input, step * depth);
      stream_.template step<Write::add>(sums, input, weight_rows);
    }
    return sums;
  }

  // Undoes `term_in_fragment` as it stores.
  __device__ __forceinline__ void store_inputs(const Fragment<T, depth>& input, int first_column) const {
    const OwnPairs pairs(job_.inputs[0], tile_, first_column);
    NNL_UNROLL
    for (int i = 0; i < depth / 8; ++i) {
      const int block = i / 2 * 2;
      pairs.store_run(block, i % 2, input.get(block, i % 2).at[0], input.get(block + 1, i % 2).at[0]);
    }
  }

  // Each slope is stored as its value is found, since they share most of their work.
  template <int I, class L = Layer<I>>
  __device__ __forceinline__ auto activated(const Sums<float, L::sums>& sums) const {
    using Activation = PairActivation<typename L::Activation, T>;
    [[maybe_unused]] const OwnPairs slopes(job_.slopes[I], tile_);
    return Steps<T, L::out>::of(sums, [&](float a, float b, int block, [[maybe_unused]] int half) {
      if constexpr (StoresSlopes && !Activation::memo_is_output)
        slopes(block, half) = without_padding(Activation::slopes(a, b), block, L::outputs).at[0];
      return without_padding(Activation::outputs(a, b, block), block, L::outputs);
    });
  }

  // From layer I's sums to the head.
  template <int I, class L = Layer<I>>
  __device__ __forceinline__ void carry(const Sums<float, L::sums>& sums) {
    const auto input = activated<I>(sums);
    if (keeps()) input.store(job_.inputs[I + 1], tile_);
    const auto next_sums = [&] {
      auto next = repeated_bias<Layer<I + 1>>();
      NNL_UNROLL
      for (const auto& step : input.at) stream_.template step<Write::add>(next, step, weight_rows);
      return next;
    };
    if constexpr (I + 2 < Net::count) {
      carry<I + 1>(next_sums());
    } else {
      load_inputs(first_steps);
      const OwnRows rows = rows_at(0);
      const auto loaded = head_.load(rows);
      auto last = next_sums();
      last.each([](float& sum, int, int) { sum = showing_overflow<T>(sum); });
      head_.apply(last, rows, loaded, tally_);
    }
  }

  __device__ bool keeps() const { return job_.inputs[0].data != nullptr; }

  const ChainedForward<Net, Head>& job_;
  Head head_;
  Stream stream_;
  int tile_;
  RawInputs<Net, depth> raw_;
  Tally<double> tally_;
};

// The forward pass of a whole network, ending in a head.
// Global:    f32 biases, and weights in panels; x with any stride and alignment.
// Shared:    the biases, and a ring of steps of the weights.
// Registers: each of one or two warpgroups carries 64 rows through all the layers.
// Tail:      the last row stands in for those past the end.
// Sync:      see WeightStream.
template <class Net, class Head, bool StoresSlopes>
__global__ __launch_bounds__(Net::most_groups* group_threads, 1) void chained_forward_kernel(
    const __grid_constant__ ChainedForward<Net, Head> job) {
  ChainedForwardPass<Net, Head, StoresSlopes>(job).run();
}

}  // namespace nnlayers::detail
