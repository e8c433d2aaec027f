#include "totals.hpp"

#include <algorithm>
#include <cmath>

#include "../text.hpp"
#include "cells.hpp"

namespace nnlayers::detail {
namespace {

constexpr Index longest_footer = 8;

// The sum of a column's cells so far.
struct RunningSum {
  double sum = 0;
  double largest = 0;
  Index terms = 0;

  void add(double number) {
    if (std::isnan(number) || number == 0) return;
    sum += number;
    largest = std::max(largest, std::abs(number));
    ++terms;
  }

  bool equals(double number) const {
    constexpr double rounding = 1e-3;  // a spreadsheet adds up more digits than it saves
    return std::abs(number - sum) <= rounding * std::max(std::abs(number), largest);
  }

  // In a column that doubles, each cell is the sum of those above too.
  bool equals_beyond_chance(double number) const {
    return terms >= 12 && std::abs(number) > 2.5 * largest && equals(number);
  }
};

bool names_a_summary(std::string_view cell) {
  static constexpr std::string_view names[] = {"total", "totals", "grand total", "sum", "average", "mean"};
  if (cell.empty() || !is_letter(cell.front())) return false;
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return std::ranges::any_of(
      names, [&](std::string_view name) { return std::ranges::equal(cell, name, {}, lower_case); });
}

}  // namespace

void TotalsFinder::see_row(std::span<const std::string_view> cells) {
  const auto found = std::ranges::find_if(cells, names_a_summary);
  if (found != cells.end()) {
    const auto [entry, is_new] = row_by_name_.emplace(*found, rows_);
    if (!is_new) entry->second.reset();
  }
  ++rows_;
}

void TotalsFinder::see_column(std::span<const double> numbers) {
  RunningSum above;
  for (Index row = 0; const double number : numbers) {
    if (row >= rows_ - longest_footer && !std::isnan(number))
      ++(above.equals_beyond_chance(number) ? last_rows_[row].sums : last_rows_[row].others);
    if (++row < rows_) above.add(number);
  }
  if (numbers.empty() || std::isnan(numbers.back())) return;
  if (!above.equals(numbers.back())) {
    has_other_number_ = true;
  } else if (std::abs(numbers.back()) > above.largest) {  // a smaller sum may be an ordinary value too
    summed_cells_ += above.terms;
  }
}

std::optional<std::pair<Index, std::string>> TotalsFinder::named_row() const {
  std::optional<std::pair<Index, std::string>> first;
  for (const auto& [name, row] : row_by_name_) {
    const auto has_label = [&](const Column& column) { return std::ranges::contains(column.labels, name); };
    // A summary needs rows above it.
    if (!row || *row < std::max(rows_ - longest_footer, std::min<Index>(2, rows_ - 1)) ||
        std::ranges::any_of(first_file_.inputs, has_label) ||
        std::ranges::any_of(first_file_.targets, has_label))
      continue;
    if (!first || *row < first->first) first = {*row, name};
  }
  return first;
}

// Among many columns of counts, some cell is such a sum by chance.
std::optional<Index> TotalsFinder::summed_row() const {
  for (const auto& [row, cells] : last_rows_) {
    if (cells.sums >= cells.others) return row;
  }
  return {};
}

bool TotalsFinder::ends_in_totals(const CsvLayout& layout, std::span<const Index> lines) const {
  constexpr Index cells_beyond_chance = 6;
  if (layout.format().footer_rows) return false;
  const auto named = named_row();
  const auto summed = summed_row();
  const bool name_leads = named && named->first <= summed.value_or(rows_);
  const Index first = name_leads ? named->first : summed.value_or(rows_ - 1);
  const std::string reason =
      name_leads ? "it alone says " + in_quotes(named->second) : "it holds the sums of the rows above";
  if (first + 1 < rows_) {
    layout.input().fail(
        "line ", lines[static_cast<std::size_t>(first)], " may begin a footer or be a row of data: ", reason,
        "; set the option `footer_rows` to the number of rows from there on to leave them out, "
        "or to 0 to read them");
  }
  if (named && summed_cells_ > 0) return true;
  if (!named && !summed && (has_other_number_ || summed_cells_ < cells_beyond_chance)) return false;
  layout.input().fail("line ", lines.back(), " may be a row of totals or of data: ", reason,
                      "; set the option `footer_rows` to 1 to leave it out, or to 0 to read it");
}

}  // namespace nnlayers::detail
