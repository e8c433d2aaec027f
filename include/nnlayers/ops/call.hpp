#pragma once

#include <tuple>
#include <type_traits>

#include <nnlayers/core/dynamic_view.hpp>
#include <nnlayers/core/transfer.hpp>
#include <nnlayers/math/elementwise.hpp>

// What all operations share: checking the inputs, and the `where` that ends each one's arguments.
//   ()           returns a result, made on the first input's device
//   (device)     the same on that device, and so on its stream
//   (y)          writes into y, on y's device; y may be an input, or overlap one
//   (y, device)  the same on that device

namespace nnlayers {

// Several inputs of one size, for `transform` and `transform_reduce`. It borrows them for the call.
template <Elements... X>
std::tuple<const X&...> zip(const X&... x) {
  return {x...};
}

namespace detail::ops {

inline constexpr int run_time_width = 0;

template <class X>
inline constexpr int known_width = run_time_width;
template <Rows X>
inline constexpr int known_width<X> = width_of<X>;

// The first width that a type knows.
template <class... X>
inline constexpr int shared_width = [] {
  int width = run_time_width;
  ((width = width == run_time_width ? known_width<X> : width), ...);
  return width;
}();

template <int Given, int Expected>
constexpr void expect_width() {
  if constexpr (Given != run_time_width && Expected != run_time_width) widths_match<Given, Expected>();
}

template <class X, class T, class Device>
constexpr void expect_type() {
  types_match<ValueOf<X>, T>();
  types_match<DeviceOf<X>, Device>();
}

inline void require_same_size(const char* operation, const char* first_name, const Layout& first,
                              const char* second_name, const Layout& second) {
  require(first.rows == second.rows && first.columns == second.columns, operation, first_name, " is ",
          first.rows, " x ", first.columns, " but ", second_name, " is ", second.rows, " x ", second.columns);
}

// One call of an operation, whose inputs have one element type and one kind of device.
template <Elements First, Elements... Rest>
class Call {
 public:
  using T = ValueOf<First>;
  using Device = DeviceOf<First>;
  static constexpr int width = shared_width<First, Rest...>;

  Call(const char* name, const std::tuple<const First&, const Rest&...>& operands)
      : name_(name), operands_(operands) {
    static_assert(Precision<T>, "nnlayers: operations take f16, bf16, f32 or f64 elements, not integers");
    (expect_type<Rest, T, Device>(), ...);
  }

  // The inputs of an operation that needs them to be of one size.
  StridedInputs<T, 1 + sizeof...(Rest)> inputs() const {
    (expect_width<known_width<Rest>, width>(), ...);
    return std::apply(
        [&](const First& first, const Rest&... rest)->StridedInputs<T, 1 + sizeof...(Rest)> {
          const Layout size = strided_of(first);
          (require_same_size(name_, "the first input", size, "another", strided_of(rest)), ...);
          return {{size.rows, size.columns}, {strided_of(first), strided_of(rest)...}};
        },
        operands_);
  }

  // Calls `compute(device, Strided<Out>)` on a result of the given size, in the place that `where` says.
  template <class Out, int Width, class Compute>
  auto deliver(const Layout& size, const Compute& compute) const {
    return deliver<Out, Width>(size, compute, std::get<0>(operands_).device());
  }

  template <class Out, int Width, class Compute>
  auto deliver(const Layout& size, const Compute& compute, const Device& device) const {
    std::apply([&](const auto&... x) { join_capture(device, name_, x...); }, operands_);
    auto y = [&] {
      if constexpr (Width == run_time_width) {
        return DynamicBatch<Out, Device>(device, size.rows, size.columns);
      } else {
        return Batch<Out, Width, Device>(device, size.rows);
      }
    }();
    deliver<Out, Width>(size, compute, y);
    return y;
  }

  template <class Out, int Width, class Compute, Elements Y>
  void deliver(const Layout& size, const Compute& compute, Y&& y) const {
    deliver<Out, Width>(size, compute, y, y.device());
  }

  template <class Out, int Width, class Compute, Elements Y>
  void deliver(const Layout& size, const Compute& compute, Y&& y, const Device& device) const {
    expect_type<Y, Out, Device>();
    expect_width<known_width<Y>, Width>();
    static_assert(!std::is_const_v<std::remove_pointer_t<decltype(y.data())>>,
                  "nnlayers: the output is read-only");
    const Strided<Out> output = strided_of(y);
    require_same_size(name_, "the result", size, "the output", output);
    require(!repeats_elements(output), name_, "the output's strides, ", output.row_stride, " and ",
            output.column_stride, ", put several of its ", output.rows, " x ", output.columns,
            " elements in one place");
    std::apply(
        [&](const auto&... x) {
          [[maybe_unused]] const auto shared = share(device, name_, y, x...);
          compute(device, output);
        },
        operands_);
  }

 private:
  const char* name_;
  std::tuple<const First&, const Rest&...> operands_;
};

// Requires: y is apart from the inputs, or is one of them exactly.
template <class Device, class F, class Out, class T, int Count>
void run_transform(const Device& device, const F& f, Strided<Out> y, StridedInputs<T, Count> x) {
  if (y.size() == 0) return;
  if constexpr (row_inputs_of<F> == 0) lengthen_rows(&y, x);
  Kernels<Device>::transform(device, f, y, x);
}

// y = f(), or f(position).
template <class Device, class F, class T>
void generate(const Device& device, const F& f, Strided<T> y) {
  run_transform(device, f, y, StridedInputs<T, 0>{{y.rows, y.columns}, {}});
}

template <class Device, class Out, class T>
void copy_elements(const Device& device, Strided<Out> y, Strided<T> x) {
  run_transform(device, Same{}, y, StridedInputs<std::remove_const_t<T>, 1>{{y.rows, y.columns}, {x}});
}

// Packed scratch of a given size.
template <class T>
class Spare : public Strided<T> {
 public:
  template <class Device>
  Spare(const Device& device, const Layout& size)
      : Strided<T>(nullptr, {size.rows, size.columns}),
        memory_(device.pool().scratch(sizeof(T) * static_cast<std::size_t>(size.size()))) {
    this->data = memory_.as<T>();
  }

 private:
  Allocation memory_;
};

// Calls `write(y)`. Where that would overwrite inputs that are still to be read, it writes to scratch first.
template <class Device, class Out, class T, int Count, class Write>
void write_apart(const Device& device, Strided<Out> y, const StridedInputs<T, Count>& x, Write write) {
  const auto clashes = [&](const Strided<const T>& input) { return sharing(y, input) == Sharing::some; };
  if (std::none_of(x.at, x.at + Count, clashes)) return write(y);
  const Spare<Out> spare(device, y);
  write(spare);
  copy_elements(device, y, spare);
}

}  // namespace detail::ops
}  // namespace nnlayers
