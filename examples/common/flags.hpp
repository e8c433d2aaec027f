#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace examples {

struct Flag {
  std::string name;
  std::string fallback;
  std::string help;
};

// A command line of `--name value` or `--name=value` pairs. Mistakes throw std::invalid_argument.
class Flags {
 public:
  Flags(std::vector<Flag> known, int argc, char** argv);

  bool wants_help() const { return wants_help_; }
  std::string help() const;

  // Takes these values for the flags that the command line left out.
  void fall_back_on(const std::map<std::string, std::string>& values);

  bool has(const std::string& name) const { return !text(name).empty(); }
  std::string text(const std::string& name) const;
  std::int64_t integer(const std::string& name, std::int64_t least,
                       std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  std::vector<std::string> all(const std::string& name) const;  // of a flag that may be repeated

  // Before the work starts: a flag's file, if it is given, can be made, and is not one of the others'.
  void check_output(const std::string& name, const std::vector<std::string>& others = {}) const;

  // Throws if a flag's file is `path`, which comes from the flag `other`.
  void refuse_overwrite(const std::string& name, const std::string& other, const std::string& path) const;

  // Throws if any of the others is given too.
  void refuse_with(const std::string& name, const std::vector<std::string>& others) const;

 private:
  const Flag& find(const std::string& name) const;

  std::vector<Flag> known_;
  std::map<std::string, std::vector<std::string>> given_;
  bool wants_help_ = false;
};

}  // namespace examples
