#pragma once

#include <span>

#include <nnlayers/core/backend.hpp>
#include <nnlayers/cuda/activation_kernels.cuh>
#include <nnlayers/cuda/convey.hpp>
#include <nnlayers/cuda/linear.hpp>
#include <nnlayers/cuda/loss_kernel.cuh>
#include <nnlayers/cuda/ops/add_rows.cuh>
#include <nnlayers/cuda/rows.hpp>
#include <nnlayers/cuda/update_kernel.cuh>

namespace nnlayers::detail {

template <class R>
Allocation scratch_for(const Cuda& device, Index elements) {
  return device.pool().scratch(sizeof(R) * static_cast<std::size_t>(elements));
}

// Leaves the mean as it was if a label was out of range.
template <class R>
struct StoreMean {
  R* mean;
  Write write;

  __device__ void operator()(double value, bool refused, Index /*first_row*/, Index /*rows*/) const {
    if (!refused) *mean = static_cast<R>(write == Write::add ? *mean + value : value);
  }
};

template <>
struct Kernels<Cuda> : ops::OperationKernels {
  static constexpr bool is_host = false;
  // Small enough to stay in any card's L2 cache in good part, large enough that the launches do not count.
  static constexpr Index gather_bytes = Index{16} << 20;
  // A thread goes down so many in less time than a few more launches take.
  static constexpr Index looped_rows = 64;

  static void upload(const Cuda& device, void* to, const void* host, std::size_t bytes) {
    upload_bytes(device, to, host, bytes);
  }

  template <class T>
  static void download(const Cuda& device, Matrix<const T> from, auto receive) {
    const auto take = [&](const void* elements, std::size_t count) {
      receive(std::span(static_cast<const T*>(elements), count));
    };
    download_rows(device, as_bytes(from), {sizeof(T), take});
  }

  template <class T>
  static void copy(const Cuda& device, Matrix<T> to, Matrix<const T> from) {
    copy_rows(device, as_bytes(to), as_bytes(from));
  }

  static void zero(const Cuda& device, void* to, std::size_t bytes) { zero_bytes(device, to, bytes); }

  template <class X, class Target>
  static void gather(const Cuda& device, Matrix<X> to_x, Matrix<const X> x, Matrix<Target> to_targets,
                     Matrix<const Target> targets, const Permutation& order, Index first) {
    gather_rows(device, as_bytes(to_x), as_bytes(x), order, first);
    gather_rows(device, as_bytes(to_targets), as_bytes(targets), order, first);
  }

  static void convey(const Cuda& device, const Parcels& parcels) { convey_parcels(device, parcels); }

  static SharedUse share(const Cuda& device, const Cuda& owner, const char* operation) {
    return {device, owner, operation};
  }

  template <class A, class R>
  static void linear_forward(const Cuda& device, Matrix<const R> x, Matrix<const R> weight, const R* bias,
                             Matrix<R> y, Write write) {
    if constexpr (is_folded<A>) {
      product<Product::forward, R>(
          device, x, weight, {.result = y, .write = write, .activation = folded_position<A>, .bias = bias});
    } else if (y.rows > 0) {
      const bool adds = write == Write::add;
      const Allocation spare = scratch_for<R>(device, adds ? y.rows * y.columns : 0);
      const Matrix<R> sums = adds ? Matrix<R>{spare.as<R>(), y.rows, y.columns} : y;
      product<Product::forward, R>(device, x, weight, {.result = sums, .bias = bias});
      set_each_element(device, y, Activated<A, R>{sums, adds ? y : Matrix<R>{}});
    }
  }

  template <class R>
  static void linear_backward(const Cuda& device, Matrix<const R> dy, Matrix<const R> weight, Matrix<R> dx,
                              Write write) {
    product<Product::backward, R>(device, dy, weight, {.result = dx, .write = write});
  }

  template <class R>
  static void linear_weight_gradient(const Cuda& device, Matrix<const R> dy, Matrix<const R> x,
                                     Matrix<R> dweight, R* dbias, Write write) {
    product<Product::weight_gradient, R>(device, dy, x,
                                         {.result = dweight, .write = write, .bias_gradient = dbias});
  }

  template <class R>
  static void column_sums(const Cuda& device, Matrix<const R> x, R* sums, Write write) {
    sum_columns(device, x, sums, write);
  }

  template <class Loss, class R, class Target>
  static void mean_loss(const Cuda& device, const Loss& loss, Matrix<const R> outputs,
                        Matrix<const Target> targets, R* mean, Write write) {
    run_loss(device, loss_job(device, loss, outputs, targets, {}), StoreMean<R>{mean, write});
  }

  template <class Loss, class R, class Target>
  static void score(const Cuda& device, const char* /*operation*/, const Loss& loss, Matrix<const R> outputs,
                    Matrix<const Target> targets, Matrix<R> slopes, BatchLoss* record) {
    run_loss(device, loss_job(device, loss, outputs, targets, slopes), RecordLoss{record});
  }

  template <class Rule, class R>
  static void update(const Cuda& device, const Rule& rule, R* parameters, Index count,
                     OptimizerMemory<R> memory) {
    launch(device, mark_not_finite_kernel<R>, parameter_grid(device, count), memory.gradients, count,
           memory.state);
    update_marked(device, Update<Rule, R>{rule, parameters, count, memory, device.context().rendezvous()});
  }

  template <class R>
  static void add_rows(const Cuda& device, Matrix<R> sums, Matrix<const R> table, Matrix<const Change> host) {
    ops::add_rows(device, sums, table, host);
  }

  template <class R>
  static void lerp(const Cuda& device, R* target, const R* source, Index count, R tau) {
    lerp_elements(device, target, source, count, tau);
  }

  static void check_labels(const Cuda& device, Matrix<const Label> labels, Index classes,
                           const char* operation) {
    check_label_rows(device, labels, classes, operation);
  }

 private:
  template <class Loss, class R, class Target>
  static LossJob<Loss, R, Target> loss_job(const Cuda& device, const Loss& loss, Matrix<const R> outputs,
                                           Matrix<const Target> targets, Matrix<R> slopes) {
    return {loss, outputs, Targets<Target>::of(device, targets, outputs.columns), slopes,
            mean_factor<Loss, R>(outputs.rows, outputs.columns)};
  }

  template <Product Kind, class R>
  static void product(const Cuda& device, Matrix<const R> left, Matrix<const R> right,
                      const Epilogue<R>& epilogue) {
    const Index depth = Kind == Product::weight_gradient ? left.rows : left.columns;
    const Allocation scratch = scratch_for<R>(
        device,
        product_scratch<R>(device.context().card(), epilogue.result.rows, epilogue.result.columns, depth));
    run_product<Kind>(device, left, right, epilogue, scratch.as<R>());
  }
};

}  // namespace nnlayers::detail
