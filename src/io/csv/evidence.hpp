#pragma once

#include <span>

#include "sample.hpp"

namespace nnlayers::detail {

// How the cells of a row compare with those below them. Each flag holds for at least one cell.
struct RowEvidence {
  RowEvidence(const Row& row, std::span<const Row> below, const CsvFormat& format);

  bool has_number = false;
  bool has_text = false;
  bool recurs = false;               // a word comes again in its column
  bool has_stray_word = false;       // a word does not, though each label below it does
  bool text_over_numbers = false;    // as a name is
  bool amount_over_numbers = false;  // such as 1,234.50
  bool gap_over_numbers = false;     // other than the empty heading of an index
};

}  // namespace nnlayers::detail
