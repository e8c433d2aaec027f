#include "sample.hpp"

#include <map>
#include <tuple>

#include "rows.hpp"

namespace nnlayers::detail {
namespace {

Sample take_sample(std::string_view text, char delimiter, Index skip_lines) {
  constexpr std::size_t most_rows = 200;
  constexpr std::size_t most_bytes = 1 << 20;
  constexpr std::size_t least_rows = 8;
  Sample sample{delimiter};
  std::map<std::size_t, std::size_t> rows_by_width;
  CsvRows rows(text, delimiter, skip_lines);
  while (sample.rows.size() < (text.size() - rows.bytes_left() < most_bytes ? most_rows : least_rows) &&
         rows.next()) {
    sample.rows.push_back({{rows.cells().begin(), rows.cells().end()}, rows.filled_width(), rows.line()});
    ++rows_by_width[rows.cells().size()];
  }
  sample.problem = rows.problem();
  for (const auto& [width, count] : rows_by_width) {
    if (count >= sample.usual_rows) std::tie(sample.usual_width, sample.usual_rows) = std::pair(width, count);
  }
  return sample;
}

}  // namespace

// The comma loses a tie, since decimal commas line up too.
Sample best_sample(std::string_view text, const CsvFormat& format) {
  const Index skip_lines = format.skip_lines.value_or(0);
  Sample best = take_sample(text, format.delimiter.value_or(format.decimal == ',' ? ';' : ','), skip_lines);
  if (format.delimiter) return best;
  for (const char delimiter : {',', '|', ';', '\t'}) {
    Sample other = take_sample(text, delimiter, skip_lines);
    if (other.score() > 0 && other.score() >= best.score()) best = std::move(other);
  }
  return best;
}

}  // namespace nnlayers::detail
