#pragma once

#include <cmath>
#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>

namespace nnlayers {

// Every run-time failure. Its text names the operation and the values at fault.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

// The shortest text that reads back as `value`, whatever the locale.
std::string to_text(double value);
inline std::string to_text(std::integral auto value) { return std::to_string(value); }
inline std::string to_text(std::string_view text) { return std::string(text); }

// Throws "nnlayers: <operation>: <parts>".
template <class... Parts>
[[noreturn]] void fail(std::string_view operation, const Parts&... parts) {
  std::string text = "nnlayers: " + std::string(operation) + ": ";
  ((text += to_text(parts)), ...);
  throw Error(text);
}

template <class... Parts>
void require(bool holds, std::string_view operation, const Parts&... parts) {
  if (!holds) fail(operation, parts...);
}

inline void require_not_negative(const char* operation, const char* option, double value) {
  require(value >= 0 && std::isfinite(value), operation, option, " must be finite and at least 0, not ",
          value);
}

}  // namespace detail
}  // namespace nnlayers
