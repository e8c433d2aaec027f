#include "numbers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include <nnlayers/core/huge_pages.hpp>

#include "text.hpp"

namespace nnlayers::detail {
namespace {

template <class To, class From>
bool fits(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return std::in_range<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    const double wide = value;
    return wide >= static_cast<double>(std::numeric_limits<To>::lowest()) &&
           wide < static_cast<double>(std::numeric_limits<To>::max()) + 1 && wide == std::trunc(wide);
  } else if constexpr (std::is_same_v<To, f32> && std::is_same_v<From, f64>) {
    return std::isfinite(static_cast<f32>(value)) || !std::isfinite(value);
  } else {
    return true;
  }
}

template <class From, class To>
void decode_as(const Input& input, std::string_view subject, bool big_endian, std::string_view data, To* to) {
  if (std::is_same_v<From, To> && !big_endian) {
    if (to != nullptr) std::ranges::copy(data, reinterpret_cast<char*>(to));
    return;
  }
  for (std::size_t i = 0; i < data.size() / sizeof(From); ++i) {
    std::array<char, sizeof(From)> bytes;
    std::memcpy(bytes.data(), data.data() + i * sizeof(From), sizeof(From));
    if (big_endian) std::ranges::reverse(bytes);
    const auto value = +std::bit_cast<From>(bytes);  // the plus widens 8- and 16-bit types
    if (!fits<To>(value)) {
      input.fail(subject, " holds ", value, " at position ", i, ", which does not fit a ", 8 * sizeof(To),
                 std::is_integral_v<To> ? "-bit integer" : "-bit float");
    }
    if (to != nullptr) to[i] = static_cast<To>(value);
  }
}

}  // namespace

std::size_t count_elements(const Input& input, const Shape& shape) {
  input.require(shape.size() <= most_dimensions, "an array has ", shape.size(), " dimensions; the limit is ",
                most_dimensions);
  Index bound = 1;  // ignores zeros, so that no part of the shape overflows either
  for (const Index size : shape) {
    if (size < 0 || size > most_elements / bound) {
      input.fail("the shape ", shape_text(shape), " is past the limit of ", most_elements, " elements");
    }
    bound *= std::max<Index>(size, 1);
  }
  return std::ranges::contains(shape, 0) ? 0 : static_cast<std::size_t>(bound);
}

template <class T>
void decode(const Input& input, std::string_view subject, NumberFormat format, std::string_view data, T* to) {
  const auto one_of = [&]<class... From>(From...) {
    const bool known = ((sizeof(From) == format.bytes &&
                         (decode_as<From>(input, subject, format.big_endian, data, to), true)) ||
                        ...);
    input.require(known, subject, " has numbers of ", format.bytes, " bytes, which cannot be read");
  };
  switch (format.kind) {
    case NumberFormat::signed_integer:
      return one_of(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{});
    case NumberFormat::unsigned_integer:
      return one_of(std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{});
    case NumberFormat::floating:
      return one_of(f16{}, f32{}, f64{});
    case NumberFormat::brain_float:
      return one_of(bf16{});
  }
}

template <class T>
Array<T> decode_array(const Input& input, const Shape& shape, NumberFormat format, std::string_view data) {
  const std::size_t count = count_elements(input, shape);
  const std::size_t needed = count * format.bytes;
  input.require(data.size() >= needed, "the file is truncated: its shape ", shape_text(shape), " needs ",
                needed, " bytes of data but it has ", data.size());
  input.require(data.size() == needed, "the file goes on past the ", needed, " bytes of data that its shape ",
                shape_text(shape), " needs");
  Array<T> array{shape, room_on_huge_pages<T>(count)};
  array.values.resize(count);
  decode(input, "the array", format, data, array.values.data());
  return array;
}

template void decode(const Input&, std::string_view, NumberFormat, std::string_view, f32*);
template void decode(const Input&, std::string_view, NumberFormat, std::string_view, f64*);
template void decode(const Input&, std::string_view, NumberFormat, std::string_view, Index*);
template Array<f32> decode_array(const Input&, const Shape&, NumberFormat, std::string_view);
template Array<f64> decode_array(const Input&, const Shape&, NumberFormat, std::string_view);
template Array<Label> decode_array(const Input&, const Shape&, NumberFormat, std::string_view);
template Array<std::uint8_t> decode_array(const Input&, const Shape&, NumberFormat, std::string_view);

}  // namespace nnlayers::detail
