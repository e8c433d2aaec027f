#pragma once

// Arrays of numbers as binary files hold them: what IDX, .npy and safetensors have in common.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <nnlayers/io/array.hpp>

#include "input.hpp"

namespace nnlayers::detail {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::size_t most_dimensions = 32;
inline constexpr Index most_elements = Index{1} << 36;

struct NumberFormat {
  enum Kind { signed_integer, unsigned_integer, floating, brain_float } kind;
  std::size_t bytes;
  bool big_endian = false;
};

// Refuses a shape that is past the limits above.
std::size_t count_elements(const Input& input, const Shape& shape);

// Fills `to`, unless it is null, with the numbers in `data`. `subject` names them when one does not fit T.
template <class T>
void decode(const Input& input, std::string_view subject, NumberFormat format, std::string_view data, T* to);

// The whole number that `data` holds.
inline Index decode_size(const Input& input, std::string_view data, bool big_endian = false) {
  Index size = 0;
  decode(input, "the header", {NumberFormat::unsigned_integer, data.size(), big_endian}, data, &size);
  return size;
}

// `data` must be exactly as long as the shape says.
template <class T>
Array<T> decode_array(const Input& input, const Shape& shape, NumberFormat format, std::string_view data);

}  // namespace nnlayers::detail
