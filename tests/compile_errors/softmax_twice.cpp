#include <nnlayers/nnlayers.hpp>
namespace nn = nnlayers;

using Model = nn::Sequential<nn::Linear<8, 4>, nn::Softmax, nn::Dropout>;

int main() {
  nn::Cpu device;
  auto net = nn::build<Model>(device);
  nn::Trainer trainer(net, nn::CrossEntropy{}, nn::Adam{});
  trainer.fit(nn::zeros<8>(device, 1), nn::zeros<1, nn::Label>(device, 1));
}
