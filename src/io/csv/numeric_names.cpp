// Names differ from the values below them in pattern or in size. Each test asks for a difference that a row
// of data would seldom show by chance, so that files with no header still read.

#include "numeric_names.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "cells.hpp"
#include "evidence.hpp"

namespace nnlayers::detail {
namespace {

using Numbers = std::vector<double>;

// Fewer say little about what is usual in a column.
constexpr std::size_t enough_rows = 8;

bool is_whole(double number) { return number == std::floor(number); }

double number_at(const Row& row, std::size_t column, const CsvFormat& format) {
  const Cell cell = read_cell(column < row.cells.size() ? row.cells[column] : std::string_view{}, format);
  return cell.kind == Cell::number ? cell.value : no_number;
}

template <class Test>
bool each_step(const Numbers& numbers, Test test) {
  return std::ranges::all_of(numbers | std::views::pairwise_transform(std::minus{}), test);
}

bool is_ordered(const Numbers& numbers) {
  return each_step(numbers, [](double step) { return step < 0; }) ||
         each_step(numbers, [](double step) { return step > 0; });
}

bool are_years(const Numbers& numbers) {
  const auto is_year = [](double number) { return is_whole(number) && number >= 1900 && number <= 2100; };
  return std::ranges::all_of(numbers, is_year) && is_ordered(numbers) &&
         each_step(numbers, [](double step) { return std::abs(step) <= 10; });
}

// Three numbers in even steps, or six in order.
bool is_series(const Numbers& numbers) {
  if (numbers.size() < 3 || !is_ordered(numbers)) return false;
  const double first = numbers[0] - numbers[1];
  return numbers.size() >= 6 ||
         each_step(numbers, [&](double step) { return std::abs(step / first - 1) < 1e-6; });
}

// How a number stands to the values of its column.
enum class Fit { usual, odd, far };

Fit fit(double number, const Numbers& values) {
  if (values.empty()) return Fit::usual;
  const auto [low, high] = std::ranges::minmax(values);
  const double outside = std::max(low - number, number - high);
  const bool is_few = values.size() < enough_rows;
  if (outside > (is_few ? 10 * std::max(-low, high) : high - low)) return Fit::far;
  const bool alone_whole =
      is_whole(number) && 4 * std::ranges::count_if(values, is_whole) < std::ssize(values);
  return !is_few && (outside > 0 || alone_whole) ? Fit::odd : Fit::usual;
}

}  // namespace

bool may_be_numeric_names(const Row& row, std::span<const Row> below, const CsvFormat& format) {
  Numbers names;
  std::vector<Numbers> rows(below.size());  // their cells under `names`
  Fit closest = Fit::far;
  for (std::size_t column = 0; column < row.filled_width; ++column) {
    const Cell top = read_cell(row.cells[column], format);
    if (top.kind != Cell::number) continue;
    names.push_back(top.value);
    Numbers values;
    for (std::size_t i = 0; i < below.size(); ++i) {
      rows[i].push_back(number_at(below[i], column, format));
      if (!std::isnan(rows[i].back())) values.push_back(rows[i].back());
    }
    closest = std::min(closest, fit(top.value, values));
  }
  if (names.empty() || below.empty()) return false;

  const bool has_stray_word = RowEvidence(row, below, format).has_stray_word;
  const bool is_several = names.size() > 1;
  if (has_stray_word && (closest == Fit::far || (closest == Fit::odd && is_several && is_ordered(names))))
    return true;
  if (closest == Fit::far && is_several && is_ordered(names)) return true;
  if (are_years(names) && (is_several || has_stray_word || closest == Fit::far) &&
      10 * std::ranges::count_if(rows, are_years) < std::ssize(rows))
    return true;
  if (!is_series(names) || below.size() < enough_rows) return false;
  const auto alike = std::ranges::count_if(rows, is_series);
  if (has_stray_word || closest != Fit::usual) return 2 * alike < std::ssize(rows);
  return alike == 0 && below.size() >= 4 * enough_rows;
}

}  // namespace nnlayers::detail
