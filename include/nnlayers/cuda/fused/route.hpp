#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include <nnlayers/layers/branches.hpp>
#include <nnlayers/layers/dense_chain.hpp>
#include <nnlayers/layers/other_layers.hpp>

// A model as the fused kernels run it: a list of moves on a stack of values. The values lie side by side in
// registers, each starting a block of 8 columns. Plain C++, so it can be tested with no GPU.
//
//   Residual<A>           Fork, A, Add
//   Concat<Identity, B>   Fork, B, Join
//   Concat<A, B>          Fork, A, Swap, B, Join

namespace nnlayers::detail {

struct Fork {};  // copies the top value
struct Swap {};  // exchanges the top two
struct Add {};   // replaces them with their sum
struct Join {};  // calls them one value, which moves nothing

template <class Layer>
struct MovesOf {
  using type = std::conditional_t<std::is_same_v<Layer, Identity>, TypeList<>, TypeList<Layer>>;
};

template <class... Layers>
using Moves = decltype((TypeList<>{} + ... + typename MovesOf<Layers>::type{}));

template <class... Layers>
struct MovesOf<Sequence<Layers...>> {
  using type = Moves<Layers...>;
};

template <class Branch>
struct MovesOf<ResidualOf<Branch>> {
  using type = Moves<Fork, Branch, Add>;
};

template <class First, class Second>
struct MovesOf<ConcatOf<First, Second>> {
  using type = Moves<Fork, First, std::conditional_t<Moves<First>::size == 0, Identity, Swap>, Second, Join>;
};

template <class Layer>
inline constexpr bool is_encoding = false;
template <int In, int Octaves>
inline constexpr bool is_encoding<FrequencyEncoding<In, Octaves>> = true;

// Where a value's columns lie. Joining leaves a gap after a value that does not fill its last block.
struct Columns {
  static constexpr int most_gaps = 8;

  int width = 0;
  int gaps = 0;
  int gap_at[most_gaps] = {};

  constexpr bool operator==(const Columns&) const = default;
  constexpr int blocks() const { return ceil_div(span(), 8); }

  // The width with the gaps.
  constexpr int span() const {
    int positions = width;
    for (int i = 0; i < gaps; ++i) positions += 8 - gap_at[i] % 8;
    return positions;
  }

  // Requires room for the gaps of both, and one more.
  constexpr void append(const Columns& more) {
    const int start = 8 * blocks();
    if (const int end = span(); end < start) gap_at[gaps++] = end;
    for (int i = 0; i < more.gaps; ++i) gap_at[gaps++] = start + more.gap_at[i];
    width += more.width;
  }
};

struct Move {
  enum class Kind { linear, activation, encoding, fork, swap, add, join, other };

  Kind kind = Kind::other;
  int at = 0;        // the block where its operands start, and then its result
  Columns in = {};   // of two operands, the lower
  Columns out = {};  // of two results, the lower
  Index weight_at = 0;

  // An activation's backward pass reads its outputs from this block of the next Linear's input. Where they
  // are not there or do not give the slope, it is -1, and the slopes are kept from this column of the
  // joint's.
  int outputs_at = -1;
  int slopes_at = 0;
};

// The moves between two Linear layers, before the first or after the last. It is plain if all are
// activations.
struct Joint {
  int first = 0;
  int end = 0;
  bool is_plain = true;
  int slope_columns = 0;  // unless it is plain
};

template <std::size_t Count>
class RouteTable {
  using Kind = Move::Kind;

 public:
  std::array<Move, Count> moves{};
  std::array<Joint, Count + 1> joints{};  // joint i comes before Linear i
  int linears = 0;
  int stack_blocks = 1;
  bool is_valid = true;  // whether the kernels have code for it

  template <class... Layers>
  constexpr RouteTable(int inputs, TypeList<Layers...> /*layers*/) : stack_{{{{inputs}, true}}} {
    (add<Layers>(), ...);
    // The last activations are left to the head.
    Joint& last = joints[linears];
    while (last.end > last.first && moves[last.end - 1].kind == Kind::activation) --last.end;
    for (int i = 0; i <= linears; ++i) place(joints[i], i < linears);
    is_valid &= linears > 0;
  }

 private:
  struct Value {
    Columns columns;
    bool is_input = false;
  };

  template <class Layer>
  constexpr void add() {
    constexpr int position = TypeList<Fork, Swap, Add, Join>::position_of<Layer>;
    if constexpr (position >= 0) {
      add_skip(std::array{Kind::fork, Kind::swap, Kind::add, Kind::join}[position]);
    } else if constexpr (Activation<Layer>) {
      replace_top(Kind::activation, stack_[top_].columns).outputs_at =
          Layer::slope_from == SlopeFrom::output ? 0 : -1;
    } else if constexpr (IsLinear<Layer>) {
      replace_top(Kind::linear, {Layer::outputs}).weight_at = parameters_;
      parameters_ += Layer::parameter_count;
      joints[++linears] = {count_, count_};
      return;
    } else if constexpr (is_encoding<Layer>) {
      // Its backward pass reads the network's inputs again.
      is_valid &= linears == 0 && stack_[top_].is_input;
      replace_top(Kind::encoding, {Layer::outputs});
    } else {
      is_valid = false;
      replace_top(Kind::other, {});
    }
    joints[linears].end = count_;
    joints[linears].is_plain &= Activation<Layer>;
  }

  constexpr int start_of(int depth) const {
    int block = 0;
    for (int i = 0; i < depth; ++i) block += stack_[i].columns.blocks();
    return block;
  }

  constexpr Move& replace_top(Kind kind, Columns out) {
    moves[count_] = {kind, start_of(top_), stack_[top_].columns, out};
    stack_[top_] = {out};
    return moves[count_++];
  }

  constexpr void add_skip(Kind kind) {
    const Value upper = stack_[top_];
    if (kind == Kind::fork) ++top_;
    Value& lower = stack_[top_ - 1];
    const Columns in = lower.columns;
    if (kind == Kind::fork) stack_[top_] = upper;
    if (kind == Kind::swap) std::swap(lower, stack_[top_]);
    if (kind == Kind::add && upper.columns != in) lay_out_branch_as(in);
    if (kind == Kind::join) {
      is_valid &= in.gaps + upper.columns.gaps < Columns::most_gaps;
      if (is_valid) lower.columns.append(upper.columns);
    }
    moves[count_++] = {kind, start_of(top_ - 1), in, lower.columns};
    if (kind == Kind::add || kind == Kind::join) stack_[--top_].is_input = false;
  }

  // A Linear can leave gaps among its outputs, to match what they are added to.
  constexpr void lay_out_branch_as(const Columns& columns) {
    int i = count_ - 1;
    for (; moves[i].kind == Kind::activation; --i) moves[i].in = moves[i].out = columns;
    moves[i].out = columns;
    is_valid &= moves[i].kind == Kind::linear;
  }

  // Makes room for a joint: on the stack, and for its activations' slopes.
  constexpr void place(Joint& joint, bool leads_to_linear) {
    for (int i = joint.first; i < joint.end && !joint.is_plain; ++i) {
      Move& move = moves[i];
      stack_blocks = std::max(stack_blocks, move.at + move.in.blocks() + move.out.blocks());
      if (move.kind != Kind::activation) continue;
      move.outputs_at = move.outputs_at == 0 && leads_to_linear ? follow(i, joint.end) : -1;
      move.slopes_at = joint.slope_columns;
      if (move.outputs_at < 0) joint.slope_columns += round_up(move.out.span(), 16);
    }
  }

  // The block of a Linear's input in which an earlier move's result ends up unchanged, or -1.
  constexpr int follow(int earlier, int linear) const {
    int block = moves[earlier].at;
    for (int i = earlier + 1; i < linear; ++i) {
      const Move& move = moves[i];
      if (block < move.at || move.kind == Kind::join) continue;
      if (move.kind != Kind::fork && move.kind != Kind::swap) return -1;
      block += block < move.at + move.in.blocks() ? move.out.blocks() : -move.in.blocks();
    }
    return std::max(block - moves[linear].at, -1);
  }

  std::array<Value, Count + 1> stack_;
  int top_ = 0;
  int count_ = 0;
  Index parameters_ = 0;
};

template <class Model>
struct Route {
  using Layers = Moves<Model>;
  static constexpr RouteTable<Layers::size> table{Model::inputs, Layers{}};
  static constexpr int count = table.linears;

  template <int First, int End>
  using Activations = decltype(composed(sublist<First, End - First>(Layers{})));

  template <int I>
  using Linear = typename Layers::template At<table.joints[I].end>;

  // A plain joint as one activation; Identity for any other.
  template <int J>
  using ActivationOf = Activations<table.joints[J].is_plain ? table.joints[J].first : table.joints[J].end,
                                   table.joints[J].end>;
  using LastActivation = Activations<table.joints[count].end, Layers::size>;
};

}  // namespace nnlayers::detail
