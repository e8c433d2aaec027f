#include "support/graph.hpp"
#include "support/whole_plan.hpp"

namespace skips_test {

using skip_models::Image;

PLAN_TEST("a field with an encoding and a skip matches the reference") {
  check_parity<Image, nn::f16>(device, {0, 1, 65, 700});
}

TEST_CASE("the reference agrees with the CPU on skips of odd widths") {
  check_parity<skip_models::Ragged>(nn::Cpu{}, {70});
}

#ifdef GPU_TEST

namespace {

template <class Work>
std::size_t launches_of(const nn::Cuda& device, Work work) {
  work();
  std::size_t nodes = 0;
  CHECK(cudaGraphGetNodes(Graph(device, work).graph, nullptr, &nodes) == cudaSuccess);
  return nodes;
}

}  // namespace

GPU_TEST("a field is one kernel to predict and two to train, unless another plan is forced") {
  const auto launches = [](const nn::Cuda& device) {
    auto net = nn::build<Image, nn::f16>(device);
    nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{});
    const auto x = nn::zeros<2>(device, 1000);
    auto y = nn::zeros<3>(device, 1000);
    return std::pair{launches_of(device, [&] { net.predict(x, y); }),
                     launches_of(device, [&] { trainer.step(x, y); })};
  };
  const auto [predict, step] = launches(test_gpu());
  CHECK(predict == 1);
  CHECK(step == 2);
  CHECK(launches(test_gpu(PlanKind::layerwise)).first > 4);
}

GPU_TEST("a fused field trains to the CPU's weights, clipped or not") {
  for (const bool clips : {false, true}) {
    const auto change = [&](const auto& device) {
      auto net = nn::build<Image, nn::f16>(device, {.seed = 5});
      Values before = values_of(net.parameters());
      nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{.learning_rate = 0.1, .momentum = 0.5});
      if (clips) trainer.set_clipping({.norm = 0.1});
      trainer.fit(nn::upload<2, float>(device, uniform_values(1000 * 2, 1)),
                  nn::upload<3, float>(device, uniform_values(1000 * 3, 2, 0, 1)), {.batch_size = 300});
      for (double& value : before) value = -value;
      return reference::plus(values_of(net.parameters()), before);
    };
    CHECK(relative_error(change(test_gpu()), change(nn::Cpu{})) <= network_accuracy<nn::f16>);
  }
}

GPU_TEST("an f16 overflow within a skip shows in its own row") {
  const nn::Cuda device = test_gpu();
  auto net = nn::build<Image, nn::f16>(device);
  // The first hidden value is 1e5 where x is 0. The next layer's sums are then -inf, which Relu would clear.
  Values parameters(Image::parameter_count);
  parameters[1] = parameters[3] = 5e4;
  for (int row = 0; row < 64; ++row) parameters[41 * 64 + 64 * row] = -1;
  net.set_parameters(parameters);
  const Values y = values_of(net(nn::upload<2, float>(device, Values{0.5, 0, 0, 0, 0.5, 0})));
  CHECK((y[0] == 0 && std::isnan(y[3]) && y[6] == 0));
}

GPU_TEST("fused skips of odd widths match the reference") {
  check_whole_plan<skip_models::Ragged, float>(test_gpu(), {1, 200});
}

#endif

}  // namespace skips_test
