// Reads lines such as "field f16 train 4096", and repeats each with the microseconds that a call takes and
// the bytes of working memory that it needs.

#include "networks.hpp"

#include <iostream>

#include <nnlayers/core/error.hpp>

int main() try {
  const nnlayers::Cuda device;
  std::string network, precision, mode;
  for (nnlayers::Index rows = 0; std::cin >> network >> precision >> mode >> rows;) {
    const auto found = measures().find(network + ' ' + precision);
    nnlayers::detail::require(found != measures().end(), "gpu_networks", "no ", network, " in ", precision);
    const auto [microseconds, bytes] = found->second(device, mode, rows);
    std::cout << network << ' ' << precision << ' ' << mode << ' ' << rows << ' ' << microseconds << ' '
              << bytes << std::endl;
  }
} catch (const nnlayers::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
