#include <nnlayers/cpu/kernels.hpp>

#include "device_state.hpp"
#include "product_split.hpp"
#include "row_sums.hpp"
#include "update.hpp"

namespace nnlayers::detail::cpu {
namespace {

// Parameters of which no packed copy is kept.
template <class R>
struct FlatParameters {
  Workers& workers;
  R* data;
  Index count;
  const FrozenParameters& frozen;

  R* parameters() const { return data; }
  Index parameter_count() const { return count; }
  void for_parameters(Task task, auto body) const {
    const Range share = task.share(count, line);
    frozen.for_unfrozen(share.first, share.count, [&](Index first, Index some) { body(Range{first, some}); });
  }
  void change_parameters(Split split, auto body) const {
    workers.run(split, [&](Task task) { for_parameters(task, body); });
  }
};

// Packed rows are padded by those after them.
template <class R>
Source<R> block_of(Matrix<const R> x, Range rows) {
  return {rows_of(x, rows), x.stride == x.columns && (x.rows - rows.end()) * x.columns >= line};
}

// A product writes each of a block's rows a panel at a time, and a prefetcher follows only so many long ones.
template <class R>
Index rows_to_write(Index columns) {
  constexpr Index long_row_bytes = 2048;
  constexpr Index most_long_rows = 48;
  return columns * Index{sizeof(R)} >= long_row_bytes ? most_long_rows : block_rows;
}

// The weight gradient of one block of rows. The product reads dy down its columns, which no prefetcher
// follows and which evicts rows that lie far apart. So long rows are copied first, a piece at a time.
template <class R>
class BlockGradient {
 public:
  BlockGradient(const Arithmetic<R>& math, Matrix<const R> dy, Matrix<const R> x, bool sums_bias)
      : dense_(math),
        dy_(dy),
        x_(x),
        copies_(x.columns > 0 && !streams() && dy.stride >= (x.columns >= line ? long_stride : far_stride)),
        is_thin_(!copies_ && !sums_bias && std::min(x.columns, dy.columns) == 1 &&
                 std::max(x.columns, dy.columns) <= line) {}

  Index rows_at_once() const {
    if (streams()) return followed_rows;
    return is_thin_ ? RowSums<R>::short_rows : block_rows;
  }
  Index room_size() const { return copies_ ? std::min(dy_.rows, block_rows) * stride() : 0; }

  void operator()(Range rows, Range outputs, R* room, Matrix<R> dweight, R* dbias, Write write) const {
    outputs.in_pieces(copies_ ? copied_outputs : outputs.count, [&](Range some) {
      Source<R> piece{columns_of(rows_of(dy_, rows), some), block_of(dy_, rows).padded};
      if (copies_) {
        const Matrix<R> copy{room, rows.count, some.count, stride()};
        copy_rows(as_bytes(copy), as_bytes(piece));
        piece = {copy};
      }
      dense_.weight_gradient(piece, block_of(x_, rows), rows_of(dweight, some), offset(dbias, some.first),
                             write);
    });
  }

 private:
  static constexpr Index long_stride = 512;
  static constexpr Index far_stride = 4096;  // repays a copy even for a few inputs
  static constexpr Index copied_outputs = 384;
  static constexpr Index followed_rows = 8;

  static Index stride() { return padded_stride(copied_outputs); }

  // One input uses each element once, which repays no copy. It reads as many rows as a prefetcher follows.
  bool streams() const {
    constexpr Index most_pieces = RowSums<R>::short_rows / block_rows;
    return x_.columns == 1 && dy_.stride >= far_stride && dy_.rows <= most_pieces * followed_rows;
  }

  Dense<R> dense_;
  Matrix<const R> dy_;
  Matrix<const R> x_;
  bool copies_;
  // A block has less work than it takes to start one. The product still sums a long one in short runs, which
  // the bias's sum does not.
  bool is_thin_;
};

// Each task owns some outputs, and sums all rows straight into them.
template <class R>
void weight_gradient_by_outputs(DeviceState& state, Matrix<const R> dy, Matrix<const R> x, Matrix<R> dweight,
                                R* dbias, Write write) {
  const BlockGradient<R> add_block(state.arithmetic<R>(), dy, x, dbias != nullptr);
  const Split split =
      state.workers.split(product_work(dy.rows, x.columns, dy.columns), ceil_div(dy.columns, line));
  const Allocation scratch = state.scratch<R>(split.tasks * add_block.room_size());
  state.workers.run(split, [&](Task task) {
    R* const room = offset(scratch.as<R>(), task.index * add_block.room_size());
    Range{0, dy.rows}.in_pieces(add_block.rows_at_once(), [&](Range rows) {
      add_block(rows, task.share(dy.columns, line), room, dweight, dbias,
                rows.first == 0 ? write : Write::add);
    });
  });
}

}  // namespace

template <class R>
void Operations<R>::linear_forward(const Cpu& device, const ActivationCall<R>& call, Matrix<const R> x,
                                   Matrix<const R> weight, const R* bias, Matrix<R> y, Write write) {
  if (y.rows == 0) return;
  // Threads and lanes share out rows, so a product that is one row is made as one column.
  if (y.rows == 1 && y.columns > 1 && bias == nullptr && write == Write::overwrite)
    return linear_forward(device, call, weight, x, nullptr, {y.data, y.columns, 1}, write);
  DeviceState& state = device.state();
  const Dense<R> dense(state.arithmetic<R>());
  const LayerActivation<R> activation(call, state.formulas<R>());
  const bool packs = y.rows >= weight_rows && y.columns > 1;  // or else dot products read the weight as it is
  const bool staged = write == Write::add && !activation.is_identity();  // y is added after the activation

  const Index most_columns = ProductSplit::copied_columns(x.columns, y.columns);
  const PackedWeight<R> layout = dense.packed_layout(x.columns, most_columns);
  const Index packed_size = packs ? dense.packed_size(layout, most_columns) : 0;
  const Index task_size =
      packed_size + (staged ? round_up(std::min(y.rows, block_rows) * most_columns, line) : 0);
  const ProductSplit split(state.workers, y.rows, x.columns, y.columns);
  const Allocation scratch = state.scratch<R>(split.most_tasks() * task_size);

  split.run([&](int task, Range own_rows, Range own_columns) {
    R* const room = offset(scratch.as<R>(), task * task_size);
    own_columns.in_pieces(most_columns, [&](Range columns) {
      PackedWeight<R> packed{const_cast<R*>(weight.row(columns.first)), x.columns, weight.stride, true};
      if (packs) {
        packed = {room, layout.depth, layout.step, layout.dots};
        dense.pack(rows_of(weight, columns), {0, columns.count}, packed);
      }
      own_rows.in_pieces(rows_to_write<R>(columns.count), [&](Range rows) {
        const Matrix<R> wanted = columns_of(rows_of(y, rows), columns);
        const Matrix<R> out = staged ? Matrix<R>{room + packed_size, rows.count, columns.count} : wanted;
        Dense<R>(dense).forward(rows_of(x, rows), packed, offset(bias, columns.first), activation, out, out,
                                staged ? Write::overwrite : write);
        for (Index i = 0; staged && i < rows.count; ++i)
          state.arithmetic<R>().column_sums(out.slice(i, 1), wanted.row(i), Write::add);
      });
    });
  });
}

template <class R>
void Operations<R>::linear_backward(const Cpu& device, Matrix<const R> dy, Matrix<const R> weight,
                                    Matrix<R> dx, Write write) {
  DeviceState& state = device.state();
  ProductSplit(state.workers, dx.rows, dy.columns, dx.columns).run([&](int, Range own_rows, Range columns) {
    own_rows.in_pieces(2 * block_rows, [&](Range rows) {
      Dense<R>(state.arithmetic<R>())
          .backward(rows_of(dy, rows), columns_of(weight, columns), columns_of(rows_of(dx, rows), columns),
                    write);
    });
  });
}

template <class R>
void Operations<R>::linear_weight_gradient(const Cpu& device, Matrix<const R> dy, Matrix<const R> x,
                                           Matrix<R> dweight, R* dbias, Write write) {
  DeviceState& state = device.state();
  const Index outputs = dy.columns;

  if (dy.rows == 0) {
    if (write == Write::add) return;
    for (Index row = 0; row < dweight.rows; ++row) std::fill_n(dweight.row(row), dweight.columns, R(0));
    if (dbias != nullptr) std::fill_n(dbias, outputs, R(0));
  } else if (dy.rows <= RowSums<R>::short_rows) {
    weight_gradient_by_outputs(state, dy, x, dweight, dbias, write);
  } else {
    const Arithmetic<R>& math = state.arithmetic<R>();
    const BlockGradient<R> add_block(math, dy, x, dbias != nullptr);
    const double work = std::max(dense_work(dy.rows, x.columns, outputs), streaming_work(dy.rows, outputs));
    const Split split = state.workers.split(work, dy.rows / block_rows);
    const Index bias_at = outputs * x.columns;
    const Index size = bias_at + (dbias ? outputs : 0);
    const Index rooms = split.tasks * add_block.room_size();
    const Allocation scratch = state.scratch<R>(rooms + RowSums<R>::memory_size(size, dy.rows, split.tasks));
    const RowSums<R> sums(scratch.as<R>() + rooms, size, dy.rows, split.tasks);
    state.workers.run(split, [&](Task task) {
      R* const room = scratch.as<R>() + task.index * add_block.room_size();
      sums.add(
          task, task.share(dy.rows, 1),
          [&](Range rows, R* partial, Write how) {
            add_block(rows, {0, outputs}, room, {dweight.data ? partial : nullptr, outputs, x.columns},
                      dbias ? partial + bias_at : nullptr, how);
          },
          add_block.rows_at_once());
    });
    const double totalling = streaming_work(split.tasks, size);
    state.workers.run(state.workers.split(totalling, outputs), [&](Task task) {
      const Range own = task.share(dweight.rows, 1);
      for (Index row = own.first; row < own.end(); ++row)
        sums.total(math, {row * x.columns, x.columns}, dweight.row(row), write);
      if (dbias != nullptr && task.index == 0) sums.total(math, {bias_at, outputs}, dbias, write);
    });
  }
}

template <class R>
void Operations<R>::column_sums(const Cpu& device, Matrix<const R> x, R* sums, Write write) {
  linear_weight_gradient(device, x, {}, {}, sums, write);  // the bias gradient of a layer with no inputs
}

template <class R>
double Operations<R>::mean_loss(const Cpu& device, const char* operation, const LossCall<R>& loss,
                                Matrix<const R> y, const Targets<R>& targets, Matrix<R> slopes) {
  check_labels(targets.labels, y.columns, operation);
  DeviceState& state = device.state();
  const LossKernel<R> score = resolve(loss, state.formulas<R>().losses);
  const int factor = targets.labels.data != nullptr ? costly_factor : 1;
  const Split split = state.workers.split(factor * streaming_work(y.rows, y.columns), y.rows);
  return loss.mean_factor * state.workers.sum(split, [&](Task task) {
    const Range rows = task.share(y.rows, 1);
    return score(loss.loss, rows_of(y, rows), rows_of(targets, rows), rows_of(slopes, rows),
                 static_cast<R>(loss.mean_factor));
  });
}

template <class R>
void Operations<R>::update(const Cpu& device, const RuleCall<R>& rule, R* parameters, Index count,
                           OptimizerMemory<R> memory, const FrozenParameters& frozen) {
  DeviceState& state = device.state();
  const FlatParameters<R> flat{state.workers, parameters, count, frozen};
  apply_rule(state, flat, update_split(state, flat), rule, memory);
}

template <class R>
void Operations<R>::add_rows(const Cpu& device, Matrix<R> sums, Matrix<const R> table,
                             Matrix<const Change> changes) {
  DeviceState& state = device.state();
  const Split split = state.workers.split(dense_work(sums.rows, changes.columns, sums.columns), sums.rows);
  state.workers.run(split, [&](Task task) {
    const Range rows = task.share(sums.rows, 1);
    state.formulas<R>().add_rows(rows_of(sums, rows), table, rows_of(changes, rows));
  });
}

template <class R>
void Operations<R>::lerp(const Cpu& device, R* target, const R* source, Index count, R tau) {
  DeviceState& state = device.state();
  state.workers.run(state.workers.split(streaming_work(1, count), count), [&](Task task) {
    const Range own = task.share(count, line);
    state.formulas<R>().lerp(target + own.first, source + own.first, own.count, tau);
  });
}

template struct Operations<f32>;
template struct Operations<f64>;

}  // namespace nnlayers::detail::cpu
