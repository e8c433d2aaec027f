#pragma once

// What a device provides, so that batches and training are written once. Callers have checked all sizes.
// Pointers are to the device's memory unless named `host`; T is f32 or f64; Target is T or Label.

namespace nnlayers {
class Cpu;  // the host, which holds data for the other devices too
}

namespace nnlayers::detail {

// Specialised in cpu/ and cuda/, with static members that take the device first. Any count may be 0.
//
// Memory, for any trivially copyable element:
//   upload(device, to, host, bytes)      `host` may be reused as soon as it returns
//   download(device, Matrix from, receive)   calls receive(span) on the host with the next elements; waits
//   copy(device, Matrix to, Matrix from) the two do not overlap
//   zero(device, to, bytes)
//   gather(device, to_x, x, to_targets, targets, order, first)   to[i] = from[order(first + i)], for both
//   share(device, owner, operation)      returns a guard: while it lives, `device` may use `owner`'s memory
//   is_host                              a constant: whether the host can read the device's memory
//   gather_bytes                         a constant: how much `fit` should shuffle ahead of its steps
//   looped_rows                          a constant: up to so many, `for_each` may loop down each column
//   pack(to_x, x, to_targets, targets, list or null, first, rows)   on the host: copies rows of both
//   on_threads(device, most, work)       on the host: calls `work()` on up to that many threads
//   convey(device, Parcels)              on a device other than the host: see cuda/convey.hpp
// Arithmetic:
//   linear_forward<Activation>(device, x, weight, const T* bias or null, y, Write)
//   linear_backward(device, dy, weight, dx, Write)
//   linear_weight_gradient(device, dy, x, dweight, T* dbias or null, Write)
//   column_sums(device, x, T* sums, Write)
//   mean_loss(device, loss, outputs, Matrix<const Target>, T* mean, Write)   rows > 0
//   score(device, operation, loss, outputs, targets, slopes or null, BatchLoss*)   rows > 0
//   update(device, rule, T* parameters, count, OptimizerMemory)              as a plan's
//   update_skips_frozen                  optional: if true, `update` also takes the FrozenParameters
//   add_rows(device, sums, table, Matrix<const Change> host)   sums[i] += delta * table[index]
//   lerp(device, T* target, const T* source, count, T tau)
//   check_labels(device, Matrix<const Label>, classes, operation)            throws; waits
// Operations, on any Precision. An output is apart from the inputs, or is one of them exactly:
//   transform(device, f, Strided y, StridedInputs)             see math/elementwise.hpp; y has elements
//   transform_rows(device, formula, Strided y, StridedInputs)  see math/row_formulas.hpp
//   reduce(device, Reduction, Out* result, StridedInputs)      see math/reductions.hpp
//   reduce_rows(device, Reduction, Strided y, StridedInputs)   one result for each row
//   for_each(device, count, f)                                 f(i) in any order, on any thread
// and optionally has_matmul(device, a, b) with matmul(device, a, b, y), for products not left to Linear's
template <class Device>
struct Kernels;

// Runs a network of Linear layers and activations. Specialised in cpu/ and cuda/; R is Real<T>; every batch
// has rows. A call that throws has changed nothing, and none allocates after `reserve`.
//
//   Plan(device, R* parameters)         the parameters outlive the plan and never move
//   parameters_changed()                after they were written by anything but `update`
//   reserve(max_rows, bool training)
//   predict(x, y) const                 several threads may call it at once
//   Allocation forward(x, y) const      returns whatever `backward` needs besides x and y
//   backward(saved, x, y, dy, dx or null, R* gradients or null) const       adds to the gradients
//   evaluate(loss, x, targets, BatchLoss*) const
//   gradients(loss, x, targets, BatchLoss*, R* gradients) const             overwrites both
//   update(rule, OptimizerMemory)       decides, updates, and calls `finish_step`
//   train(loss, rule, x, targets, OptimizerMemory)   overwrites the gradients and `pending`, then updates
//   evaluator() const
// and optionally trains_together(batch_rows) with train_together(loss, rule, x, targets, batch_rows,
// OptimizerMemory), and set_frozen(FrozenParameters), after which `gradients` and `update` pass those by.
template <class Model, class T, class Device>
class Plan;

// Specialised where a device has kernels for the whole of a model that has other layers too. It has a
// `Plan`'s predict and evaluate, which serve if `infers()`, and its gradients and train, which serve if
// `trains()`, as does backward(x, dy, dx or null, R* gradients or null).
template <class Model, class T, class Device>
class WholePlan {};

}  // namespace nnlayers::detail
