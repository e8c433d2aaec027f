#pragma once

#include <map>
#include <optional>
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

  // Throws if only the name or only the numbers say so, or if such a row has a few others below it. `lines`
  // has each row's line.
  bool ends_in_totals(const CsvLayout& layout, std::span<const Index> lines) const;

 private:
  // The first of the last few rows that alone has a summary's name, and that name.
  std::optional<std::pair<Index, std::string>> named_row() const;
  // The first of them in which half of the numbers, or more, are sums.
  std::optional<Index> summed_row() const;

  const Schema& first_file_;
  Index rows_ = 0;
  std::map<std::string, std::optional<Index>> row_by_name_;  // such as "Total"; no row if several have it
  Index summed_cells_ = 0;  // other than zeros, in the columns that end in their sum
  bool has_other_number_ = false;

  struct Numbers {
    Index sums = 0;  // of a long column above
    Index others = 0;
  };
  std::map<Index, Numbers> last_rows_;
};

}  // namespace nnlayers::detail
