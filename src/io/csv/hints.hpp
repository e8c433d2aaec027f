#pragma once

#include <set>
#include <string_view>

#include <nnlayers/io/table.hpp>

namespace nnlayers::detail {

// What the caller knows that helps to find a file's table.
struct Hints {
  std::set<std::string_view> names = {};  // of columns that it wants
  bool one_column_will_do = false;
  const Schema* first_file = nullptr;  // when these are new rows
};

}  // namespace nnlayers::detail
