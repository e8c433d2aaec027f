#include "flags.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <stdexcept>
#include <utility>

namespace examples {

Flags::Flags(std::vector<Flag> known, int argc, char** argv) : known_(std::move(known)) {
  for (int i = 1; i < argc && !wants_help_; ++i) {
    const std::string word = argv[i];
    wants_help_ = word == "--help" || word == "-h";
    if (wants_help_) break;
    if (!word.starts_with("--")) throw std::invalid_argument("'" + word + "' follows no flag; see --help");
    const std::size_t equals = std::min(word.find('='), word.size());
    const Flag& flag = find(word.substr(2, equals - 2));
    if (equals == word.size() && i + 1 == argc) throw std::invalid_argument(word + " needs a value");
    given_[flag.name].push_back(equals < word.size() ? word.substr(equals + 1) : argv[++i]);
  }
}

std::string Flags::help() const {
  constexpr std::size_t help_column = 18;
  std::string lines;
  for (const Flag& flag : known_) {
    std::string line = "  --" + flag.name;
    line.resize(std::max(help_column, line.size() + 1), ' ');
    lines += line + flag.help + (flag.fallback.empty() ? "" : " (default: " + flag.fallback + ")") + '\n';
  }
  return lines;
}

void Flags::fall_back_on(const std::map<std::string, std::string>& values) {
  for (Flag& flag : known_) {
    if (values.contains(flag.name)) flag.fallback = values.at(flag.name);
  }
}

std::string Flags::text(const std::string& name) const {
  return given_.contains(name) ? given_.at(name).back() : find(name).fallback;
}

std::int64_t Flags::integer(const std::string& name, std::int64_t least) const {
  const std::string digits = text(name);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc{} && end == digits.data() + digits.size() && value >= least) return value;
  throw std::invalid_argument("--" + name + " needs a whole number from " + std::to_string(least) +
                              " up, not '" + digits + "'");
}

std::string Flags::choice(const std::string& name, const std::vector<std::string>& choices) const {
  std::string chosen = text(name);
  if (std::find(choices.begin(), choices.end(), chosen) != choices.end()) return chosen;
  std::string listed;
  for (const std::string& each : choices) listed += (listed.empty() ? "" : ", ") + each;
  throw std::invalid_argument("--" + name + " needs one of " + listed + ", not '" + chosen + "'");
}

std::vector<std::string> Flags::all(const std::string& name) const {
  return given_.contains(name) ? given_.at(name) : std::vector<std::string>{};
}

void Flags::check_output(const std::string& name, const std::vector<std::string>& others) const {
  if (!has(name)) return;
  const auto place = [&](const std::string& flag) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(text(flag)));
  };
  if (!std::filesystem::is_directory(place(name).parent_path())) {
    throw std::invalid_argument("cannot write " + text(name) + ": its folder does not exist");
  }
  if (std::filesystem::is_directory(place(name))) {
    throw std::invalid_argument("cannot write " + text(name) + ": it is a folder");
  }
  const auto same = std::ranges::find_if(
      others, [&](const std::string& other) { return has(other) && place(other) == place(name); });
  if (same != others.end())
    throw std::invalid_argument("--" + name + " would overwrite the file of --" + *same);
}

void Flags::refuse_with(const std::string& name, const std::vector<std::string>& others) const {
  const auto given = std::ranges::find_if(others, [&](const std::string& other) { return has(other); });
  if (given != others.end()) throw std::invalid_argument("--" + *given + " does not go with --" + name);
}

const Flag& Flags::find(const std::string& name) const {
  const auto found =
      std::find_if(known_.begin(), known_.end(), [&](const Flag& flag) { return flag.name == name; });
  if (found == known_.end()) throw std::invalid_argument("there is no flag --" + name + "; see --help");
  return *found;
}

}  // namespace examples
