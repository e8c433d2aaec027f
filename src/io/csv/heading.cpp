#include "heading.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "../text.hpp"
#include "cells.hpp"
#include "evidence.hpp"
#include "numeric_names.hpp"

namespace nnlayers::detail {
namespace {

std::size_t filled_cells(const Row& row) {
  return row.cells.size() - static_cast<std::size_t>(std::ranges::count(row.cells, ""));
}

// pandas heads unnamed columns 0, 1, 2, and its index with nothing.
bool counts_up(const Row& row) {
  const auto begins = [&](std::array<std::string_view, 3> names) {
    return std::ranges::equal(row.cells | std::views::take(names.size()), names);
  };
  return begins({"0", "1", "2"}) || begins({"", "0", "1"});
}

// A row is given by its index in the sample.
class StartFinder {
 public:
  StartFinder(const Input& input, const Sample& sample, const CsvFormat& format, const Hints& hints)
      : input_(input), rows_(sample.rows), width_(sample.usual_width), format_(format), hints_(hints) {
    if (hints.first_file == nullptr) return;
    for (const auto* columns : {&hints.first_file->inputs, &hints.first_file->targets}) {
      for (const Column& column : *columns) known_labels_.insert(column.labels.begin(), column.labels.end());
    }
  }

  TableStart find() const {
    std::size_t first = format_.skip_lines ? 0 : past_wide_titles(past_short_titles());
    if (format_.header ? *format_.header : is_header(first)) {
      if (has_rival_below(first)) refuse_title(first, "the header, since the next line has only names too");
      return {rows_.subspan(first), true};
    }
    while (first > 0 && has_known_label(first - 1)) --first;
    for (std::size_t title = 0; title < first; ++title) {
      if (may_be_in_table(title)) refuse_title(title, "a row with cells missing");
    }
    return {rows_.subspan(first), false};
  }

 private:
  RowEvidence evidence(std::size_t row) const { return {rows_[row], rows_.subspan(row + 1), format_}; }

  bool has_any(std::size_t row, const std::set<std::string_view>& texts) const {
    return std::ranges::any_of(rows_[row].cells,
                               [&](const std::string& cell) { return texts.contains(cell); });
  }
  bool has_wanted_name(std::size_t row) const { return has_any(row, hints_.names); }
  bool has_known_label(std::size_t row) const { return has_any(row, known_labels_); }

  bool is_clearly_header(std::size_t row) const {
    const RowEvidence found = evidence(row);
    return found.text_over_numbers && !found.has_number && !found.recurs && !has_known_label(row);
  }

  // These end within the first half of the table's width.
  std::size_t past_short_titles() const {
    const auto first =
        std::ranges::find_if(rows_, [&](const Row& row) { return 2 * row.filled_width > width_; });
    return first == rows_.end() ? 0 : static_cast<std::size_t>(first - rows_.begin());
  }

  // Any other title shows by a fuller header below it, or by the names that the caller wants.
  std::size_t past_wide_titles(std::size_t first) const {
    constexpr std::size_t most_titles = 16;  // since each costs a pass over the sample
    if (format_.header == false) return first;
    std::size_t fullest = 0;
    for (std::size_t row = first; row + 1 < rows_.size() && row < first + most_titles && may_be_title(row);
         ++row) {
      if (rows_[row].filled_width <= width_) fullest = std::max(fullest, filled_cells(rows_[row]));
      const Row& next = rows_[row + 1];
      const bool is_fuller = filled_cells(next) > fullest && next.filled_width <= width_;
      if (has_wanted_name(row + 1) || (is_fuller && is_clearly_header(row + 1))) return row + 1;
    }
    return first;
  }

  bool may_be_title(std::size_t row) const {
    const std::string& opening = rows_[row].cells.front();
    const bool heads_an_index = opening.empty() && filled_cells(rows_[row]) + 1 == width_;
    return !heads_an_index && read_cell(opening, format_).kind != Cell::number && !has_wanted_name(row) &&
           !has_known_label(row) && !evidence(row).recurs;
  }

  // A title as full as the header looks like a header above a line of units. No title heads an index.
  bool has_rival_below(std::size_t row) const {
    return !format_.skip_lines && !has_wanted_name(row) && !rows_[row].cells.front().empty() &&
           row + 1 < rows_.size() && filled_cells(rows_[row + 1]) + 1 >= width_ && is_clearly_header(row + 1);
  }

  bool is_header(std::size_t row) const {
    if (has_wanted_name(row)) return true;
    const RowEvidence found = evidence(row);
    const Row& top = rows_[row];
    const bool has_value = found.has_number || has_known_label(row);
    if (counts_up(top) || (has_value && found.text_over_numbers)) refuse_header(row);
    if (!found.recurs && !has_known_label(row) && may_be_numeric_names(top, rows_.subspan(row + 1), format_))
      refuse_header(row);
    if (!found.text_over_numbers) {
      const bool ends_early = top.cells.size() == width_ && 2 * top.filled_width <= width_ &&
                              row + 1 < rows_.size() && rows_[row + 1].filled_width > top.filled_width;
      if (has_value || found.recurs || !found.has_text || ends_early) return false;
      // Words in new rows that are neither a name nor a label could be new ones of either.
      if (found.amount_over_numbers || found.gap_over_numbers || hints_.first_file != nullptr)
        refuse_header(row);
    }
    const bool is_sparse =
        !top.cells.front().empty() && filled_cells(top) < top.filled_width && 2 * filled_cells(top) <= width_;
    if (is_sparse && !format_.skip_lines) refuse_title(row, "a header with names missing");
    return true;
  }

  // With no header below it, a line that is laid out as the rows are cannot be told from them.
  bool may_be_in_table(std::size_t row) const {
    const RowEvidence found = evidence(row);
    // New rows may bring new labels.
    const bool stands_out = found.text_over_numbers || (found.has_stray_word && hints_.first_file == nullptr);
    const bool fits_its_columns = rows_[row].cells.size() == width_ && !stands_out;
    return found.has_number || found.recurs || fits_its_columns || has_wanted_name(row);
  }

  [[noreturn]] void refuse_title(std::size_t row, const char* other) const {
    input_.fail("line ", rows_[row].line, " may be a title or ", other,
                "; say where the table begins with `skip_lines`");
  }

  [[noreturn]] void refuse_header(std::size_t row) const {
    const Row& top = rows_[row];
    const bool has_more = row + 1 < rows_.size();
    if (!format_.skip_lines && has_more &&
        (top.cells.size() < rows_[row + 1].filled_width || is_clearly_header(row + 1)))
      refuse_title(row, "the table's first row");
    const bool lacks_names = hints_.first_file != nullptr && !hints_.names.empty();
    input_.fail("line ", top.line, " may be a header or a row of data: ", listing(top.cells),
                "; say which with the option `header`",
                lacks_names ? "; a header must name " + listing(hints_.names) : "");
  }

  const Input& input_;
  std::span<const Row> rows_;
  std::size_t width_;
  const CsvFormat& format_;
  const Hints& hints_;
  std::set<std::string_view> known_labels_;
};

}  // namespace

TableStart find_start(const Input& input, const Sample& sample, const CsvFormat& format, const Hints& hints) {
  return StartFinder(input, sample, format, hints).find();
}

}  // namespace nnlayers::detail
