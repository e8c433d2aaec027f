#include "flags.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>

namespace examples {
namespace {

namespace fs = std::filesystem;

// Dashes alone are a value, such as a table's mark for a missing cell.
bool is_flag(std::string_view word) {
  return word.size() > 2 && word.starts_with("--") && std::isalpha(static_cast<unsigned char>(word[2])) != 0;
}

fs::path place(const std::string& path) { return fs::weakly_canonical(fs::absolute(path)); }

}  // namespace

Flags::Flags(std::vector<Flag> known, int argc, char** argv) : known_(std::move(known)) {
  for (int i = 1; i < argc && !wants_help_; ++i) {
    const std::string word = argv[i];
    wants_help_ = word == "--help" || word == "-h";
    if (wants_help_) break;
    if (!word.starts_with("--")) throw std::invalid_argument("'" + word + "' follows no flag; see --help");
    const std::size_t equals = std::min(word.find('='), word.size());
    const Flag& flag = find(word.substr(2, equals - 2));
    if (equals == word.size() && (i + 1 == argc || is_flag(argv[i + 1])))
      throw std::invalid_argument(word + " needs a value");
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

std::int64_t Flags::integer(const std::string& name, std::int64_t least, std::int64_t most) const {
  const std::string digits = text(name);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc{} && end == digits.data() + digits.size() && value >= least && value <= most)
    return value;
  const std::string limit =
      most == std::numeric_limits<std::int64_t>::max() ? " up" : " to " + std::to_string(most);
  throw std::invalid_argument("--" + name + " needs a whole number from " + std::to_string(least) + limit +
                              ", not '" + digits + "'");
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
  if (!has(name)) {
    if (given_.contains(name)) throw std::invalid_argument("--" + name + " needs a file name");
    return;
  }
  const std::string context = "cannot write " + text(name);
  const fs::path file = place(text(name));
  if (!fs::is_directory(file.parent_path()))
    throw std::invalid_argument(context + ": its folder does not exist");
  if (fs::is_directory(file)) throw std::invalid_argument(context + ": it is a folder");
  for (const std::string& other : others) {
    if (has(other)) refuse_overwrite(name, other, text(other));
  }
  const auto require_writable = [&](const fs::path& path) {
    if (::access(path.c_str(), W_OK) != 0)
      throw std::invalid_argument(context + ": " + std::generic_category().message(errno));
  };
  if (fs::exists(file)) require_writable(file);
  if (!fs::is_other(file)) require_writable(file.parent_path());  // a file is replaced by a draft beside it
}

void Flags::refuse_overwrite(const std::string& name, const std::string& other,
                             const std::string& path) const {
  std::error_code not_there;
  if (has(name) && (place(text(name)) == place(path) || fs::equivalent(text(name), path, not_there)))
    throw std::invalid_argument("--" + name + " would overwrite the file of --" + other);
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
