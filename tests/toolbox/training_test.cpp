#include <numeric>

#include "io/files.hpp"
#include "toolbox/support.hpp"

namespace training_test {
namespace {

using Line = nn::Sequential<nn::Linear<2, 1>>;
using Schedule = nn::Schedule;

// The problem of fixtures/make.py.
template <class Device, class Rule = nn::Sgd, class T = double, class Model = Line>
struct Run {
  explicit Run(const Device& device, Rule rule = {.learning_rate = 0.1})
      : net(device), trainer(net, {}, rule) {
    net.set_parameters(waves(Model::parameter_count, 1));
  }

  auto inputs(Index rows, double phase) const {
    return nn::upload<2, T>(net.device(), waves(2 * rows, phase));
  }
  auto targets(Index rows, double phase) const {
    return nn::upload<1, T>(net.device(), waves(rows, phase + 0.5));
  }
  void step(int number) { trainer.step(inputs(4, number), targets(4, number)); }
  Values parameters() const { return values_of(net.parameters()); }

  Values trail() {
    Values all;
    for (int number = 0; number < 20; ++number) {
      step(number);
      for (const double parameter : parameters()) all.push_back(parameter);
    }
    return all;
  }

  nn::Network<Model, Device, T> net;
  nn::Trainer<nn::Network<Model, Device, T>, nn::Mse, Rule> trainer;
};

template <class Device, class Rule>
void check_rule(const Device& device, const std::string& name, const Rule& rule,
                const nn::Clipping& limits = {}) {
  INFO(name);
  for_these_precisions<nn::f64>([&]<class T>(T) {
    // A 16-bit network's update is the f32 one.
    if constexpr (!nn::Half<T>) {
      Run<Device, Rule, T> run(device, rule);
      run.trainer.set_clipping(limits);
      CHECK(relative_error(run.trail(), from_pytorch(name)) <= full_accuracy<T>);
    }
  });
}

}  // namespace

PRECISION_TEST("optimizers and clipping follow PyTorch for 20 steps") {
  check_rule(device, "sgd", nn::Sgd{.learning_rate = 0.1});
  check_rule(device, "momentum", nn::Sgd{0.1, 0.9, 0.1});
  check_rule(device, "nesterov", nn::Sgd{0.1, 0.9, 0.1, true});
  check_rule(device, "adagrad", nn::Adagrad{});
  check_rule(device, "adagrad with options", nn::Adagrad{0.1, 0.05, 1e-10, 0.1, 0.2});
  check_rule(device, "rmsprop", nn::RmsProp{});
  check_rule(device, "rmsprop with options", nn::RmsProp{0.01, 0.9, 1e-8, 0.1, 0.5, true});
  check_rule(device, "adam", nn::Adam{});
  check_rule(device, "adam with options", nn::Adam{0.1, 0.8, 0.9, 1e-8, 0.1});
  check_rule(device, "adamw", nn::AdamW{});
  check_rule(device, "adamw with options", nn::AdamW{0.1, 0.8, 0.9, 1e-8, 0.1});
  check_rule(device, "clipped by value", nn::Sgd{.learning_rate = 0.1}, {.value = 0.3});
  check_rule(device, "clipped by norm", nn::Sgd{.learning_rate = 0.1}, {.norm = 0.8});
}

#ifndef NNL_OTHER_PRECISIONS

namespace {

double harmonic(Index time) { return 1 / static_cast<double>(1 + time); }

Schedule four_phases() {
  return Schedule::linear_warmup(4, 0.1)
      .then(Schedule::function(harmonic).lasting(3))
      .then(Schedule::cosine(8, 0.01))
      .then(Schedule::exponential(0.5));
}

}  // namespace

DEVICE_TEST("schedules follow PyTorch for 20 steps or epochs, and the updates use their rates") {
  const std::pair<std::string, Schedule> table[] = {{"step", Schedule::step(6)},
                                                    {"exponential", Schedule::exponential(0.9)},
                                                    {"warm-up", Schedule::linear_warmup(7)},
                                                    {"cosine", Schedule::cosine(15, 0.01)},
                                                    {"function", Schedule::function(harmonic)},
                                                    {"sequence", four_phases()}};
  for (const auto& entry : table) {
    INFO(entry.first);
    const Values wanted = from_pytorch(entry.first);
    Run<Device> by_step(device), by_epoch(device), by_hand(device);
    by_step.trainer.set_schedule(entry.second);
    by_epoch.trainer.set_schedule(entry.second, nn::Per::epoch);
    Values of_steps, of_epochs;
    for (int number = 0; number < 20; ++number) {
      of_steps.push_back(by_step.trainer.learning_rate());
      of_epochs.push_back(by_epoch.trainer.learning_rate());
      by_step.step(number);
      by_epoch.trainer.fit(by_epoch.inputs(4, 0), by_epoch.targets(4, 0), {.batch_size = 2});
      by_hand.trainer.set_learning_rate(wanted[number]);
      by_hand.step(number);
    }
    CHECK(relative_error(of_steps, wanted) <= full_accuracy<double>);
    CHECK(of_epochs == of_steps);
    CHECK(relative_error(by_step.parameters(), by_hand.parameters()) <= full_accuracy<double>);
  }
}

DEVICE_TEST("a checkpoint carries its schedule, but for a function") {
  const Scratch scratch;
  for (const Schedule& schedule : {Schedule::linear_warmup(3).then(Schedule::cosine(30)), four_phases()}) {
    Run<Device> unbroken(device), resumed(device, {.learning_rate = 7});
    unbroken.trainer.set_schedule(schedule);
    for (int number = 0; number < 5; ++number) unbroken.step(number);
    nn::save(unbroken.trainer, scratch / "checkpoint");
    if (schedule.calls_function()) {
      CHECK_REFUSED("phase 2", nn::load(resumed.trainer, scratch / "checkpoint"));
      CHECK(resumed.trainer.learning_rate() == 7);
      resumed.trainer.set_schedule(schedule);
    }
    nn::load(resumed.trainer, scratch / "checkpoint");
    CHECK(resumed.trail() == unbroken.trail());
  }

  Run<Device> plain(device), scheduled(device, {.learning_rate = 7});
  nn::save(plain.trainer, scratch / "checkpoint");
  scheduled.trainer.set_schedule(Schedule::exponential(0.5));
  scheduled.step(0);
  nn::load(scheduled.trainer, scratch / "checkpoint");
  scheduled.step(0);
  CHECK(scheduled.trainer.learning_rate() == 0.05);
  scheduled.trainer.set_learning_rate(1);
  CHECK(scheduled.trainer.learning_rate() == 0.5);
  scheduled.trainer.set_schedule({});
  CHECK(scheduled.trainer.learning_rate() == 1);
}

DEVICE_TEST("clipping survives a norm that overflows, and hides no infinite gradient") {
  auto net = nn::build<nn::Sequential<nn::Bias<100>>>(device);
  nn::Optimizer optimizer(net, nn::Sgd{.learning_rate = 1});
  const auto step_with = [&](double gradient) {
    net.zero_gradients();
    net.accumulate_gradients(net.forward(nn::zeros<100>(device, 1)),
                             nn::upload<100, float>(device, Values(100, gradient)));
    optimizer.step();
  };
  optimizer.set_clipping({.norm = 1});
  step_with(1e20);
  step_with(3e38);
  CHECK(relative_error(values_of(net.parameters()), Values(100, -0.2)) <= full_accuracy<float>);
  step_with(infinity);
  optimizer.set_clipping({.value = 1});
  step_with(infinity);
  CHECK(optimizer.skipped_steps() == 2);
}

DEVICE_TEST("accumulated batches of unequal sizes update as one batch does") {
  const Scratch scratch;
  Run<Device> whole(device), parts(device), fitted(device);
  const auto x = whole.inputs(10, 0);
  const auto t = whole.targets(10, 0);
  parts.trainer.set_accumulation(3);
  for (int turn = 0; turn < 2; ++turn) {
    whole.trainer.step(x, t);
    parts.trainer.step(x.slice(0, 2), t.slice(0, 2));
    parts.trainer.step(x.slice(2, 7), t.slice(2, 7));
    CHECK(parts.trainer.steps() == turn);
    CHECK_REFUSED("2 accumulated", nn::save(parts.trainer, scratch / "checkpoint"));
    parts.trainer.step(x.slice(9, 1), t.slice(9, 1));
  }
  CHECK(relative_error(parts.parameters(), whole.parameters()) <= full_accuracy<double>);
  CHECK(relative_error({parts.trainer.loss()}, {whole.trainer.loss()}) <= full_accuracy<double>);

  fitted.trainer.set_accumulation(100);
  const nn::History history = fitted.trainer.fit(x, t, {.epochs = 2, .batch_size = 3});
  CHECK(relative_error(fitted.parameters(), whole.parameters()) <= full_accuracy<double>);
  CHECK(relative_error({history.back().loss}, {whole.trainer.loss()}) <= full_accuracy<double>);
}

DEVICE_TEST("a frozen layer ignores decay and momentum, and counts for nothing in clipping") {
  using Two = nn::Sequential<nn::Linear<2, 2>, nn::Tanh, nn::Linear<2, 1>>;
  Run<Device, nn::Sgd, double, Two> run(device, {0.1, 0.9, 0.1});
  const auto layer = [&](int first, int count) {
    const Values all = run.parameters();
    return Values(all.begin() + first, all.begin() + first + count);
  };
  run.step(0);
  const Values first = layer(0, 6), last = layer(6, 3);
  nn::freeze(run.net);
  nn::unfreeze<2>(run.net);
  run.trainer.set_clipping({.norm = 0.01});
  run.trail();
  CHECK(layer(0, 6) == first);
  CHECK(layer(6, 3) != last);
  CHECK(std::abs(nn::norm(run.net.gradients().slice(6, 3)) - 0.01) <= 1e-6);
  CHECK(relative_error(values_of(run.net(run.inputs(3, 0))), reference::Network(run.net)(waves(6, 0))) <=
        full_accuracy<double>);
  nn::unfreeze<0>(run.net);
  run.step(0);
  CHECK(layer(0, 6) != first);
}

DEVICE_TEST("assigning an unchanged clone that has given an evaluator thaws nothing") {
  Run<Device> run(device);
  const Values before = run.parameters();
  auto earlier = run.net.clone();
  [[maybe_unused]] const auto evaluator = earlier.evaluator();
  nn::freeze(run.net);
  run.net = std::move(earlier);
  nn::Trainer(run.net, nn::Mse{}, nn::Sgd{}).step(run.inputs(4, 0), run.targets(4, 0));
  CHECK(run.parameters() == before);
}

DEVICE_TEST("early stopping ends a fit and restores its best epoch") {
  Run<Device> run(device);
  run.net.set_parameters(Values{0, 0, 0});
  // The bias climbs to 1 by a fifth of the gap each epoch, and passes the held-out target of 0.5 at the
  // third.
  const auto x = nn::zeros<2, double>(device, 1);
  const auto one = nn::upload<1>(device, Values{1}), half = nn::upload<1>(device, Values{0.5});
  const nn::History history =
      run.trainer.fit(x, one, {.epochs = 50, .validation = {x, half}, .early_stopping = {.patience = 2}});
  CHECK(history.size() == 5);
  CHECK(relative_error(run.parameters(), {0, 0, 0.488}) <= full_accuracy<double>);

  CHECK(run.trainer.fit(x, one, {.epochs = 50, .early_stopping = {1, 0.05, false}}).size() == 4);
  CHECK(relative_error(run.parameters(), {0, 0, 1 - 0.512 * 0.4096}) <= full_accuracy<double>);
}

DEVICE_TEST("early stopping restores the weights that were scored, whatever on_epoch made of them") {
  Run<Device> run(device);
  run.net.set_parameters(Values{0, 0, 0});
  const auto x = nn::zeros<2, double>(device, 1);
  const auto one = nn::upload<1>(device, Values{1});
  const auto spoil = [&](const nn::Epoch& /*epoch*/) { run.net.set_parameters(Values{0, 0, 100}); };
  run.trainer.fit(x, one, {.epochs = 50, .validation = {x, one}, .on_epoch = spoil, .early_stopping = {2}});
  CHECK(relative_error(run.parameters(), {0, 0, 0.2}) <= full_accuracy<double>);
}

DEVICE_TEST("early stopping does not end a fit quietly on a loss that was never finite") {
  Run<Device> run(device);
  const auto x = nn::zeros<2, double>(device, 1);
  const auto one = nn::upload<1>(device, Values{1}), spoilt = nn::upload<1>(device, Values{not_a_number});
  CHECK_REFUSED("validation loss was not finite in any of 2 epochs",
                run.trainer.fit(x, one, {.epochs = 50, .validation = {x, spoilt}, .early_stopping = {2}}));
}

DEVICE_TEST("a fit that throws still restores its best epoch") {
  Run<Device> run(device);
  run.net.set_parameters(Values{0, 0, 0});
  const auto x = nn::zeros<2, double>(device, 1);
  const auto one = nn::upload<1>(device, Values{1});
  const auto diverge = [&](const nn::Epoch& epoch) {
    if (epoch.number == 2) run.trainer.set_learning_rate(1e300);
  };
  CHECK_REFUSED(
      "not finite",
      run.trainer.fit(
          x, one,
          {.epochs = 50, .validation = {x, one}, .on_epoch = diverge, .early_stopping = {.patience = 9}}));
  CHECK(relative_error(run.parameters(), {0, 0, 0.36}) <= full_accuracy<double>);

  // A fit within a fit leaves the outer one's count alone.
  run.trainer.set_learning_rate(0);
  const auto inner = [&](const nn::Epoch& /*epoch*/) { run.trainer.fit(x, one); };
  CHECK(run.trainer.fit(x, one, {.epochs = 50, .on_epoch = inner, .early_stopping = {2}}).size() == 3);
}

DEVICE_TEST("RelativeL2's slope holds its divisor still") {
  Run<Device> run(device);
  const Values x = waves(8, 0), t = waves(4, 0.5);
  const reference::Network want(run.net);
  const Values y = want(x);
  reference::Score score = reference::mse(y, t);
  score.loss = 0;
  for (std::size_t i = 0; i < y.size(); ++i) {
    score.loss += (y[i] - t[i]) * (y[i] - t[i]) / (y[i] * y[i] + 0.01) / 4;
    score.slopes[i] /= y[i] * y[i] + 0.01;
  }
  nn::Trainer trainer(run.net, nn::RelativeL2{}, nn::Sgd{});
  trainer.step(run.inputs(4, 0), run.targets(4, 0));
  CHECK(relative_error({trainer.loss()}, {score.loss}) <= full_accuracy<double>);
  // The reference's slopes are finite differences.
  CHECK(relative_error(values_of(run.net.gradients()), want.backward(x, score.slopes).parameters) <= 1e-11);
}

DEVICE_TEST("accuracy and the confusion matrix count each row's largest output") {
  const auto outputs = nn::upload<3, float>(device, Values{1, 0, 0, 0, 2, 2, 0, 0, 1, 5, 1, 1});
  const auto labels = nn::upload<1>(device, std::vector{0, 2, 2, 0});
  CHECK(nn::accuracy(outputs, labels) == 0.75);
  CHECK((nn::confusion_matrix(outputs, labels) ==
         std::vector<std::array<Index, 3>>{{2, 0, 0}, {0, 0, 0}, {0, 1, 1}}));
  CHECK(std::isnan(nn::accuracy(outputs.slice(0, 0), labels.slice(0, 0))));
  CHECK_REFUSED("label 3 in row 0", nn::accuracy(outputs.slice(0, 1), nn::upload<1>(device, std::vector{3})));
  CHECK_REFUSED("4 rows but", nn::accuracy(outputs, labels.slice(0, 3)));
}

DEVICE_TEST("bad training options are errors that name them, and change nothing") {
  Run<Device> run(device);
  CHECK_REFUSED("norm -1", run.trainer.set_clipping({.norm = -1}));
  CHECK_REFUSED("not 0", run.trainer.set_accumulation(0));
  CHECK_REFUSED("not 0", Schedule::cosine(0));
  CHECK_REFUSED("not -1", Schedule::exponential(-1));
  CHECK_REFUSED("lasting", Schedule::step(2).then(Schedule::cosine(2)));
  CHECK_REFUSED("not 12", four_phases().lasting(1).then(four_phases()).lasting(1).then(four_phases()));
  CHECK_REFUSED("not 1e-40", nn::Optimizer(run.net, nn::Adam{.epsilon = 1e-40}));
  CHECK_REFUSED("alpha", nn::Optimizer(run.net, nn::RmsProp{.alpha = 1}));
  CHECK_REFUSED("delta must be above 0, not -1", nn::Trainer(run.net, nn::Huber{-1}, nn::Sgd{}));
  CHECK_REFUSED("epsilon", nn::Trainer(run.net, nn::RelativeL2{-1}, nn::Sgd{}));
  CHECK_REFUSED("patience", run.trainer.fit(run.inputs(1, 0), run.targets(1, 0), {.early_stopping = {-1}}));
  run.trainer.set_schedule(Schedule::function([](Index time) { return time == 0 ? 1 : not_a_number; }));
  CHECK_REFUSED("gave nan at 1", run.step(0));
  CHECK(run.parameters() == waves(3, 1));
}

#endif

}  // namespace training_test
