#include "cells.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace nnlayers {
namespace detail {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// A finite number, or `no_number`.
double parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value)) return no_number;
  return value;
}

bool begins_like_a_quantity(std::string_view text) {
  static constexpr std::string_view signs[] = {"'", "=\"", "(", "<", ">", "-", "+", "−",
                                               "$", "€",   "£", "¥", " ", "-", "."};
  for (const std::string_view sign : signs) {
    if (text.starts_with(sign)) text.remove_prefix(sign.size());
  }
  return !text.empty() && is_digit(text.front());
}

bool may_be_thousands(std::string_view number, std::size_t mark_at) {
  const std::size_t first = is_digit(number.front()) ? 0 : 1;
  return mark_at > first && mark_at <= first + 3 && number[first] != '0' && number.size() == mark_at + 4 &&
         std::all_of(number.begin() + mark_at + 1, number.end(), is_digit);
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view no_break = "\u00a0";
  while (text.starts_with(' ') || text.starts_with(no_break)) text.remove_prefix(text.front() == ' ' ? 1 : 2);
  while (text.ends_with(' ') || text.ends_with(no_break)) text.remove_suffix(text.back() == ' ' ? 1 : 2);
  return text;
}

Cell read_cell(std::string_view text, const CsvFormat& format) {
  const auto& marks = format.missing_marks;
  if (text.empty() || std::ranges::contains(marks, text)) return {Cell::missing};

  const auto* mark = std::ranges::find_if(text, [](char c) { return c == '.' || c == ','; });
  const auto mark_at = static_cast<std::size_t>(mark - text.begin());
  const bool has_comma = mark != text.end() && *mark == ',';
  const double value =
      has_comma ? parse_number(std::string(text).replace(mark_at, 1, 1, '.')) : parse_number(text);
  if (std::isnan(value)) return {begins_like_a_quantity(text) ? Cell::formatted : Cell::word};
  if (mark == text.end()) return {Cell::number, value};
  return {Cell::number, value, *mark, may_be_thousands(text, mark_at)};
}

std::string plain_spelling(std::string label) {
  if (label.ends_with('.')) label.pop_back();
  const std::string_view whole(label.data(), label.size() - std::min<std::size_t>(2, label.size()));
  if ((label.ends_with(".0") || label.ends_with(",0")) && !std::isnan(parse_number(whole)))
    label.resize(whole.size());
  std::ranges::transform(label, label.begin(), lower_case);
  return label;
}

bool is_prefixed_number(std::string_view word) {
  constexpr int currency_letters = 3;
  const std::string_view prefix = word.substr(0, word.find_first_of("0123456789"));
  return prefix.size() < word.size() && (prefix.empty() || !is_letter(prefix.back())) &&
         prefix.find_first_of("#:") == std::string_view::npos &&
         std::ranges::count_if(prefix, is_letter) <= currency_letters;
}

}  // namespace detail

std::string csv_cell(std::string_view text) {
  const std::string_view visible = detail::trim(text);
  const bool formula = visible.find_first_of("=+-@\t\r") == 0 && text != "+" && text != "-" &&
                       std::isnan(detail::parse_number(text));
  std::string cell = std::string(formula ? "'" : "").append(text);
  if (visible == text && text.find_first_of(",;\t\"\r\n") == std::string_view::npos) return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace nnlayers
