#include <cmath>

#include "io/files.hpp"
#include "support/devices.hpp"

namespace checkpoint_test {
namespace {

using Model = nn::Mlp<nn::Tanh, 3, 16, 2>;

template <class Device>
struct Run {
  Run(const Device& device, int seed) : net(device, {.seed = seed}), trainer(net) {}

  nn::History fit(int epochs) {
    std::vector<float> values(500);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i));
    const auto rows = nn::upload<5>(net.device(), values);
    return trainer.fit(nn::columns<0, 3>(rows), nn::columns<3, 2>(rows),
                       {.epochs = epochs, .batch_size = 16});
  }

  nn::Network<Model, Device> net;
  nn::Trainer<nn::Network<Model, Device>, nn::Mse, nn::Adam> trainer;
};

}  // namespace

DEVICE_TEST("a resumed run equals an unbroken one bit for bit") {
  const Scratch scratch;
  Run<Device> unbroken(device, 1);
  unbroken.fit(2);
  unbroken.trainer.set_learning_rate(0.01);
  nn::save(unbroken.trainer, scratch / "checkpoint");
  const nn::History wanted = unbroken.fit(2);

  Run<Device> resumed(device, 2);
  resumed.fit(1);
  nn::load(resumed.trainer, scratch / "checkpoint");
  CHECK(resumed.trainer.learning_rate() == 0.01);
  const nn::History found = resumed.fit(2);
  CHECK(found.back().number == 4);
  CHECK(found.back().loss == wanted.back().loss);
  CHECK(resumed.trainer.steps() == unbroken.trainer.steps());
  CHECK(nn::download(resumed.net.parameters()) == nn::download(unbroken.net.parameters()));
}

DEVICE_TEST("a checkpoint of a run that diverged gives back its best weights") {
  const Scratch scratch;
  const auto x = nn::zeros<3>(device, 1);
  const auto targets = nn::upload<2>(device, std::vector{1.0F, 1.0F});
  const auto fit = [&](Run<Device>& run, int epochs) {
    const auto save_and_diverge = [&](const nn::Epoch& /*epoch*/) {
      nn::save(run.trainer, scratch / "last");
      run.trainer.set_learning_rate(1e37);
    };
    run.trainer.fit(
        x, targets,
        {.epochs = epochs, .validation = {x, targets}, .on_epoch = save_and_diverge, .early_stopping = {1}});
  };
  Run<Device> unbroken(device, 1), resumed(device, 2);
  fit(unbroken, 50);
  nn::load(resumed.trainer, scratch / "last");
  REQUIRE(!std::isfinite(resumed.trainer.evaluate(x, targets)));
  fit(resumed, 0);
  CHECK(nn::download(resumed.net.parameters()) == nn::download(unbroken.net.parameters()));
}

DEVICE_TEST("a checkpoint keeps the best weights though on_epoch changed the network first") {
  const Scratch scratch;
  const auto x = nn::zeros<3>(device, 1);
  const auto targets = nn::upload<2>(device, std::vector{1.0F, 1.0F});
  const auto fit = [&](Run<Device>& run, int epochs) {
    const auto spoil_and_save = [&](const nn::Epoch& /*epoch*/) {
      run.net.set_parameters(std::vector<float>(Model::parameter_count, -3));
      nn::save(run.trainer, scratch / "last");
    };
    run.trainer.fit(x, targets, {.epochs = epochs, .on_epoch = spoil_and_save, .early_stopping = {5}});
  };
  Run<Device> unbroken(device, 1), resumed(device, 2);
  fit(unbroken, 1);
  nn::load(resumed.trainer, scratch / "last");
  fit(resumed, 0);
  CHECK(nn::download(resumed.net.parameters()) == nn::download(unbroken.net.parameters()));
}

DEVICE_TEST("a run with early stopping resumes from any epoch, and starts afresh on other data") {
  const Scratch scratch;
  const auto file_of = [&](auto epoch) { return scratch / std::to_string(epoch).c_str(); };
  const auto x = nn::zeros<3>(device, 1);
  const auto row_of = [&](float value) { return nn::upload<2>(device, std::vector{value, value}); };
  // On its way to 1, the output passes the held-out target.
  const auto fit = [&](Run<Device>& run, float held_out,
                       const std::function<void(const nn::Epoch&)>& on_epoch) {
    const auto wanted = row_of(held_out);
    return run.trainer.fit(
        x, row_of(1),
        {.epochs = 50, .validation = {x, wanted}, .on_epoch = on_epoch, .early_stopping = {.patience = 3}});
  };
  Run<Device> unbroken(device, 1);
  unbroken.trainer.set_learning_rate(0.01);
  const nn::History history =
      fit(unbroken, 0.4F, [&](const nn::Epoch& epoch) { nn::save(unbroken.trainer, file_of(epoch.number)); });
  REQUIRE((history.size() > 4 && history.size() < 50));

  Run<Device> resumed(device, 2);
  for (std::size_t saved = 1; saved < history.size(); ++saved) {
    nn::load(resumed.trainer, file_of(saved));
    CHECK(saved + fit(resumed, 0.4F, {}).size() == history.size());
    CHECK(nn::download(resumed.net.parameters()) == nn::download(unbroken.net.parameters()));
  }
  nn::load(resumed.trainer, file_of(history.size()));
  CHECK(fit(resumed, 0.4F, {}).size() > 3);
  nn::load(resumed.trainer, file_of(history.size()));
  const auto held_out = row_of(0.4F);
  resumed.trainer.fit(x, row_of(1),
                      {.epochs = 0, .validation = {x, held_out}, .early_stopping = {.patience = 3}});
  CHECK(nn::download(resumed.net.parameters()) == nn::download(unbroken.net.parameters()));
  nn::load(resumed.trainer, file_of(history.size() - 1));
  CHECK(fit(resumed, 5, {}).size() > 3);

  // With no validation data.
  const auto fit_to = [&](float target, int epochs, const std::function<void(const nn::Epoch&)>& on_epoch) {
    return resumed.trainer.fit(x, row_of(target),
                               {.epochs = epochs, .on_epoch = on_epoch, .early_stopping = {2, 0.001}});
  };
  const std::size_t epochs = fit_to(2, 500, [&](const nn::Epoch& epoch) {
                               nn::save(resumed.trainer, file_of(epoch.number));
                             }).size();
  REQUIRE(epochs < 500);
  const auto last_but_one = file_of(resumed.trainer.steps() - 1);
  nn::load(resumed.trainer, last_but_one);
  CHECK(fit_to(2, 20, {}).size() == 1);
  nn::load(resumed.trainer, last_but_one);
  CHECK(fit_to(9, 20, {}).size() == 20);
  nn::load(resumed.net, last_but_one);
}

DEVICE_TEST("a checkpoint goes to the CPU and back unchanged, and loads as weights") {
  const Scratch scratch;
  Run<Device> first(device, 1);
  first.fit(1);
  nn::save(first.trainer, scratch / "first");

  Run<nn::Cpu> on_cpu(nn::Cpu{}, 2);
  nn::load(on_cpu.trainer, scratch / "first");
  nn::save(on_cpu.trainer, scratch / "second");
  CHECK((contents(scratch / "second") == contents(scratch / "first")));

  auto net = nn::build<Model>(device, {.seed = 3});
  nn::load(net, scratch / "second");
  const auto x = nn::upload<3>(device, nn::Array<float>{{1, 3}, {1, 2, 3}});
  CHECK(nn::download(net(x)) == nn::download(first.net(x)));
  CHECK_REFUSED("width 6 but", nn::upload<3>(device, nn::Array<float>{{1, 6}, {1, 2, 3, 4, 5, 6}}));
}

}  // namespace checkpoint_test
