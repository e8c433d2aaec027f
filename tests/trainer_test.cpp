#include <iostream>
#include <sstream>

#include "support/reference.hpp"

namespace trainer_test {
namespace {

using Model = nn::Mlp<nn::Tanh, 2, 16, 3>;

// Points labelled by which third of the circle they lie in.
template <class Device>
struct Job {
  Job(const Device& device, Index rows)
      : points(uniform_values(2 * rows, 1)),
        x(nn::upload<2, float>(device, points)),
        labels(nn::upload<1>(device, sectors())),
        net(nn::build<Model>(device, {.seed = 1})),
        trainer(net, nn::CrossEntropy{}, nn::Adam{.learning_rate = 0.02}) {}

  std::vector<nn::Label> sectors() const {
    std::vector<nn::Label> result;
    for (std::size_t i = 0; i < points.size(); i += 2) {
      result.push_back(
          static_cast<nn::Label>((std::atan2(points[i], points[i + 1]) / std::numbers::pi + 1) * 1.499));
    }
    return result;
  }

  Values parameters() const { return values_of(net.parameters()); }

  Values points;
  nn::Batch<float, 2, Device> x;
  nn::Batch<nn::Label, 1, Device> labels;
  nn::Network<Model, Device> net;
  nn::Trainer<nn::Network<Model, Device>, nn::CrossEntropy, nn::Adam> trainer;
};

template <class Call>
std::string printed_by(Call call) {
  std::ostringstream text;
  std::streambuf* const terminal = std::cerr.rdbuf(text.rdbuf());
  call();
  std::cerr.rdbuf(terminal);
  return text.str();
}

}  // namespace

DEVICE_TEST("fit learns, validates, calls back and returns the history") {
  Job job(device, 1200);
  const std::size_t epochs = 12;
  std::vector<Index> seen;
  const nn::History history =
      job.trainer.fit(job.x.slice(0, 1000), job.labels.slice(0, 1000),
                      {.epochs = epochs,
                       .batch_size = 64,
                       .validation = {job.x.slice(1000, 200), job.labels.slice(1000, 200)},
                       .on_epoch = [&](const nn::Epoch& epoch) { seen.push_back(epoch.number); }});
  REQUIRE(history.size() == epochs);
  CHECK((seen.size() == epochs && seen.front() == 1 && seen.back() == 12));
  CHECK(history.back().loss < history.front().loss / 4);
  CHECK(history.back().validation_loss ==
        job.trainer.evaluate(job.x.slice(1000, 200), job.labels.slice(1000, 200)));
  CHECK(job.trainer.steps() == 12 * 16);
}

PLAN_TEST("fit meets every row once an epoch, the short last batch too, and weighs them equally") {
  Job job(device, 9051);
  job.trainer.set_learning_rate(0);
  const double want = reference::cross_entropy(reference::Network(job.net)(job.points), job.sectors()).loss;
  for (const bool shuffle : {false, true}) {
    const nn::History history = job.trainer.fit(job.x, job.labels, {.batch_size = 100, .shuffle = shuffle});
    CHECK(relative_error({history[0].loss}, {want}) <= 1e-6);
  }
  CHECK(job.trainer.steps() == 2 * 91);
}

PLAN_TEST("a seed fixes the shuffle, and a second fit continues the first") {
  const auto trained = [&](std::initializer_list<int> fits, int seed) {
    Job job(device, 500);
    for (const int epochs : fits)
      job.trainer.fit(job.x, job.labels, {.epochs = epochs, .batch_size = 32, .seed = seed});
    return job.parameters();
  };
  CHECK(trained({3}, 1) == trained({1, 2}, 1));
  CHECK(trained({3}, 1) != trained({3}, 2));
}

PLAN_TEST("fit without a shuffle equals a loop of steps") {
  Job fitted(device, 100), stepped(device, 100);
  fitted.trainer.fit(fitted.x, fitted.labels, {.batch_size = 60, .shuffle = false});
  stepped.trainer.step(stepped.x.slice(0, 60), stepped.labels.slice(0, 60));
  stepped.trainer.step(stepped.x.slice(60, 40), stepped.labels.slice(60, 40));
  CHECK(fitted.parameters() == stepped.parameters());
  CHECK(fitted.trainer.loss() == stepped.trainer.loss());
}

DEVICE_TEST("fit prints only when asked") {
  Job job(device, 100);
  CHECK(printed_by([&] { job.trainer.fit(job.x, job.labels); }).empty());
  const std::string text = printed_by([&] {
    job.trainer.fit(job.x, job.labels, {.epochs = 2, .validation = {job.x, job.labels}, .progress = true});
  });
  CHECK(mentions(text, {"epoch 2/3", "epoch 3/3", "loss ", "validation ", "rows/s", "left"}));
}

// Cross-entropy, but a row with no target costs nothing.
struct SparingLoss {
  template <class Row, class T = typename Row::value_type>
  NNL_HOST_DEVICE T of_row(Row& row) const {
    if (row.sum([](T, T target) { return target; }) > T(0)) return nn::CrossEntropy{}.of_row(row);
    row.set_slopes([](T, T) { return T(0); });
    return T(0);
  }
};

PLAN_TEST("a user's loss may branch on what its row holds") {
  constexpr Index rows = 38;
  const Values x = uniform_values(rows * 3, 1);
  Values targets(rows * 5);
  for (Index row = 0; row < rows; row += 2) targets[row * 5 + row % 5] = 1;
  const auto all_x = nn::upload<3, float>(device, x);
  const auto all_targets = nn::upload<5, float>(device, targets);
  auto net = nn::build<nn::Linear<3, 5>>(device);
  nn::Trainer sparing(net, SparingLoss{}, nn::Sgd{.learning_rate = 0});
  sparing.step(all_x, all_targets);
  const Values found = values_of(net.gradients());

  nn::Trainer plain(net, nn::CrossEntropy{}, nn::Sgd{.learning_rate = 0});
  plain.step(nn::view<3>(device, all_x.data(), rows / 2, 6),
             nn::view<5>(device, all_targets.data(), rows / 2, 10));
  CHECK(relative_error(reference::plus(found, found), values_of(net.gradients())) <= full_accuracy<float>);
  CHECK(relative_error({2 * sparing.loss(), 2 * sparing.evaluate(all_x, all_targets)},
                       {plain.loss(), plain.loss()}) <= full_accuracy<float>);
}

PLAN_TEST("bad input is refused with its values, and changes nothing") {
  Job job(device, 5), untouched(device, 5);
  const auto bad = nn::upload<1>(device, std::vector<nn::Label>{0, 1, 2, 3, 0});
  auto& trainer = job.trainer;
  CHECK(mentions(error_of([&] { trainer.step(job.x, job.labels.slice(0, 4)); }), {"step", "5", "4"}));
  CHECK(mentions(error_of([&] { trainer.step(job.x, bad), (void)trainer.loss(); }),
                 {"label 3", "row 3", "3 classes"}));
  CHECK(mentions(error_of([&] { trainer.evaluate(job.x, bad); }), {"label 3"}));
  CHECK(mentions(error_of([&] { trainer.fit(job.x, bad, {.batch_size = 1}); }), {"fit", "label 3", "row 3"}));
  CHECK(mentions(error_of([&] { trainer.fit(job.x, job.labels, {.validation = {job.x, bad}}); }),
                 {"validation", "label 3"}));
  CHECK(mentions(error_of([&] { trainer.fit(job.x, job.labels, {.batch_size = 0}); }), {"batch_size", "0"}));
  CHECK(
      mentions(error_of([&] { trainer.fit(job.x.slice(0, 0), job.labels.slice(0, 0)); }), {"fit", "0 rows"}));
  CHECK(mentions(error_of([&] { trainer.set_learning_rate(-1); }), {"learning_rate", "-1"}));
  CHECK(mentions(error_of([&] { nn::Optimizer(job.net, nn::Adam{.beta2 = 1}); }), {"Adam", "beta2"}));
  trainer.step(job.x.slice(0, 0), job.labels.slice(0, 0));
  CHECK((trainer.steps() == 0 && trainer.skipped_steps() == 0));

  // The moments are as they were too, if the next step is the same.
  trainer.step(job.x, job.labels);
  untouched.trainer.step(job.x, job.labels);
  CHECK(job.parameters() == untouched.parameters());
}

PLAN_TEST("a batch that holds infinity is skipped and counted, and fit throws if all are") {
  Job job(device, 50), untouched(device, 50);
  Values points = job.points;
  points[31] = infinity;
  const auto bad = nn::upload<2, float>(device, points);
  job.trainer.step(bad, job.labels);
  for (auto* each : {&job, &untouched}) each->trainer.step(job.x, job.labels);
  CHECK(job.parameters() == untouched.parameters());
  CHECK((job.trainer.steps() == 1 && job.trainer.skipped_steps() == 1));

  const nn::History history = job.trainer.fit(bad, job.labels, {.batch_size = 10});
  CHECK((history[0].skipped_steps == 1 && std::isfinite(history[0].loss)));
  CHECK(mentions(error_of([&] { job.trainer.fit(bad, job.labels); }), {"fit", "not finite"}));
}

DEVICE_TEST("a trainer survives its network's move") {
  Job job(device, 50);
  const Values before = job.parameters();
  const auto moved = std::move(job.net);
  job.trainer.step(job.x, job.labels);
  CHECK(values_of(moved.parameters()) != before);
}

}  // namespace trainer_test
