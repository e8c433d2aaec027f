#pragma once

#include "survey.hpp"

namespace nnlayers::detail {

// Turns the schema's columns into numbers.
template <class T>
Table<T> encode(const CsvLayout& layout, const Survey& found, Schema schema, Missing missing);

}  // namespace nnlayers::detail
