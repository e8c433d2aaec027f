#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../input.hpp"
#include "hints.hpp"

namespace nnlayers::detail {

struct Row {
  std::vector<std::string> cells;
  std::size_t filled_width;
  Index line;
};

// The first rows, as one delimiter cuts them.
struct Sample {
  char delimiter;
  std::vector<Row> rows = {};
  std::string problem = {};
  std::size_t usual_width = 0;
  std::size_t usual_rows = 0;  // how many have that width

  // A delimiter that splits nothing fits every row, and proves nothing.
  std::size_t score() const { return usual_width > 1 ? usual_rows : 0; }
};

// Cut by the delimiter that fits best.
Sample best_sample(const Input& input, std::string_view text, const CsvFormat& format, const Hints& hints);

}  // namespace nnlayers::detail
