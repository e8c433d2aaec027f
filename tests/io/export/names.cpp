// Copies those words of its input that may name an exported header's namespace.

#include <iostream>

#include <nnlayers/core/error.hpp>

#include "../../../src/io/identifier.hpp"

int main() {
  for (std::string name; std::cin >> name;) {
    try {
      nnlayers::detail::require_namespace_name("test", name);
      std::cout << name << '\n';
    } catch (const nnlayers::Error& refusal) {
      if (std::string(refusal.what()).find("cannot name") == std::string::npos) return 1;
    }
  }
}
