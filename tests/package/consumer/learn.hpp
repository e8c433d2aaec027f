#pragma once

#include <string_view>

#include <nnlayers/nnlayers.hpp>

// Reads, trains, saves and loads, so that each of the library's own dependencies has to link.
template <class Device>
bool learns(const Device& device) {
  namespace nn = nnlayers;
  constexpr std::string_view csv = "x,y\n-1,-1\n0,1\noops,5\n1,3\n";
  const auto table =
      nn::read_csv(std::vector(csv.begin(), csv.end()), {.targets = {"y"}, .missing = nn::Missing::drop});
  if (table.dropped_rows != 1) return false;
  auto net = nn::build<nn::Sequential<nn::Linear<1, 1>>>(device);
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{.learning_rate = 0.3});
  const auto history =
      trainer.fit(nn::upload<1>(device, table.inputs), nn::upload<1>(device, table.targets), {.epochs = 50});
  nn::save(net, "line.safetensors");
  nn::load(net, "line.safetensors");
  const unsigned char idx[] = {0, 0, 8, 1, 0, 0, 0, 1, 7};
  return history.back().loss < 1e-6 && nn::read_idx(idx).values.at(0) == 7;
}
