#include <nnlayers/cpu/sweep.hpp>

#include <bit>
#include <cstring>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "dense.hpp"
#include "device_state.hpp"

namespace nnlayers::detail::cpu {
namespace {

// A few operands of this many elements stay in the first two caches.
constexpr Index piece_size = 4096;
// Copies are written and then read, so together they should stay in the first.
constexpr Index staging_bytes = 16384;
// For work that is cheap beside the start of a piece, or needs tall pieces of whole rows.
constexpr Index large_piece_size = 32768;
// With an operand that runs down the columns, pieces this tall use each of its cache lines in full.
constexpr Index square_side = 64;
// Shorter rows are packed and joined, which costs less than to start and end each one. Sums of f32 reach
// their speed only in long runs.
template <class R>
constexpr Index short_row = 64 / sizeof(R);
template <class R>
constexpr Index short_reduced_row = std::is_same_v<R, f64> ? 64 : 256;

bool is_packed(const Layout& x) { return x.row_stride == x.columns; }
bool repeats_a_row(const Layout& x) { return x.rows > 1 && x.row_stride == 0; }

Index element_bytes(const AnyStrided& x) {
  constexpr auto bytes = []<class... T>(TypeList<T...>) {
    return std::array{Index{sizeof(T)}...};
  }(ElementTypes{});
  return bytes[x.type];
}

AnyStrided part_of(AnyStrided x, Range rows, Range columns) {
  x.data = static_cast<std::byte*>(x.data) + x.offset(rows.first, columns.first) * element_bytes(x);
  x.rows = rows.count;
  x.columns = columns.count;
  return x;
}

// Whether a sweep copies long rows to rows of their own type, so that no element need be looked at.
bool only_moves_bytes(const Sweep& sweep) {
  const AnyStrided& x = sweep.x[0];
  return sweep.only_copies && sweep.count == 1 && x.type == sweep.y.type && x.column_stride == 1 &&
         sweep.y.column_stride == 1 && x.columns >= short_row<f16>;
}

// Each task takes some of the elements, counted row by row. x may be y.
void move_bytes(Workers& workers, const AnyStrided& y, const AnyStrided& x) {
  workers.run(workers.split(streaming_work(x.rows, x.columns), x.size()), [&](Task task) {
    const Range own = task.share(x.size(), line);
    Range rows{own.first / x.columns, 1};
    for (Index at = own.first; at < own.end(); ++rows.first) {
      const Index first = at - rows.first * x.columns;
      const Range columns{first, std::min(x.columns - first, own.end() - at)};
      std::memmove(part_of(y, rows, columns).data, part_of(x, rows, columns).data,
                   static_cast<std::size_t>(columns.count * element_bytes(x)));
      at += columns.count;
    }
  });
}

// Cuts a sweep into pieces, and copies those operands that are not rows of R.
template <class R>
class Pieces {
 public:
  Pieces(const Sweep& sweep, const DeviceState& state)
      : sweep_(sweep), state_(state), kernels_(state.piece_kernels<R>()) {
    const Layout& all = sweep.positions;
    const bool may_join =
        !sweep.whole_rows && all.rows > 1 && all.row_stride == all.columns * all.column_stride;
    const bool packs = may_join && all.columns < (sweep.y.data ? short_row<R> : short_reduced_row<R>);
    keeps_column_ = sweep.spreads_column && sweep.x[0].column_stride == 0 && !packs;
    bool crosses = false;
    bool packed = may_join && !keeps_column_;
    const auto plan = [&](const AnyStrided& x, bool is_column) {
      if (x.data == nullptr) return in_place;
      crosses = crosses || x.column_stride > 1;
      const bool in_rows = x.column_stride == 1 || x.columns == 1 || is_column;
      if (x.type != ElementTypes::position_of<R> || !in_rows || (packs && !is_packed(x))) return buffers_++;
      packed = packed && is_packed(x);
      return in_place;
    };
    for (int i = 0; i < sweep.count; ++i) x_buffer_[i] = plan(sweep.x[i], i == 0 && keeps_column_);
    y_buffer_ = plan(sweep.y, false);
    // Kernels work in place, so y can take over an input's copy.
    for (int i = keeps_column_ ? 1 : 0; i < sweep.count && y_buffer_ != in_place; ++i) {
      if (x_buffer_[i] == in_place || repeats_a_row(sweep.x[i])) continue;
      y_buffer_ = x_buffer_[i];
      --buffers_;
      break;
    }
    uniform_ = sweep.count == 0 && sweep.only_copies && y_buffer_ != in_place;
    choose_size(crosses, state.workers.threads());
    joins_ = packed && across_ == 1;
  }

  Index count() const { return ceil_div(sweep_.positions.rows, rows_) * across_; }
  double work() const {
    const int factor =
        (sweep_.is_costly ? costly_factor : 1) * (buffers_ > 0 ? 2 : 1) * (sizeof(R) > 4 ? 2 : 1);
    return factor * streaming_work(sweep_.positions.rows, sweep_.positions.columns);
  }
  Index staging_size() const { return buffers_ * room(); }

  template <class Visit>
  void visit(Task task, R* staging, Visit body) const {
    const Layout& all = sweep_.positions;
    const Range own = task.share(count(), 1);
    Index row = own.first / across_ * rows_;
    Index column = own.first % across_ * columns_;
    Piece<R> piece{};
    piece.task = task.index;
    piece.passes_caches = passes_caches(task.count);
    for (Index i = 0; i < own.count; ++i) {
      const Range rows{row, std::min(rows_, all.rows - row)};
      const Range columns{column, std::min(columns_, all.columns - column)};
      visit_one(piece, rows, columns, staging, i == 0, body);
      column = columns.end() == all.columns ? 0 : columns.end();
      if (column == 0) row = rows.end();
    }
#ifdef __x86_64__
    if (piece.passes_caches) _mm_sfence();  // such stores keep no order with those that end the task
#endif
  }

 private:
  static constexpr int in_place = -1;

  // Such stores save a read of y, so they gain nothing where y is an input. Parts of lines would be slow.
  bool passes_caches(int tasks) const {
    const AnyStrided& y = sweep_.y;
    if (y.data == nullptr || y_buffer_ != in_place) return false;
    Index bytes = y.size() * element_bytes(y);
    for (const AnyStrided& x : std::span(sweep_.x, sweep_.count)) {
      if (x.data == y.data) return false;
      if (!repeats_a_row(x) && x.column_stride != 0) bytes += x.size() * element_bytes(x);
    }
    const bool fills_lines = y.rows == 1 || (y.row_stride % line == 0 && y.columns % line == 0);
    const Index least = state_.uncached_bytes / 4 * (tasks > 1 ? 3 : 4);  // neighbours share the cache
    return bytes / tasks >= least && fills_lines && std::bit_cast<std::uintptr_t>(y.data) % 64 == 0;
  }

  void choose_size(bool crosses, int threads) {
    const Layout& all = sweep_.positions;
    Index size = piece_size;
    if (uniform_) {
      size = large_piece_size;
    } else if (buffers_ == 0) {
      // Enough pieces that the threads' shares differ little.
      size = std::clamp(all.size() / (16 * threads) / line * line, piece_size, large_piece_size);
    } else if (!crosses) {
      size = static_cast<Index>(std::bit_floor(staging_bytes / sizeof(R) / buffers_));
    }
    const Index tall = crosses ? std::min(all.rows, square_side) : 1;
    columns_ = sweep_.whole_rows ? all.columns : std::min(all.columns, size / tall / line * line);
    if (sweep_.whole_rows && crosses) size = std::clamp(line * columns_, size, large_piece_size);
    rows_ = std::clamp<Index>(size / columns_, 1, all.rows);
    across_ = ceil_div(all.columns, columns_);
  }

  template <class Visit>
  void visit_one(Piece<R>& piece, Range rows, Range columns, R* staging, bool is_first, Visit& body) const {
    const auto place = [&](const AnyStrided& x, int buffer, Index width) -> Matrix<R> {
      if (buffer != in_place) return {staging + buffer * room(), rows.count, width};
      return {offset(static_cast<R*>(x.data), x.offset(rows.first, columns.first)), rows.count, width,
              x.row_stride};
    };
    Matrix<R> y = uniform_ ? Matrix<R>{staging, 1, 1} : place(sweep_.y, y_buffer_, columns.count);
    // A copy that stages either side has nothing more to do.
    const bool staging_copies = sweep_.only_copies && sweep_.count == 1 && buffers_ > 0;
    for (int i = 0; i < sweep_.count; ++i) {
      const AnyStrided& x = sweep_.x[i];
      const Index width = i == 0 && keeps_column_ ? 1 : columns.count;
      const bool is_staged = x_buffer_[i] != in_place;
      const Matrix<R> placed = staging_copies && is_staged ? y : place(x, x_buffer_[i], width);
      const bool is_still_there = !is_first && repeats_a_row(x) && across_ == 1 && !staging_copies;
      if (is_staged && !is_still_there) kernels_.stage(placed, part_of(x, rows, {columns.first, width}));
      piece.x[i] = placed;
      if (staging_copies) y = placed;
    }
    const Layout& all = sweep_.positions;
    piece.first_row = rows.first;
    piece.first_position = all.offset(rows.first, columns.first);
    piece.positions = {rows.count, columns.count, all.row_stride, all.column_stride};
    piece.y = y;
    if (joins_) {
      const auto join = [](auto& x) { x.columns *= std::exchange(x.rows, 1); };
      join(piece.positions);
      join(piece.y);
      std::for_each_n(piece.x, sweep_.count, join);
    }
    if (!staging_copies) body(piece);
    if (y_buffer_ != in_place) kernels_.unstage(part_of(sweep_.y, rows, columns), y);
  }

  Index room() const { return uniform_ ? line : round_up(rows_ * columns_, line); }

  const Sweep& sweep_;
  const DeviceState& state_;
  const PieceKernels<R>& kernels_;
  int buffers_ = 0;
  int x_buffer_[most_inputs] = {};
  int y_buffer_ = in_place;
  bool keeps_column_ = false;
  bool uniform_ = false;  // one element is worked out, and then repeated
  bool joins_ = false;    // a piece's rows become one
  Index rows_ = 0;
  Index columns_ = 0;
  Index across_ = 0;
};

}  // namespace

template <class R>
void Sweeps<R>::run(const Cpu& device, const Sweep& sweep, Visit visit, const void* context) {
  if (sweep.positions.size() == 0) return;
  DeviceState& state = device.state();
  const Pieces<R> pieces(sweep, state);
  const Split split = state.workers.split(pieces.work(), pieces.count());
  const Allocation scratch = state.scratch<R>(split.tasks * pieces.staging_size());
  state.workers.run(split, [&](Task task) {
    R* const staging = offset(scratch.as<R>(), task.index * pieces.staging_size());
    pieces.visit(task, staging, [&](const Piece<R>& piece) { visit(context, piece); });
  });
}

template <class R>
void activate(const Cpu& device, const Sweep& sweep, const ActivationCall<R>& call) {
  const LayerActivation<R> activation(call, device.state().formulas<R>());
  Sweep weighed = sweep;
  weighed.is_costly = activation.fused != Fused::relu;
  for_each_piece<R>(device, weighed, [&](const Piece<R>& piece) {
    sweep.count == 1 ? activation.value(piece.x[0], piece.y)
                     : activation.slope(piece.x[0], piece.x[1], piece.y);
  });
}

template <class R>
void Sweeps<R>::run(const Cpu& device, const Sweep& sweep, int which, const void* formula) {
  if (only_moves_bytes(sweep)) return move_bytes(device.state().workers, sweep.y, sweep.x[0]);
  const RowKernel<R> kernel = device.state().piece_kernels<R>().rows[which];
  for_each_piece<R>(device, sweep, [&](const Piece<R>& piece) { kernel(formula, piece); });
}

template <class R>
ReductionKernel<R> Sweeps<R>::reduction(const Cpu& device, int which) {
  return device.state().piece_kernels<R>().reductions[which];
}

template void activate(const Cpu&, const Sweep&, const ActivationCall<f32>&);
template void activate(const Cpu&, const Sweep&, const ActivationCall<f64>&);
template struct Sweeps<f16>;
template struct Sweeps<bf16>;
template struct Sweeps<f32>;
template struct Sweeps<f64>;

}  // namespace nnlayers::detail::cpu
