#include "survey.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "../text.hpp"
#include "cells.hpp"
#include "totals.hpp"

namespace nnlayers::detail {
namespace {

constexpr std::size_t most_labels = 4096;
// Words before a column's first number that may yet be dropped or filled. After more, the limits on labels
// apply.
constexpr Index most_leading_strays = 16384;
constexpr Index most_values = Index{1} << 32;

// Counts one sort of cell, and keeps the first for a message.
struct Sightings {
  Index count = 0;
  Index line = 0;
  std::size_t column = 0;
  std::string text;

  void add(Index at_line, std::size_t at_column, std::string_view cell) {
    if (count++ == 0) *this = {1, at_line, at_column, std::string(cell)};
  }

  std::string describe(const CsvLayout& layout) const {
    return layout.place(line, column) + ": " + in_quotes(text);
  }
};

// A number such as 1,5 or 0.25 shows which mark the file uses; 1,234 does not.
class DecimalEvidence {
 public:
  void add(const Cell& cell, Index line, std::size_t column, std::string_view text) {
    if (cell.mark != 0) (cell.may_be_thousands ? unsure_ : sure_)[cell.mark == ','].add(line, column, text);
  }

  std::optional<char> decide(const CsvLayout& layout, const Schema& first_file) const {
    if (const auto given = layout.format().decimal) return given;
    const auto& [points, commas] = sure_;
    if (points.count + commas.count > 0) return commas.count > points.count ? ',' : '.';
    // Another delimiter means another program or locale, and so perhaps another mark.
    const bool written_alike = layout.width() == 1 || layout.delimiter() == first_file.delimiter;
    const std::optional<char> earlier = first_file.decimal;
    if (earlier && written_alike && all_agree_with(*earlier)) return earlier;
    // Where points set off thousands, a spreadsheet writes semicolons or tabs.
    const bool doubts_points = layout.delimiter() == ';' || (layout.delimiter() == '\t' && !earlier) ||
                               (earlier == ',' && (written_alike || layout.delimiter() != ','));
    const Sightings& doubt = unsure_[1].count == 0 && doubts_points ? unsure_[0] : unsure_[1];
    if (doubt.count > 0) {
      layout.input().fail(doubt.describe(layout),
                          " may hold a decimal mark or a thousands separator; give the ",
                          "option `decimal`, or save the file without thousands separators");
    }
    return {};
  }

  bool all_agree_with(char decimal) const {
    return sure_[decimal != ','].count + unsure_[decimal != ','].count == 0;
  }

 private:
  std::array<Sightings, 2> sure_;  // points, then commas
  std::array<Sightings, 2> unsure_;
};

class ColumnSurvey {
 public:
  explicit ColumnSurvey(ColumnRequest request) : request_(request) {}

  void add(const CsvLayout& layout, std::string_view text, Index line, DecimalEvidence& decimals) {
    const Cell cell = read_cell(text, layout.format());
    readings_.push_back(no_number);
    if (cell.kind == Cell::missing) return;
    if (cell.kind == Cell::word || request_.holds == ColumnRequest::labels) {
      words_.add(line, request_.position, text);
      auto label = labels_.find(text);
      if (label == labels_.end() && labels_.size() <= most_labels)
        label = labels_.emplace(text, FirstSeen{line, labels_.size()}).first;
      if (label != labels_.end() && numbers_.count == 0)
        readings_.back() = static_cast<double>(label->second.order);
    } else if (cell.kind == Cell::formatted) {
      formatted_.add(line, request_.position, text);
    } else {
      if (numbers_.count == 0) std::ranges::fill(readings_, no_number);  // any words so far were no labels
      readings_.back() = cell.value;
      numbers_.add(line, request_.position, text);
      const auto count = static_cast<double>(numbers_.count);
      mean_ += cell.value / count - mean_ / count;
      decimals.add(cell, line, request_.position, text);
    }
  }

  // A few stray cells in a column of numbers are left for `encode` to refuse, drop or fill.
  Column decide(const CsvLayout& layout) const {
    Column column{layout.name(request_.position), static_cast<Index>(request_.position), {}, mean_};
    if (request_.holds == ColumnRequest::numbers) return column;
    require_utf8(layout, column.name, "the header");
    if (numbers_.count > 0 && numbers_.count >= words_.count + formatted_.count) return column;

    const Input& input = layout.input();
    constexpr const char* advice = "; write plain numbers, or list the column under `labels` or `ignore`";
    if (formatted_.count > 0) input.fail(formatted_.describe(layout), " is not a plain number", advice);
    if (numbers_.count > 0)
      input.fail(words_.describe(layout), " is not a number, but others there are", advice);
    input.require(words_.count > 0, "column ", request_.position + 1, " ", in_quotes(column.name),
                  " has no values; list it under `ignore`");
    if (labels_.size() > most_labels) refuse_as_labels(layout);
    for (const auto& [label, seen] : labels_) {
      require_utf8(layout, label, layout.place(seen.line, request_.position));
      column.labels.push_back(label);
    }
    if (request_.holds == ColumnRequest::unknown) require_one_spelling(layout);
    return column;
  }

  // Its share of a row's values, going by the rows so far. Refuses them if they hold too many labels.
  Index width_so_far(const CsvLayout& layout, Missing missing) const {
    if (numbers_.count > 0 || request_.holds == ColumnRequest::numbers) return 1;
    const bool allows_strays = request_.holds == ColumnRequest::unknown && missing != Missing::refuse;
    if (allows_strays && words_.count <= most_leading_strays) return 1;
    if (labels_.size() > most_labels) refuse_as_labels(layout);
    return request_.is_target ? 1 : std::max<Index>(1, std::ssize(labels_));
  }

  std::span<const double> numbers() const {
    return numbers_.count > 0 ? readings_ : std::span<const double>{};
  }

  // See Survey::readings. `column` is what `decide` gave.
  std::vector<double> take_readings(const Column& column) {
    if (column.labels.empty()) return numbers_.count > 0 ? std::move(readings_) : std::vector<double>{};
    std::vector<double> indices(labels_.size());
    for (double index = 0; const auto& [label, seen] : labels_) indices[seen.order] = index++;
    for (double& reading : readings_) {
      if (!std::isnan(reading)) reading = indices[static_cast<std::size_t>(reading)];
    }
    return std::move(readings_);
  }

 private:
  struct FirstSeen {
    Index line;
    std::size_t order;  // among the column's labels
  };

  static void require_utf8(const CsvLayout& layout, std::string_view text, std::string_view place) {
    if (!is_utf8(text))
      layout.input().fail(place, ": ", in_quotes(text), " is not UTF-8; save the file as UTF-8");
  }

  [[noreturn]] void refuse_as_labels(const CsvLayout& layout) const {
    layout.input().fail(words_.describe(layout), " is one of over ", most_labels,
                        " different labels, which is the limit; list the column under `ignore`");
  }

  void require_one_spelling(const CsvLayout& layout) const {
    std::map<std::string, std::string_view> spellings;
    for (const auto& [label, seen] : labels_) {
      if (const auto [other, fresh] = spellings.emplace(plain_spelling(label), label); !fresh) {
        layout.input().fail(layout.place(seen.line, request_.position), ": ", in_quotes(label),
                            " is also spelt ", in_quotes(other->second),
                            "; use one, or list the column under `labels` to keep both");
      }
    }
  }

  ColumnRequest request_;
  Sightings words_;
  Sightings formatted_;
  Sightings numbers_;
  std::map<std::string, FirstSeen, std::less<>> labels_;
  std::vector<double> readings_;  // numbers or, while there are none, the `order` of labels
  double mean_ = 0;
};

// Spares reading the rest of a file whose first rows are past a limit.
void require_within_limits(const CsvLayout& layout, const std::vector<ColumnSurvey>& columns, Index rows,
                           Missing missing, const Schema& first_file) {
  Index width = 0;
  for (const ColumnSurvey& column : columns) width += column.width_so_far(layout, missing);
  require_few_enough_values(layout, rows, std::max(width, one_hot_width(first_file.inputs)));
}

}  // namespace

Index one_hot_width(const std::vector<Column>& inputs) {
  Index width = 0;
  for (const Column& column : inputs) width += std::max<Index>(1, std::ssize(column.labels));
  return width;
}

void require_few_enough_values(const CsvLayout& layout, Index rows, Index width) {
  layout.input().require(width <= most_values / rows, rows, " rows of ", width,
                         " values are past the limit of ", most_values,
                         " values; each label of an input takes a column");
}

Survey survey(const CsvLayout& layout, const std::vector<ColumnRequest>& requests, Missing missing,
              const Schema& first_file) {
  constexpr Index rows_between_checks = 8192;
  std::vector<ColumnSurvey> columns;
  DecimalEvidence decimals;
  Survey found{};
  found.is_first_file = first_file.inputs.empty();
  TotalsFinder totals(first_file);
  const auto read_rows = [&](std::optional<Index> but_for_line) {
    columns = {requests.begin(), requests.end()};
    decimals = {};
    found.lines.clear();
    DataRows rows(layout, missing);
    while (rows.next()) {
      if (rows.line() == but_for_line) continue;
      if (const Index above = std::ssize(found.lines); above > 0 && above % rows_between_checks == 0)
        require_within_limits(layout, columns, above, missing, first_file);
      for (std::size_t i = 0; i < columns.size(); ++i)
        columns[i].add(layout, rows.cells()[requests[i].position], rows.line(), decimals);
      totals.see_row(rows.cells());
      found.lines.push_back(rows.line());
    }
    layout.input().require(!found.lines.empty(), "it has a header but no whole rows");
    found.short_rows = rows.short_rows();
  };
  read_rows({});
  for (const ColumnSurvey& column : columns) totals.see_column(column.numbers());
  if (totals.ends_in_totals(layout, found.lines)) read_rows(found.lines.back());

  for (const ColumnSurvey& column : columns) found.columns.push_back(column.decide(layout));
  found.decimal = decimals.decide(layout, first_file);
  found.readings.resize(layout.width());
  if (!decimals.all_agree_with(found.decimal.value_or('.'))) return found;
  for (std::size_t i = 0; i < columns.size(); ++i)
    found.readings[requests[i].position] = columns[i].take_readings(found.columns[i]);
  return found;
}

}  // namespace nnlayers::detail
