#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <span>
#include <type_traits>

#include <nnlayers/core/backend.hpp>
#include <nnlayers/core/change.hpp>
#include <nnlayers/core/frozen.hpp>
#include <nnlayers/core/random.hpp>
#include <nnlayers/cpu/operation_kernels.hpp>

namespace nnlayers::detail {
namespace cpu {

// The batch operations, compiled in the library for f32 and f64.
template <class R>
struct Operations {
  static void linear_forward(const Cpu& device, const ActivationCall<R>& call, Matrix<const R> x,
                             Matrix<const R> weight, const R* bias, Matrix<R> y, Write write);
  static void linear_backward(const Cpu& device, Matrix<const R> dy, Matrix<const R> weight, Matrix<R> dx,
                              Write write);
  static void linear_weight_gradient(const Cpu& device, Matrix<const R> dy, Matrix<const R> x,
                                     Matrix<R> dweight, R* dbias, Write write);
  static void column_sums(const Cpu& device, Matrix<const R> x, R* sums, Write write);
  static double mean_loss(const Cpu& device, const char* operation, const LossCall<R>& loss,
                          Matrix<const R> y, const Targets<R>& targets, Matrix<R> slopes);
  static void update(const Cpu& device, const RuleCall<R>& rule, R* parameters, Index count,
                     OptimizerMemory<R> memory, const FrozenParameters& frozen);
  static void add_rows(const Cpu& device, Matrix<R> sums, Matrix<const R> table,
                       Matrix<const Change> changes);
  static void lerp(const Cpu& device, R* target, const R* source, Index count, R tau);
};

template <Half T>
void half_matmul(const Cpu& device, Strided<const T> a, Strided<const T> b, Strided<T> y);

void check_labels(Matrix<const Label> labels, Index classes, const char* operation);

void copy_rows(Bytes to, ConstBytes from);

struct RowCopy {
  Bytes to;
  ConstBytes from;
};

// to[i] = from[order(first + i)] for each copy, all of one length.
void gather_rows(const Cpu& device, std::initializer_list<RowCopy> copies, const Permutation& order,
                 Index first);

// to[i] = from[list[i]] likewise, on this thread.
void copy_listed_rows(std::initializer_list<RowCopy> copies, const Index* list);

// Calls `work` on up to `most` threads at once.
void on_threads(const Cpu& device, Index most, const std::function<void()>& work);

}  // namespace cpu

template <>
struct Kernels<Cpu> : cpu::OperationKernels {
  static constexpr bool is_host = true;
  // Gathered rows should still be in the second-level cache when their step reads them.
  static constexpr Index gather_bytes = Index{1} << 18;
  static constexpr Index looped_rows = 0;

  // All CPU devices see the same memory.
  struct Shared {};
  static Shared share(const Cpu& /*device*/, const Cpu& /*owner*/, const char* /*operation*/) { return {}; }

  static void upload(const Cpu& /*device*/, void* to, const void* host, std::size_t bytes) {
    if (bytes > 0) std::memmove(to, host, bytes);
  }

  template <class T>
  static void download(const Cpu& /*device*/, Matrix<const T> from, auto receive) {
    if (from.stride == from.columns)
      return receive(std::span(from.data, from.data + from.rows * from.columns));
    for (Index row = 0; row < from.rows; ++row)
      receive(std::span(from.row(row), from.row(row) + from.columns));
  }

  template <class T, class From>
  static void copy(const Cpu& /*device*/, Matrix<T> to, Matrix<From> from) {
    cpu::copy_rows(as_bytes(to), as_bytes(from));
  }

  static void zero(const Cpu& /*device*/, void* to, std::size_t bytes) {
    if (bytes > 0) std::memset(to, 0, bytes);
  }

  template <class X, class Target>
  static void gather(const Cpu& device, Matrix<X> to_x, Matrix<const X> x, Matrix<Target> to_targets,
                     Matrix<const Target> targets, const Permutation& order, Index first) {
    cpu::gather_rows(device, {{as_bytes(to_x), as_bytes(x)}, {as_bytes(to_targets), as_bytes(targets)}},
                     order, first);
  }

  static constexpr auto on_threads = cpu::on_threads;

  template <class X, class Target>
  static void pack(std::byte* to_x, Matrix<X> x, std::byte* to_targets, Matrix<Target> targets,
                   const Index* list, Index first, Index rows) {
    const auto packed = [&](std::byte* to, ConstBytes from) {
      return cpu::RowCopy{{to, rows, from.columns}, from};
    };
    const auto copies = {packed(to_x, as_bytes(x)), packed(to_targets, as_bytes(targets))};
    if (list != nullptr) return cpu::copy_listed_rows(copies, list);
    for (const auto& [to, from] : copies) cpu::copy_rows(to, from.slice(first, rows));
  }

  template <class Then, class R>
  static void linear_forward(const Cpu& device, Matrix<const R> x, Matrix<const R> weight,
                             const std::type_identity_t<R>* bias, Matrix<R> y, Write write) {
    cpu::Operations<R>::linear_forward(device, cpu::activation_call<Then, R>(), x, weight, bias, y, write);
  }

  template <class R>
  static void linear_backward(const Cpu& device, Matrix<const R> dy, Matrix<const R> weight, Matrix<R> dx,
                              Write write) {
    cpu::Operations<R>::linear_backward(device, dy, weight, dx, write);
  }

  template <class R>
  static void linear_weight_gradient(const Cpu& device, Matrix<const R> dy, Matrix<const R> x,
                                     Matrix<R> dweight, std::type_identity_t<R>* dbias, Write write) {
    cpu::Operations<R>::linear_weight_gradient(device, dy, x, dweight, dbias, write);
  }

  // Linear's products have forms for thinner matrices, and deeper blocks would not stay in the cache.
  template <Half T>
  static bool has_matmul(const Cpu& /*device*/, Strided<const T> a, Strided<const T> b) {
    if (a.columns > 4096) return false;
    if (b.columns == 1) return a.is_row_major() && a.columns >= 16;
    return b.columns >= 16 && (a.rows >= 16 || b.is_row_major());
  }

  template <Half T>
  static void matmul(const Cpu& device, Strided<const T> a, Strided<const T> b,
                     std::type_identity_t<Strided<T>> y) {
    cpu::half_matmul(device, a, b, y);
  }

  template <class R>
  static void column_sums(const Cpu& device, Matrix<const R> x, R* sums, Write write) {
    cpu::Operations<R>::column_sums(device, x, sums, write);
  }

  template <class Loss, class R, class Target>
  static void mean_loss(const Cpu& device, const Loss& loss, Matrix<const R> outputs,
                        Matrix<const Target> targets, R* mean, Write write) {
    BatchLoss found;
    score(device, "mean_loss", loss, outputs, targets, {}, &found);
    *mean = static_cast<R>(write == Write::add ? *mean + found.mean : found.mean);
  }

  template <class Loss, class R, class Target>
  static void score(const Cpu& device, const char* operation, const Loss& loss, Matrix<const R> outputs,
                    Matrix<const Target> targets, Matrix<R> slopes, BatchLoss* record) {
    const auto call = cpu::loss_call<R>(loss, outputs.rows, outputs.columns);
    *record = {cpu::Operations<R>::mean_loss(device, operation, call, outputs, targets, slopes),
               outputs.rows};
  }

  static constexpr bool update_skips_frozen = true;

  template <class Rule, class R>
  static void update(const Cpu& device, const Rule& rule, R* parameters, Index count,
                     OptimizerMemory<R> memory, const FrozenParameters& frozen) {
    cpu::Operations<R>::update(device, cpu::rule_call<Rule, R>(cpu::next_step<R>(rule, *memory.state)),
                               parameters, count, memory, frozen);
  }

  template <class R>
  static void add_rows(const Cpu& device, Matrix<R> sums, Matrix<const R> table, Matrix<const Change> host) {
    cpu::Operations<R>::add_rows(device, sums, table, host);
  }

  template <class R>
  static void lerp(const Cpu& device, R* target, const R* source, Index count, R tau) {
    cpu::Operations<R>::lerp(device, target, source, count, tau);
  }

  static void check_labels(const Cpu& /*device*/, Matrix<const Label> labels, Index classes,
                           const char* operation) {
    cpu::check_labels(labels, classes, operation);
  }
};

}  // namespace nnlayers::detail
