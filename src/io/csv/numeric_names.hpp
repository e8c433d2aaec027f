#pragma once

#include <span>

#include "sample.hpp"

namespace nnlayers::detail {

// Whether a row's numbers may name its columns, as years, wavelengths and doses do.
bool may_be_numeric_names(const Row& row, std::span<const Row> below, const CsvFormat& format);

}  // namespace nnlayers::detail
