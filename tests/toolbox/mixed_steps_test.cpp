// Steps of models that hold other layers than Linear: skipped, frozen, reserved and captured.

#include "support/graph.hpp"
#include "toolbox/every_layer.hpp"

#ifndef NNL_OTHER_PRECISIONS

namespace mixed_steps_test {

using namespace every_layer;

DEVICE_TEST("a step that is skipped or refused leaves the weights and running statistics as they were") {
  Run<nn::Network<Model, Device>> run(device);
  const std::string before = file_of(run.net);
  run.trainer.reserve(17);
  Values spoiled = waves(17 * 3, 0);
  spoiled[4] = infinity;
  run.trainer.step(run.inputs(spoiled), run.labels(17));
  CHECK(run.trainer.skipped_steps() == 1);
  CHECK(mentions(error_of([&] {
                   run.trainer.step(run.inputs(waves(6, 0)), nn::upload<1>(device, std::vector{0, 5}));
                   device.synchronize();
                 }),
                 {"label 5"}));
  CHECK(mentions(error_of([&] { run.trainer.step(run.inputs(waves(3, 0)), run.labels(1)); }),
                 {"BatchNorm", "not 1"}));
  CHECK((file_of(run.net) == before));

  auto follower = run.net.clone();
  const auto x = run.inputs(waves(17 * 3, 0));
  run.trainer.step(x, run.labels(17));
  CHECK((file_of(follower) == before));
  nn::lerp(follower, run.net, 1);
  CHECK(values_of(follower(x)) == values_of(run.net(x)));
}

DEVICE_TEST("an optimizer's skipped step undoes what its passes did to the running statistics") {
  auto net = nn::build<nn::Sequential<nn::BatchNorm<1>>>(device);
  nn::Optimizer optimizer(net, nn::Sgd{});
  const auto step = [&](float slope) {
    net.zero_gradients();
    net.accumulate_gradients(net.forward(nn::upload<1, float>(device, Values{3, 5})),
                             nn::upload<1, float>(device, Values{slope, 0}));
    optimizer.step();
    return file_of(net);
  };
  const std::string first = step(0);
  CHECK((step(static_cast<float>(infinity)) == first));
  CHECK((step(0) != first));
}

TEST_CASE("among layers of any kind, freezing some leaves the others' step as it was") {
  using Mixed = nn::Sequential<nn::Linear<3, 4>, nn::LayerNorm<4>, nn::Residual<nn::Linear<4, 4>>,
                               nn::LayerNorm<4>, nn::Linear<4, 1>>;
  constexpr std::array<Index, 6> starts{0, 16, 24, 44, 52, 57};
  const nn::Cpu device;
  const auto stepped = [&](int frozen) {
    auto net = nn::build<Mixed, double>(device);
    [&]<int... I>(std::integer_sequence<int, I...>) {
      ((frozen >> (4 - I) & 1 ? nn::freeze<4 - I>(net) : void()), ...);
    }(std::make_integer_sequence<int, 5>{});
    const auto x = nn::upload<3>(device, waves(21, 0));
    nn::Trainer(net, nn::Mse{}, nn::AdamW{}).step(x, nn::upload<1>(device, waves(7, 1)));
    auto repacked = net.clone();
    CHECK(values_of(net(x)) == values_of(repacked(x)));
    return values_of(net.parameters());
  };
  const Values before = values_of(nn::build<Mixed, double>(device).parameters());
  const Values after = stepped(0);
  for (int frozen = 1; frozen < 32; ++frozen) {
    Values expected;
    for (int layer = 0; layer < 5; ++layer) {
      const Values& from = frozen >> layer & 1 ? before : after;
      expected.insert(expected.end(), from.begin() + starts[layer], from.begin() + starts[layer + 1]);
    }
    CHECK(stepped(frozen) == expected);
  }
}

DEVICE_TEST("fit joins a last batch of one row to the one before") {
  for (const bool shuffle : {false, true}) {
    for (const Index rows : {17, 25, 26}) {
      Run<nn::Network<Model, Device>> run(device);
      run.trainer.fit(run.inputs(waves(rows * 3, 0)), run.labels(rows),
                      {.batch_size = 8, .shuffle = shuffle});
      CHECK(run.trainer.steps() == (rows + 6) / 8);
    }
  }
}

DEVICE_TEST("a model of any layers allocates nothing after reserve, and infers long batches in pieces") {
  Run<nn::Network<Model, Device>> run(device);
  const auto x = run.inputs(waves(70000 * 3, 0));
  const auto labels = run.labels(5000);
  auto y = nn::zeros<5>(device, 70000);
  run.trainer.reserve(5000);
  const std::size_t allocations = device.pool().statistics().allocations;
  for (const Index rows : {2, 130, 5000, 4097, 17}) {
    run.trainer.step(x.slice(0, rows), labels.slice(0, rows));
    run.net.predict(x.slice(0, rows), y.slice(0, rows));
  }
  CHECK(device.pool().statistics().allocations == allocations);
  run.net.predict(x, y);
  CHECK(relative_error(values_of(y.slice(69990, 10)), values_of(run.net(x.slice(69990, 10)))) <=
        full_accuracy<float>);
}

DEVICE_TEST("one step warms a model of any layers, and larger calls of other kinds leave it warm") {
  Run<nn::Network<Model, Device>> run(device);
  const auto x = run.inputs(waves(5000 * 3, 0));
  const auto labels = run.labels(5000);
  const auto step_allocations = [&] {
    const std::size_t before = device.pool().statistics().allocations;
    run.trainer.step(x.slice(0, 64), labels.slice(0, 64));
    return device.pool().statistics().allocations - before;
  };
  CHECK(step_allocations() > 0);
  CHECK(step_allocations() == 0);
  run.trainer.evaluate(x.slice(0, 1000), labels.slice(0, 1000));
  CHECK(step_allocations() == 0);
  run.net.reserve(5000);
  CHECK(step_allocations() == 0);
}

#if defined(__CUDACC__) && defined(NNLAYERS_CUDA)
GPU_TEST("a captured step with any layers, clipping and a schedule replays like ordinary ones") {
  const nn::Cuda device = test_gpu();
  Run<nn::Network<Model, nn::Cuda>> captured(device), ordinary(device);
  const auto x = captured.inputs(waves(17 * 3, 0));
  const auto labels = captured.labels(17);
  for (auto* run : {&captured, &ordinary}) {
    run->trainer.set_schedule(nn::Schedule::linear_warmup(2).then(nn::Schedule::cosine(5)));
    run->trainer.set_clipping({.norm = 0.5});
    nn::freeze<1>(run->net);
    run->trainer.reserve(17);
  }
  const Graph step(device, [&] { captured.trainer.step(x, labels); });
  for (int i = 0; i < 4; ++i) {
    step.replay();
    ordinary.trainer.step(x, labels);
  }
  CHECK(captured.trainer.learning_rate() == ordinary.trainer.learning_rate());
  CHECK((file_of(captured.net) == file_of(ordinary.net)));
}
#endif

}  // namespace mixed_steps_test

#endif
