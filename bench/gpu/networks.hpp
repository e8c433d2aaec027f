#pragma once

#include <map>
#include <string>

#include <nnlayers/cuda/device.hpp>

struct Measurement {
  double microseconds;
  std::size_t working_bytes;  // that the pool took for the calls themselves
};

// `mode` is "infer", "train", or "fit" for one of its steps.
using Measure = Measurement (*)(const nnlayers::Cuda& device, const std::string& mode, nnlayers::Index rows);

// By a network's name and precision, such as "field f16".
inline std::map<std::string, Measure>& measures() {
  static std::map<std::string, Measure> all;
  return all;
}
