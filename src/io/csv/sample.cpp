#include "sample.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "../text.hpp"
#include "cells.hpp"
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

// Lines such as 1,5 are two columns, or one with decimal commas. `split` is cut at commas and `whole` is not.
bool is_one_column(const Input& input, const Sample& split, const Sample& whole, const CsvFormat& format,
                   const Hints& hints) {
  const auto is_wide = [](const Row& row) { return row.cells.size() > 1; };
  const auto is_wanted = [&](const std::string& cell) { return hints.names.contains(cell); };
  const auto has_name = [&](const Row& row) { return std::ranges::any_of(row.cells, is_wanted); };
  if (!whole.problem.empty() || std::ranges::any_of(whole.rows, is_wide) ||
      std::ranges::none_of(split.rows, is_wide))
    return false;
  if (std::ranges::any_of(split.rows, [&](const Row& row) { return is_wide(row) && has_name(row); }))
    return false;
  if (std::ranges::any_of(whole.rows, has_name)) return true;

  std::size_t with_comma = 0;
  std::size_t numbers = 0;
  const Row* doubt = nullptr;
  for (const Row& row : whole.rows) {
    const std::string_view text = row.cells.front();
    if (!text.contains(',')) continue;
    const bool is_number = read_cell(text, format).mark == ',';
    const bool has_thousands = read_cell(text.substr(0, text.find(',')), format).may_be_thousands;
    ++with_comma;
    numbers += is_number ? 1 : 0;
    if (doubt == nullptr && (is_number || has_thousands)) doubt = &row;
  }
  if (doubt == nullptr || format.decimal == '.') return false;
  const Schema* first = hints.first_file;
  const bool expects_columns = first == nullptr || first->delimiter == ',';
  const bool expects_decimals = format.decimal == ',' || (!expects_columns && first->decimal == ',');
  if (expects_decimals && numbers == with_comma) return true;
  if (!expects_decimals && (numbers < with_comma || (expects_columns && numbers == whole.rows.size())))
    return false;
  input.fail("line ", doubt->line, ": ", in_quotes(doubt->cells.front()),
             " may be one number or two cells; give the option `decimal` or `delimiter`");
}

}  // namespace

// The comma loses a tie, since decimal commas line up too.
Sample best_sample(const Input& input, std::string_view text, const CsvFormat& format, const Hints& hints) {
  const Index skip_lines = format.skip_lines.value_or(0);
  Sample best = take_sample(text, format.delimiter.value_or(format.decimal == ',' ? ';' : ','), skip_lines);
  if (format.delimiter) return best;
  for (const char delimiter : {',', '|', ';', '\t'}) {
    Sample other = take_sample(text, delimiter, skip_lines);
    if (other.score() > 0 && other.score() >= best.score()) best = std::move(other);
  }
  if (best.delimiter == ',' && hints.one_column_will_do) {
    Sample whole = take_sample(text, '\t', skip_lines);
    if (is_one_column(input, best, whole, format, hints)) return whole;
  }
  return best;
}

}  // namespace nnlayers::detail
