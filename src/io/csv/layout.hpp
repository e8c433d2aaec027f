#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <nnlayers/io/table.hpp>

#include "../input.hpp"
#include "hints.hpp"
#include "rows.hpp"

namespace nnlayers::detail {

// Where a file's table is: its delimiter, its header and its first row, found from the first lines.
class CsvLayout {
 public:
  CsvLayout(const Input& input, const CsvFormat& format, const Hints& hints);

  const Input& input() const { return input_; }
  const CsvFormat& format() const { return format_; }
  char delimiter() const { return delimiter_; }
  bool has_header() const { return has_header_; }
  std::size_t width() const { return names_.size(); }
  // With no header: the width with any last columns that are empty, or are only a delimiter ending each line.
  std::size_t width_with_empty() const { return width_with_empty_; }
  const std::string& name(std::size_t column) const { return names_[column]; }  // empty with no header

  std::size_t find(const ColumnKey& key) const;

  // "line 5, column 3 ('mass')", both counted from 1.
  std::string place(Index line, std::size_t column) const;

 private:
  friend class DataRows;

  const Input& input_;
  const CsvFormat& format_;
  std::string_view text_;
  char delimiter_ = ',';
  Index first_line_ = 1;
  bool has_header_ = false;
  std::size_t width_with_empty_ = 0;
  std::vector<std::string> names_;
  std::multimap<std::string_view, std::size_t> positions_;
};

// A table's rows of data, in order.
class DataRows {
 public:
  DataRows(const CsvLayout& layout, Missing missing);

  // False after the last. Throws at a row that cannot be read.
  bool next();

  const std::vector<std::string_view>& cells() const { return rows_.cells(); }
  Index line() const { return rows_.line(); }
  Index count() const { return count_; }            // so far
  Index short_rows() const { return short_rows_; }  // that `Missing::drop` has left out

 private:
  bool repeats_header() const;

  const CsvLayout& layout_;
  Missing missing_;
  CsvRows rows_;
  Index count_ = 0;
  Index short_rows_ = 0;
};

}  // namespace nnlayers::detail
