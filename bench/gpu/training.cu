// One network's training and nothing else, for report.py to time its compilation.

#include <nnlayers/nnlayers.hpp>

namespace nn = nnlayers;

#include "gpu_deep128_f16.hpp"  // the largest workload that fuses

void train(const nn::Batch<float, Model::inputs, nn::Cuda>& x,
           const nn::Batch<float, Model::outputs, nn::Cuda>& targets) {
  auto net = nn::build<Model, Precision>(x.device());
  nn::Trainer(net, Loss{}, nn::Adam{}).step(x, targets);
}
