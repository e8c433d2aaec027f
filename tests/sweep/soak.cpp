#include <future>

#include "support/values.hpp"

namespace {

struct Outcome {
  Values parameters;
  Index steps = 0;
  std::size_t growth_bytes = 0;  // after the first thousand steps
};

nn::Cpu another_like(const nn::Cpu& /*device*/) { return nn::Cpu{}; }
#ifdef GPU_TEST
nn::Cuda another_like(const nn::Cuda& device) { return test_gpu(device.context().card().forced_plan); }
#endif

// Has a device of its own, and so its own stream and pool.
template <class Device>
Outcome train_for_long(const Device& like, Index steps) {
  constexpr Index most_rows = 200;
  constexpr Index warm_steps = 1000;
  const Device device = another_like(like);
  auto net = nn::build<nn::Mlp<nn::Tanh, 5, 24, 3>>(device);
  nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
  const auto x = nn::upload<5, float>(device, uniform_values(most_rows * 5, 1));
  const auto t = nn::upload<3, float>(device, uniform_values(most_rows * 3, 2));
  std::size_t warm_bytes = 0;
  for (Index step = 0; step < steps; ++step) {
    const Index rows = 1 + step * 37 % most_rows;
    trainer.step(x.slice(0, rows), t.slice(0, rows));
    if (step % 7 == 0) (void)net(x.slice(0, rows));
    if (step == warm_steps) warm_bytes = device.pool().statistics().peak_bytes_held;
  }
  const std::size_t growth_bytes = device.pool().statistics().peak_bytes_held - warm_bytes;
  return {values_of(net.parameters()), trainer.steps(), growth_bytes};
}

}  // namespace

PLAN_TEST("soak: a million steps of changing sizes, on four host threads, repeat in flat memory") {
  constexpr Index steps = 250000;
  std::future<Outcome> runs[4];
  for (auto& run : runs) run = std::async(std::launch::async, train_for_long<Device>, device, steps);
  Values first;
  for (auto& run : runs) {
    const Outcome outcome = run.get();
    if (first.empty()) first = outcome.parameters;
    CHECK(outcome.parameters == first);
    CHECK(outcome.steps == steps);
    CHECK(outcome.growth_bytes == 0);
  }
}
