#include <nnlayers/cpu/sweep.hpp>

#include "dense.hpp"
#include "device_state.hpp"

namespace nnlayers::detail::cpu {
namespace {

// A few operands of this many elements stay in the first two caches.
constexpr Index piece_size = 4096;
// With an operand that runs down the columns, square pieces use each of its cache lines in full.
constexpr Index square_side = 64;

template <class R>
bool needs_staging(const AnyStrided& x) {
  return x.data != nullptr &&
         (x.type != ElementTypes::position_of<R> || (x.column_stride != 1 && x.columns > 1));
}

AnyStrided part_of(AnyStrided x, Range rows, Range columns) {
  constexpr auto bytes = []<class... T>(TypeList<T...>) {
    return std::array{Index{sizeof(T)}...};
  }(ElementTypes{});
  x.data = static_cast<std::byte*>(x.data) + x.offset(rows.first, columns.first) * bytes[x.type];
  x.rows = rows.count;
  x.columns = columns.count;
  return x;
}

// Cuts a sweep into pieces, and copies those operands that are not rows of R.
template <class R>
class Pieces {
 public:
  Pieces(const Sweep& sweep, const FormulaTable<R>& kernels)
      : sweep_(sweep), kernels_(kernels), staged_(needs_staging<R>(sweep.y) ? 1 : 0) {
    bool crosses = sweep.y.column_stride > 1;
    for (int i = 0; i < sweep.count; ++i) {
      staged_ += needs_staging<R>(sweep.x[i]) && !keeps_column(i) ? 1 : 0;
      crosses = crosses || sweep.x[i].column_stride > 1;
    }
    const Layout& all = sweep.positions;
    const Index widest = crosses && all.rows >= square_side ? square_side : piece_size;
    columns_ = sweep.whole_rows ? all.columns : std::min(all.columns, widest);
    rows_ = std::clamp<Index>(piece_size / columns_, 1, all.rows);
    across_ = ceil_div(all.columns, columns_);
  }

  Index count() const { return ceil_div(sweep_.positions.rows, rows_) * across_; }
  Index staging_size() const { return staged_ * room(); }

  template <class Visit>
  void visit(Index index, Task task, R* staging, Visit body) const {
    const Layout& all = sweep_.positions;
    const auto part = [](Index first, Index size, Index end) {
      return Range{first, std::min(size, end - first)};
    };
    const Range rows = part(index / across_ * rows_, rows_, all.rows);
    const Range columns = part(index % across_ * columns_, columns_, all.columns);
    const auto place = [&](const AnyStrided& x) -> Matrix<R> {
      if (needs_staging<R>(x)) return {std::exchange(staging, staging + room()), rows.count, columns.count};
      return {offset(static_cast<R*>(x.data), x.offset(rows.first, columns.first)), rows.count, columns.count,
              x.row_stride};
    };

    Piece<R> piece{task.index,
                   rows.first,
                   all.offset(rows.first, columns.first),
                   {rows.count, columns.count, all.row_stride, all.column_stride},
                   place(sweep_.y),
                   {}};
    // A copy that stages either side has nothing more to do.
    const bool staging_copies = sweep_.only_copies && staged_ > 0;
    for (int i = 0; i < sweep_.count; ++i) {
      if (keeps_column(i)) {
        const Strided<const R> column(static_cast<const R*>(sweep_.x[0].data), sweep_.x[0]);
        piece.x[0] = {&column(rows.first, 0), rows.count, 1, column.row_stride};
        continue;
      }
      const bool is_staged = needs_staging<R>(sweep_.x[i]);
      const Matrix<R> placed = staging_copies && is_staged ? piece.y : place(sweep_.x[i]);
      if (is_staged) kernels_.stage(placed, part_of(sweep_.x[i], rows, columns));
      piece.x[i] = placed;
      if (staging_copies) piece.y = placed;
    }
    if (!staging_copies) body(piece);
    if (needs_staging<R>(sweep_.y)) kernels_.unstage(part_of(sweep_.y, rows, columns), piece.y);
  }

 private:
  bool keeps_column(int input) const {
    return input == 0 && sweep_.spreads_column && sweep_.x[0].column_stride == 0 &&
           sweep_.x[0].type == ElementTypes::position_of<R>;
  }
  Index room() const { return round_up(rows_ * columns_, line); }

  const Sweep& sweep_;
  const FormulaTable<R>& kernels_;
  Index staged_;
  Index rows_ = 0;
  Index columns_ = 0;
  Index across_ = 0;
};

}  // namespace

template <class R>
void Sweeps<R>::run(const Cpu& device, const Sweep& sweep, Visit visit, const void* context) {
  if (sweep.positions.size() == 0) return;
  DeviceState& state = device.state();
  const Pieces<R> pieces(sweep, state.formulas<R>());
  const Split split =
      state.workers.split(streaming_work(sweep.positions.rows, sweep.positions.columns), pieces.count());
  const Allocation scratch = state.scratch<R>(split.tasks * pieces.staging_size());
  state.workers.run(split, [&](Task task) {
    R* const staging = offset(scratch.as<R>(), task.index * pieces.staging_size());
    const Range own = task.share(pieces.count(), 1);
    for (Index i = own.first; i < own.end(); ++i) {
      pieces.visit(i, task, staging, [&](const Piece<R>& piece) { visit(context, piece); });
    }
  });
}

template <class R>
void Sweeps<R>::run(const Cpu& device, const Sweep& sweep, const ActivationCall<R>& call) {
  const LayerActivation<R> activation(call, device.state().formulas<R>());
  for_each_piece<R>(device, sweep, [&](const Piece<R>& piece) {
    sweep.count == 1 ? activation.value(piece.x[0], piece.y)
                     : activation.slope(piece.x[0], piece.x[1], piece.y);
  });
}

template <class R>
void Sweeps<R>::run(const Cpu& device, const Sweep& sweep, int which, const void* formula) {
  const RowKernel<R> kernel = device.state().formulas<R>().rows[which];
  for_each_piece<R>(device, sweep, [&](const Piece<R>& piece) { kernel(formula, piece.y, piece.x); });
}

template <class R>
ReductionKernel<R> Sweeps<R>::reduction(const Cpu& device, int which) {
  return device.state().formulas<R>().reductions[which];
}

template struct Sweeps<f32>;
template struct Sweeps<f64>;

}  // namespace nnlayers::detail::cpu
