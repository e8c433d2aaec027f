#pragma once

#include <cstdio>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <nnlayers/nnlayers.hpp>

#include "flags.hpp"

namespace nn = nnlayers;

namespace examples {

template <class Job>
void on_chosen_device(Flags& flags, Job job) {
  const std::string choice = flags.choice("device", {"auto", "cpu", "cuda", "gpu"});
#if defined(__CUDACC__) && defined(NNLAYERS_CUDA)
  if (choice == "auto" ? nn::Cuda::available() : choice != "cpu") return job(nn::Cuda{}, flags);
#endif
  if (choice != "auto" && choice != "cpu") throw std::invalid_argument("this program was built without CUDA");
  job(nn::Cpu{}, flags);
}

// An example's `main`: reads the command line, then calls `job(device, flags)`.
template <class Job>
int run(int argc, char** argv, const char* summary, std::vector<Flag> known, Job job) {
  try {
    known.push_back({"device", "auto", "cpu, cuda, or auto for the GPU when there is one"});
    Flags flags(std::move(known), argc, argv);
    if (flags.wants_help()) {
      std::cout << summary << "\n\nUsage: " << argv[0] << " [--flag value]...\n" << flags.help();
    } else {
      on_chosen_device(flags, job);
    }
    if (!std::cout.flush() || std::ferror(stdout) != 0) throw std::runtime_error("cannot write the output");
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace examples
