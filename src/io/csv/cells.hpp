#pragma once

#include <limits>
#include <string>
#include <string_view>

#include <nnlayers/io/table.hpp>

namespace nnlayers::detail {

inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline char lower_case(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

// Without the spaces at either end, no-break spaces too.
std::string_view trim(std::string_view text);

inline constexpr double no_number = std::numeric_limits<double>::quiet_NaN();

// What a cell's text is, before its column's kind and the file's decimal mark are known.
struct Cell {
  enum Kind {
    missing,
    word,
    formatted,  // begins like a quantity but is not a plain number: $5, 12%, 1,234.5, a date
    number
  } kind;
  double value = 0;
  char mark = 0;                  // the '.' or ',' in a number, if it has one
  bool may_be_thousands = false;  // as in 1,234
};

Cell read_cell(std::string_view text, const CsvFormat& format);

// "Yes." and "yes" are more likely one label, mistyped, than two; so are "1" and "1.0". They share this form.
std::string plain_spelling(std::string label);

// Whether a word is a number behind a sign or a currency, as in "USD 5" or "~5". "x1" and "#DIV/0!" are not.
bool is_prefixed_number(std::string_view word);

}  // namespace nnlayers::detail
