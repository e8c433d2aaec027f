#pragma once

#include "io/files.hpp"
#include "saved_versions.hpp"
#include "toolbox/support.hpp"

namespace every_layer {

// A user's layer: a learned factor for each column.
struct Gain {
  static constexpr int inputs = 16;
  static constexpr int outputs = 16;
  // A layer is no Linear for having members of the same names.
  static constexpr bool has_bias = false;
  static constexpr Index parameter_count = 16;
  static constexpr std::array parameters = {nn::Parameter{.name = "gain", .size = 16, .initial = 1}};

  static void forward(const auto& call) {
    nn::multiply(call.x, nn::broadcast(call.parameters, call.x), call.y);
  }

  static void backward(const auto& call) {
    nn::column_sums(nn::multiply(call.x, call.dy), call.gradients);
    nn::multiply(call.dy, nn::broadcast(call.parameters, call.dy), call.dx);
  }

  template <class Call>
  NNL_HOST_DEVICE static void sample(const Call& call) {
    for (int i = 0; i < outputs; ++i) call.y[i] = call.x[i] * call.parameters[i];
  }
};

// Every kind of layer but Dropout. fixtures/make.py has its twin.
using Model =
    nn::Sequential<nn::Concat<nn::Identity, nn::FrequencyEncoding<3, 2>>, nn::Linear<15, 8>, nn::BatchNorm<8>,
                   nn::Prelu, nn::Residual<nn::Sequential<nn::LayerNorm<8>, nn::Linear<8, 8>, nn::Elu>>,
                   nn::Concat<nn::Tanh, nn::Sequential<nn::Bias<8>, nn::Silu, nn::PreluWith<8>>>, Gain,
                   nn::Linear<16, 5>, nn::Softmax>;
static_assert(Model::inputs == 3 && Model::outputs == 5 && Model::parameter_count == 350);

template <class Net>
struct Run {
  using R = typename Net::value_type;

  explicit Run(const typename Net::device_type& device)
      : net(device), trainer(net, {}, {.learning_rate = 0.1}) {
    nn::load(net, layers_before);
  }

  auto inputs(const Values& values) const { return nn::upload<3, R>(net.device(), values); }

  auto labels(Index rows) const {
    std::vector<Index> all(rows);
    for (Index row = 0; row < rows; ++row) all[row] = row % 5;
    return nn::upload<1, nn::Label>(net.device(), all);
  }

  Net net;
  nn::Trainer<Net, nn::CrossEntropy, nn::Sgd> trainer;
};

template <class Net>
std::string file_of(const Net& net) {
  const Scratch scratch;
  nn::save(net, scratch / "weights");
  return contents(scratch / "weights");
}

}  // namespace every_layer
