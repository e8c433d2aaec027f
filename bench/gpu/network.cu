// Times one network of workloads.json in one precision. The build compiles this file once for each.

#include "networks.hpp"
#include "timing.cuh"

namespace {

#include NNL_WORKLOAD  // defines name, Model, Loss and Precision

// The CPU checks this many rows at most. An operand that rounds the other way, or lands on the other side of
// Relu's corner, moves a result by about these bounds; the tests have tighter ones.
constexpr Index checked_rows = 16384;
constexpr double bound = nn::Half<Precision> ? 3e-2 : 1e-3;

template <class X>
auto on_cpu(const nn::Cpu& cpu, const X& x) {
  return nn::upload<nn::width_of<X>>(cpu, nn::download(x));
}

template <class X>
auto last_rows(const X& x) {
  return x.slice(std::max<Index>(0, x.rows() - checked_rows), std::min(x.rows(), checked_rows));
}

template <class Scored>
auto random_targets(const nn::Cuda& device, Index rows) {
  if constexpr (nn::detail::LabelLoss<Scored>) {
    std::vector<nn::Label> labels(static_cast<std::size_t>(rows));
    for (std::size_t i = 0; i < labels.size(); ++i)
      labels[i] = static_cast<nn::Label>(i * i / 7 % Model::outputs);
    return nn::upload<1>(device, labels);
  } else {
    return random_batch<Model::outputs>(device, rows, 2);
  }
}

template <class Device, class X, class Targets>
std::vector<float> first_gradients(const Device& device, const X& x, const Targets& targets) {
  auto net = nn::build<Model, Precision>(device);
  nn::Trainer(net, Loss{}, nn::Adam{}).step(x, targets);
  return nn::download(net.gradients());
}

Measurement measure(const nn::Cuda& device, const std::string& mode, Index rows) {
  nn::detail::act_as_compiled<Model>(device);
  const nn::Cpu cpu;
  auto net = nn::build<Model, Precision>(device);
  const auto xs = random_batch<Model::inputs>(device, rotation * rows, 1);
  const auto x = [&](int turn) { return xs.slice(turn * rows, rows); };
  const auto time = [&](auto call) -> Measurement {
    device.pool().trim();
    const std::size_t before = device.pool().statistics().bytes_held;
    return {time_calls(device, call), device.pool().statistics().bytes_held - before};
  };

  if (mode == "fit") {
    constexpr int steps = 200;
    const auto all_x = random_batch<Model::inputs>(device, steps * rows, 1);
    const auto targets = random_targets<Loss>(device, steps * rows);
    nn::Trainer trainer(net, Loss{}, nn::Adam{});
    const Measurement epoch = time([&](int) { trainer.fit(all_x, targets, {.batch_size = rows}); });
    return {epoch.microseconds / steps, epoch.working_bytes};
  }
  if (mode == "train") {
    const auto targets = random_targets<Loss>(device, rotation * rows);
    const auto t = [&](int turn) { return targets.slice(turn * rows, rows); };
    require_agreement(name, first_gradients(device, last_rows(x(0)), last_rows(t(0))),
                      first_gradients(cpu, on_cpu(cpu, last_rows(x(0))), on_cpu(cpu, last_rows(t(0)))),
                      bound);
    nn::Trainer trainer(net, Loss{}, nn::Adam{});
    const Measurement result = time([&](int turn) { trainer.step(x(turn), t(turn)); });
    nn::detail::require(trainer.skipped_steps() == 0, name, trainer.skipped_steps(), " steps were skipped");
    return result;
  }
  auto y = net(x(0));
  require_agreement(name, nn::download(last_rows(y)),
                    nn::download(nn::build<Model, Precision>(cpu)(on_cpu(cpu, last_rows(x(0))))), bound);
  return time([&](int turn) { net.predict(x(turn), y); });
}

const bool registered = measures().emplace(name, measure).second;

}  // namespace
