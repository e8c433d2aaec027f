#pragma once

#include <cooperative_groups.h>

#include <nnlayers/cuda/activation_kernels.cuh>
#include <nnlayers/cuda/f16_range.cuh>
#include <nnlayers/cuda/loss_kernel.cuh>
#include <nnlayers/cuda/resident/band.cuh>

namespace nnlayers::detail {

// What a step leaves in global memory for one layer. Rows are padded with zeros to whole runs. The last band
// is whole, but no gradient takes the rows that fill it up.
struct ResidentLayer {
  float* outputs;
  float* slopes;  // of its activation
  float* deltas;  // the gradient at its sums

  __host__ __device__ static constexpr int padded(int columns) { return round_up(columns, 8); }
};

struct ResidentMemory {
  SharedBand band;
  union {
    BandSums sums;
    SharedBand dy;
  };
};

// Rounds a gradient to T's precision but not to its range, so that f16 needs no scaling.
template <class T>
__device__ float rounded_gradient(float value) {
  if constexpr (Half<T>) {
    constexpr unsigned step = 1U << (23 - T::fraction_bits);
    const unsigned bits = __float_as_uint(value);
    if (isfinite(value)) value = __uint_as_float((bits + step / 2 - 1 + bits / step % 2) & ~(step - 1));
  }
  return value;
}

// One batch's forward and backward passes, which leave each layer's outputs and deltas.
template <class Model, class T, class Loss, class Target>
struct ResidentPass {
  using Schedule = ResidentSchedule<Model>;
  template <int I>
  using Layer = typename DenseChain<Model>::template Layer<I>;

  const float* parameters;
  const ResidentLayer* layers;
  Matrix<const float> x;
  const Loss& loss;
  Targets<Target> targets;
  float* wide_dy;  // for outputs too wide for shared memory

  __device__ double factor() const { return mean_factor<Loss, float>(x.rows, Model::outputs); }

  // All threads of the grid call this. It ends in a grid barrier.
  template <int First = 0>
  __device__ __forceinline__ void run(Tally<double>& tally) const {
    constexpr int end = Schedule::template at<First>.leg_end;
    constexpr auto last = Schedule::template at<end - 1>;
    const int rows = static_cast<int>(x.rows);
    const int tasks = ceil_div(rows, band_rows) * last.spans;
    const int each = ceil_div(tasks, static_cast<int>(gridDim.x));
    const int first = static_cast<int>(blockIdx.x) * each;
#pragma unroll 1
    for (int task = first; task < min(first + each, tasks); ++task) {
      const int first_row = task / last.spans * band_rows;
      const Task own{first_row, min(rows - first_row, band_rows), task % last.spans * last.span};
      // A band's small moves serve all of its spans that this block makes.
      const bool is_new_band = task == first || own.first_column == 0;
      unrolled<end, First>([&](auto m) {
        if (m.value + 1 < end && !is_new_band) return;
        make<m.value, m.value == First, m.value + 1 == end>(own, tally);
        __syncthreads();
      });
    }
    cooperative_groups::this_grid().sync();
    if constexpr (end < Schedule::moves) run<end>(tally);
  }

 private:
  struct Task {
    int first_row;
    int rows;
    int first_column;  // of its leg's last move
  };

  __device__ static ResidentMemory& memory() { return *dynamic_shared<ResidentMemory>(); }

  template <int L>
  __device__ static Matrix<float> band_of(float* all, int first_row) {
    constexpr int stride = ResidentLayer::padded(Layer<L>::outputs);
    return {all + first_row * stride, band_rows, Layer<L>::outputs, stride};
  }

  template <int L>
  __device__ Matrix<float> slopes(const Task& task) const {
    const int first_row =
        Schedule::template has_own_slopes<L> ? static_cast<int>(blockIdx.x) * band_rows : task.first_row;
    return band_of<L>(layers[L].slopes, first_row);
  }

  // Within a leg, each move's result reaches the next through shared memory.
  template <int M, bool Opens, bool Closes>
  __device__ __forceinline__ void make(const Task& task, Tally<double>& tally) const {
    constexpr int l = Schedule::template at<M>.layer;
    constexpr bool is_backward = M > Schedule::scoring;
    constexpr int from = M < Schedule::scoring ? l - 1 : l;
    constexpr int to = is_backward ? l - 1 : l;
    const Matrix<float> kept = memory().band.matrix(Layer<from>::outputs);
    Matrix<const float> input = kept;
    if constexpr (M == 0) {
      input = {x.row(task.first_row), task.rows, Model::inputs, x.stride};
    } else if constexpr (Opens) {
      input = band_of<from>(is_backward ? layers[from].deltas : layers[from].outputs, task.first_row);
    }
    const Matrix<float> result =
        band_of<to>(M < Schedule::scoring ? layers[to].outputs : layers[to].deltas, task.first_row);
    // Of the blocks that repeat a move, the first speaks for all.
    const bool speaks = Closes || task.first_column == 0;
    const auto store = [&]<class Value>(int row, int column, const Value& value) {
      if constexpr (!Closes) reinterpret_cast<Value&>(kept(row, column)) = value;
      if (speaks) reinterpret_cast<Value&>(result(row, column)) = value;
    };

    if constexpr (M == Schedule::scoring) {
      Tally<double> found;
      score<l>(task, input, found, store);
      if (speaks) tally = tally + found;
    } else {
      const BandProduct<T, Layer<l>, is_backward, Schedule::template at<M>.span> product(
          parameters, Closes ? task.first_column : 0);
      if constexpr (is_backward) {
        backward<to>(product, input, slopes<to>(task), store);
      } else {
        forward<l>(product, input, slopes<l>(task), speaks || Schedule::template has_own_slopes<l>, store);
      }
    }
  }

  template <int L, class Product, class Store>
  __device__ __forceinline__ static void forward(const Product& product, Matrix<const float> input,
                                                 Matrix<float> slopes, bool keeps_slopes, Store store) {
    using A = typename Layer<L>::Activation;
    expect_on_device<float>(TypeList<A>{});
    typename Product::Runs biases, sums;
    product.load_biases(biases);
    product.template sum<(L > 0)>(sums, input, memory().sums);
    product.each_run([&](int r, int row, int column) {
      const auto x = [&](int i) { return showing_overflow<T>(sums[r].at[i] + biases[r].at[i]); };
      const Run<float, 4> y = product.run_of(column, [&](int i) { return A::value(x(i)); });
      store(row, column, y);
      if (Layer<L>::is_plain || !keeps_slopes) return;
      run_at(slopes, row, column) =
          product.run_of(column, [&](int i) { return A::slope(Layer<L>::keeps_sums ? x(i) : y.at[i]); });
    });
  }

  template <int L, class Product, class Store>
  __device__ __forceinline__ static void backward(const Product& product, Matrix<const float> deltas,
                                                  Matrix<const float> slopes, Store store) {
    typename Product::Runs loaded, sums;
    product.each_run([&](int r, int row, int column) {
      loaded[r] = Layer<L>::is_plain ? Run<float, 4>{1, 1, 1, 1} : run_at(slopes, row, column);
    });
    product.template sum<true>(sums, deltas, memory().sums);
    product.each_run([&](int r, int row, int column) {
      store(row, column, product.run_of(column, [&](int i) {
        return rounded_gradient<T>(loaded[r].at[i] * sums[r].at[i]);
      }));
    });
  }

  template <int L, class Store>
  __device__ __forceinline__ void score(const Task& task, Matrix<const float> y, Tally<double>& tally,
                                        Store store) const {
    constexpr int lanes = band_threads / band_rows;
    const Matrix<float> dy = Model::outputs > widest_band ? band_of<L>(wide_dy, task.first_row)
                                                          : memory().dy.matrix(Model::outputs);
    const int row = static_cast<int>(threadIdx.x / lanes);
    const LossJob<Loss, float, Target> job{loss, y.slice(0, task.rows),
                                           targets.slice(task.first_row, task.rows), dy, factor()};
    job.score_row(row, lanes, tally);
    __syncwarp();
    for (int column = lane() % lanes; column < round_up(Model::outputs, 4); column += lanes) {
      const float slope = Layer<L>::is_plain ? 1 : slopes<L>(task)(row, column);
      store(row, column,
            row < task.rows && column < Model::outputs ? rounded_gradient<T>(dy(row, column) * slope) : 0);
    }
  }
};

}  // namespace nnlayers::detail
