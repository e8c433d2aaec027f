#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nnlayers/io/array.hpp>

namespace nnlayers {

// A column's name, or its position: from 0, or back from the last, which is -1. Given both, the
// position serves where the header lacks the name.
struct ColumnKey {
  ColumnKey(const char* text) : name(text) {}
  ColumnKey(std::string text) : name(std::move(text)) {}
  ColumnKey(std::integral auto index) : position(static_cast<Index>(index)) {}

  std::string name;
  std::optional<Index> position;
};

// What to do with a row that has a missing or non-numeric cell. `fill` puts in the column's mean, or no
// label; it still drops a row that has no target.
enum class Missing { refuse, drop, fill };

// How a file is written. What is not given is worked out from the file, or asked for if that is ambiguous.
struct CsvFormat {
  std::optional<char> delimiter = {};
  std::optional<char> decimal = {};
  std::optional<bool> header = {};
  std::optional<Index> skip_lines = {};  // above the header or the first row
  std::vector<std::string> missing_marks = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "?"};
  std::optional<Index> footer_rows = {};  // at the end, to be left out; blank ones do not count
};

struct CsvOptions {
  std::vector<ColumnKey> targets = {};
  std::vector<ColumnKey> inputs = {};  // by default, all but the targets and columns whose heading is empty
  std::vector<ColumnKey> ignore = {};  // left out of the inputs
  std::vector<ColumnKey> labels = {};  // read as labels even where they look like numbers
  Missing missing = Missing::refuse;
  CsvFormat format = {};
};

struct NewRowOptions {
  Missing missing = Missing::refuse;  // a label that the schema lacks counts as missing
  CsvFormat format = {};
};

struct Column {
  std::string name;  // empty when the file has no header
  Index position = 0;
  std::vector<std::string> labels = {};  // sorted; none in a column of numbers
  double mean = 0;
};

// How a file's columns became numbers. Keep it with the model, to read new rows in the same way.
struct Schema {
  std::vector<Column> inputs;
  std::vector<Column> targets;
  Index file_columns = 0;
  // How that file was written, where known. They settle new rows that could be read in two ways.
  std::optional<char> delimiter = {};
  std::optional<char> decimal = {};

  // For a model file's metadata.
  std::string to_text() const;
  static Schema from_text(std::string_view text);
};

template <std::floating_point T = f32>
struct Table {
  Array<T> inputs;   // a column of labels becomes one column for each label, one-hot
  Array<T> targets;  // a label becomes its index
  Schema schema;
  std::vector<Index> lines;  // of each row in the file, from 1
  Index dropped_rows = 0;
  Index filled_cells = 0;  // in the rows that were kept
};

template <std::floating_point T = f32>
Table<T> read_csv(const Source& source, const CsvOptions& options = {});

// Reads the schema's inputs, and no targets. Columns are found by name when both files have a header.
template <std::floating_point T = f32>
Table<T> read_new_rows(const Source& source, const Schema& schema, const NewRowOptions& options = {});

// Text as one cell of a CSV file: quoted as needed, and with an apostrophe before what a spreadsheet would
// run as a formula.
std::string csv_cell(std::string_view text);

}  // namespace nnlayers
