#pragma once

#include <span>

#include "sample.hpp"

namespace nnlayers::detail {

// A sample without its title.
struct TableStart {
  std::span<const Row> rows;
  bool has_header;
};

// Tells titles, the header and data apart, and throws if a line could be either of two.
TableStart find_start(const Input& input, const Sample& sample, const CsvFormat& format, const Hints& hints);

}  // namespace nnlayers::detail
