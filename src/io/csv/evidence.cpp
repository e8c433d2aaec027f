#include "evidence.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "cells.hpp"

namespace nnlayers::detail {
namespace {

// Names such as 400nm, 25% and 2024-01 begin like quantities too, but have a letter or one of these signs.
bool is_amount(std::string_view formatted) {
  return std::ranges::none_of(formatted, is_letter) &&
         formatted.find_first_of("%/:-_", 1) == std::string_view::npos;
}

bool is_stray(std::string_view word, std::size_t column, std::span<const Row> below) {
  std::map<std::string_view, int> counts;
  for (const Row& row : below) {
    if (column < row.cells.size() && !row.cells[column].empty()) ++counts[row.cells[column]];
  }
  return !counts.empty() && !counts.contains(word) && !std::ranges::contains(counts | std::views::values, 1);
}

}  // namespace

RowEvidence::RowEvidence(const Row& row, std::span<const Row> below, const CsvFormat& format) {
  for (std::size_t column = 0; column < row.filled_width; ++column) {
    const std::string& top = row.cells[column];
    const Cell::Kind kind = read_cell(top, format).kind;
    if (kind == Cell::number) {
      has_number = true;
      continue;
    }
    bool over_numbers = false;
    for (const Row& other : below) {
      if (column >= other.cells.size()) continue;
      over_numbers |= read_cell(other.cells[column], format).kind == Cell::number;
      recurs |= kind == Cell::word && other.cells[column] == top;
    }
    if (kind == Cell::missing) {
      gap_over_numbers |= over_numbers && (has_text || !top.empty());
    } else {
      has_text = true;
      has_stray_word |= kind == Cell::word && !over_numbers && is_stray(top, column, below);
      (kind == Cell::formatted && is_amount(top) ? amount_over_numbers : text_over_numbers) |= over_numbers;
    }
  }
}

}  // namespace nnlayers::detail
