#pragma once

#include <map>
#include <span>
#include <string>

#include "layout.hpp"

namespace nnlayers::detail {

// Tells whether a table's last row adds up the others, by its name and by its numbers.
class TotalsFinder {
 public:
  // A label that `first_file` knows is no such name.
  explicit TotalsFinder(const Schema& first_file) : first_file_(first_file) {}

  void see_row(std::span<const std::string_view> cells);

  // After the last row: one column's numbers, with NaN for its other cells.
  void see_column(std::span<const double> numbers);

  // Throws if only the name or only the numbers say so.
  bool ends_in_totals(const CsvLayout& layout, Index last_line) const;

 private:
  const Schema& first_file_;
  std::string name_;  // such as "Total", if the latest row has one
  std::map<std::string, Index> rows_by_name_;
  Index summed_cells_ = 0;  // other than zeros, in the columns that end in their sum
  bool has_other_number_ = false;
};

}  // namespace nnlayers::detail
