#include "layout.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "../text.hpp"
#include "cells.hpp"
#include "heading.hpp"

namespace nnlayers::detail {
namespace {

std::string_view text_of(const Input& input) {
  const std::string_view bytes = input.bytes();
  input.require(!bytes.substr(0, 4096).contains('\0'),
                "it is not UTF-8 text (it may be UTF-16, zipped or a workbook); save it as CSV in UTF-8");
  return bytes;
}

// How many bytes of `text` come before its last `count` rows.
std::size_t bytes_above_footer(const Input& input, std::string_view text, char delimiter, Index first_line,
                               Index count) {
  std::vector<std::size_t> ends;
  CsvRows rows(text, delimiter, first_line - 1);
  while (rows.next()) ends.push_back(text.size() - rows.bytes_left());
  input.require(rows.problem().empty(), rows.problem());
  input.require(count < std::ssize(ends), "`footer_rows` leaves none of its ", ends.size(), " rows");
  return ends[ends.size() - 1 - static_cast<std::size_t>(count)];
}

}  // namespace

CsvLayout::CsvLayout(const Input& input, const CsvFormat& format, const Hints& hints)
    : input_(input), format_(format), text_(text_of(input)) {
  input.require(format.decimal.value_or('.') == '.' || format.decimal == ',', "`decimal` must be '.' or ','");
  input.require(!std::string_view("\"\r\n").contains(format.delimiter.value_or(',')),
                "`delimiter` cannot be a quotation mark or a line break");
  input.require(format.skip_lines.value_or(0) >= 0, "`skip_lines` cannot be negative");
  input.require(format.footer_rows.value_or(0) >= 0, "`footer_rows` cannot be negative");

  const Sample sample = best_sample(input, text_, format, hints);
  input.require(sample.problem.empty(), sample.problem);
  input.require(!sample.rows.empty(), "it has no rows");
  delimiter_ = sample.delimiter;

  const auto [rows, has_header] = find_start(input, sample, format, hints);
  const Row& first = rows.front();
  first_line_ = first.line;
  has_header_ = has_header;
  if (const Index count = format.footer_rows.value_or(0); count > 0)
    text_ = text_.substr(0, bytes_above_footer(input, text_, delimiter_, first_line_, count));

  if (has_header_) {
    names_.assign(first.cells.begin(), first.cells.begin() + static_cast<Index>(first.filled_width));
    for (std::size_t column = 0; column < width(); ++column) positions_.emplace(names_[column], column);
    return;
  }
  std::size_t widest = 0;  // a delimiter at the end of every line makes no column
  for (const Row& row : rows) widest = std::max(widest, row.filled_width);
  names_.resize(std::min(widest, sample.usual_width));
  width_with_empty_ = sample.usual_width;
}

std::size_t CsvLayout::find(const ColumnKey& key) const {
  const auto columns = static_cast<Index>(width());
  if (const auto position = key.position; position && (key.name.empty() || !positions_.contains(key.name))) {
    const bool is_there = *position >= -columns && *position < columns;
    input_.require(is_there || key.name.empty(), "there is no column named ", in_quotes(key.name),
                   ", and only ", columns, " to count");
    input_.require(is_there, "there is no column at position ", *position, ": the ", columns,
                   " columns count from 0");
    return static_cast<std::size_t>((*position + columns) % columns);
  }
  const auto [first, last] = positions_.equal_range(key.name);
  if (first == last) {
    input_.fail(
        "there is no column named ", in_quotes(key.name), ": ",
        has_header_ ? join("line ", first_line_, " names ", listing(names_)) : "the file has no header");
  }
  if (std::next(first) != last) input_.fail("line ", first_line_, " names ", in_quotes(key.name), " twice");
  return first->second;
}

std::string CsvLayout::place(Index line, std::size_t column) const {
  return join("line ", line, ", column ", column + 1,
              has_header_ ? " (" + in_quotes(name(column)) + ")" : "");
}

DataRows::DataRows(const CsvLayout& layout, Missing missing)
    : layout_(layout), missing_(missing), rows_(layout.text_, layout.delimiter_, layout.first_line_ - 1) {
  if (layout.has_header()) rows_.next();
}

// As files that have been joined do. One name, or numbers for names, could be a row of data too.
bool DataRows::repeats_header() const {
  const std::vector<std::string>& names = layout_.names_;
  const auto first_cells = cells() | std::views::take(names.size());
  const auto is_name = [&](std::string_view cell) { return layout_.positions_.contains(cell); };
  const auto is_word = [](std::string_view cell) { return !cell.empty() && is_letter(cell.front()); };
  if (names.size() < 2 || std::ranges::none_of(first_cells, is_word) ||
      !std::ranges::all_of(first_cells, is_name))
    return false;
  if (std::ranges::equal(first_cells, names)) return true;
  const std::multiset<std::string_view> sorted(std::from_range, first_cells);
  if (std::ranges::equal(sorted, layout_.positions_ | std::views::keys)) {
    layout_.input().fail(
        "line ", line(), " repeats the header of line ", layout_.first_line_,
        " in another order; give all rows one order of columns or, if it is data, set `header` to false "
        "and pass over the header with `skip_lines`");
  }
  return false;
}

bool DataRows::next() {
  const std::size_t width = layout_.width();
  while (rows_.next()) {
    if (repeats_header()) continue;
    const std::size_t cells = rows_.cells().size();
    if (cells >= width && rows_.filled_width() <= width) {
      ++count_;
      return true;
    }
    if (missing_ == Missing::drop && cells < width) {
      ++short_rows_;
      continue;
    }
    layout_.input().fail("line ", line(), ", column ", std::min(cells, width) + 1, ": the row has ", cells,
                         " cells between ", in_quotes({&layout_.delimiter_, 1}),
                         " but the table that begins on line ", layout_.first_line_, " has ", width,
                         " columns; mend the row, or give the option `delimiter` or `skip_lines`");
  }
  layout_.input().require(rows_.problem().empty(), rows_.problem());
  return false;
}

}  // namespace nnlayers::detail
