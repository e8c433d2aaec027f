#include "support/user_types.hpp"

namespace formula_test {
namespace {

// A network that is the activation alone: its Linear passes the input through.
template <class A, class T, class Device>
std::pair<Values, Values> values_and_slopes(const Device& device, const Values& x) {
  auto net = nn::build<nn::Sequential<nn::Linear<1, 1, nn::no_bias>, A>, T>(device);
  net.set_parameters(Values{1});
  const auto pass = net.forward(nn::upload<1, T>(device, x));
  return {values_of(pass.output()),
          values_of(net.input_gradient(pass, nn::upload<1, T>(device, Values(x.size(), 1))))};
}

// Relative to max(1, |want|), element by element.
double worst_error(const Values& got, const Values& want) {
  double worst = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    worst = std::max(worst, absolute_error({got[i]}, {want[i]}) / std::clamp(std::abs(want[i]), 1.0, 1e300));
  }
  return worst;
}

template <class A, class Device>
void check_activation(const Device& device, const Values& at_extremes) {
  Values x, values, slopes;
  // Few significant bits, so that the product with 1 is exact on any hardware; and clear of the corners.
  for (int i = -2047; i < 2048; i += 2) {
    x.push_back(i / 256.0);
    values.push_back(static_cast<double>(reference::definition(A{})(x.back())));
    slopes.push_back(reference::slope(reference::definition(A{}), x.back()));
  }
  const auto [single_values, single_slopes] = values_and_slopes<A, float>(device, x);
  CHECK(worst_error(single_values, values) <= 2e-6);
  CHECK(worst_error(single_slopes, slopes) <= 2e-6);
  const auto [double_values, double_slopes] = values_and_slopes<A, double>(device, x);
  CHECK(worst_error(double_values, values) <= 1e-12);
  CHECK(worst_error(double_slopes, slopes) <= 1e-12);

  const Values extremes =
      values_and_slopes<A, float>(device, {-infinity, -1e30, 1e30, infinity, not_a_number}).first;
  CHECK(worst_error(extremes, at_extremes) <= 2e-6);
  CHECK(std::isnan(extremes.back()));
  const Values wide_extremes =
      values_and_slopes<A, double>(device, {-infinity, -1e30, 1e30, infinity, not_a_number}).first;
  CHECK(worst_error(wide_extremes, at_extremes) <= 1e-12);
  CHECK(std::isnan(wide_extremes.back()));
}

// As an operation, on enough elements for several threads, with a ragged tail.
template <class A, class T, class Device>
void check_long_run(const Device& device, double bound) {
  const Values pattern = uniform_values(1009, 1, -8, 8);
  Values of_pattern;
  for (const double x : pattern) of_pattern.push_back(static_cast<double>(reference::definition(A{})(x)));
  std::vector<T> x(300'007);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<T>(pattern[i % pattern.size()]);
  const Values y = values_of(nn::activate<A>(nn::upload<1>(device, x)));
  Index wrong = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double want = of_pattern[i % pattern.size()];
    wrong += !(std::abs(y[i] - want) <= bound * std::max(1.0, std::abs(want)));
  }
  CHECK(wrong == 0);
}

// Between two Linear layers that pass it through, where a GPU has its own sine and division.
template <class A, class Device>
void check_hidden(const Device& device, const Values& x, double (*value)(double), double (*slope)(double)) {
  using Through = nn::Linear<1, 1, nn::no_bias>;
  auto net = nn::build<nn::Sequential<Through, A, Through>>(device);
  net.set_parameters(Values{1, 1});
  const auto pass = net.forward(nn::upload<1, float>(device, x));
  Values values, slopes;
  std::ranges::transform(x, std::back_inserter(values), value);
  std::ranges::transform(x, std::back_inserter(slopes), slope);
  CHECK(worst_error(values_of(pass.output()), values) <= 2e-6);
  const auto ones = nn::upload<1, float>(device, Values(x.size(), 1));
  CHECK(worst_error(values_of(net.input_gradient(pass, ones)), slopes) <= 2e-6);
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

using Model = nn::Sequential<nn::Linear<7, 5>>;

// Steps with a rate of 0, and compares the loss and the gradients.
template <class Device, class Loss, class Targets, class Score>
void check_loss(const Device& device, const Loss& loss, const Targets& targets, Score score_of) {
  auto net = nn::build<Model>(device);
  const reference::Network want(net);
  const Values x = uniform_values(targets.rows() * 7, 1, -3, 3);
  nn::Trainer trainer(net, loss, nn::Sgd{.learning_rate = 0});
  trainer.step(nn::upload<7, float>(device, x), targets);
  const reference::Score score = score_of(want(x));
  CHECK(relative_error({trainer.loss()}, {score.loss}) <= full_accuracy<float>);
  CHECK(relative_error(values_of(net.gradients()), want.backward(x, score.slopes).parameters) <=
        full_accuracy<float>);
}

// Twenty steps on changing gradients, beside `update(parameter, gradient, step, state)`.
template <class T, class Device, class Rule, class Update>
void check_rule(const Device& device, const Rule& rule, Update update) {
  auto net = nn::build<Model, T>(device);
  nn::Trainer trainer(net, nn::Mse{}, rule);
  reference::Network want(net);
  std::vector<std::array<double, 2>> state(want.parameters.size());
  for (unsigned step = 1; step <= 20; ++step) {
    const Values x = uniform_values(9 * 7, step);
    const Values t = uniform_values(9 * 5, 100 + step);
    trainer.step(nn::upload<7, T>(device, x), nn::upload<5, T>(device, t));
    const Values gradients = values_of(net.gradients());
    for (std::size_t i = 0; i < state.size(); ++i) update(want.parameters[i], gradients[i], step, state[i]);
  }
  CHECK(relative_error(values_of(net.parameters()), want.parameters) <= full_accuracy<T>);
}

}  // namespace

DEVICE_TEST("activations and their slopes match their definitions, and stay right at the extremes") {
  const Values ramp = {0, 0, 1e30, infinity};
  check_activation<nn::Identity>(device, {-infinity, -1e30, 1e30, infinity});
  check_activation<nn::Relu>(device, ramp);
  check_activation<nn::LeakyRelu>(device, {-infinity, -1e28, 1e30, infinity});
  check_activation<nn::ClippedRelu>(device, {0, 0, 1, 1});
  check_activation<nn::Elu>(device, {-1, -1, 1e30, infinity});
  check_activation<nn::Tanh>(device, {-1, -1, 1, 1});
  check_activation<nn::Sigmoid>(device, {0, 0, 1, 1});
  check_activation<nn::Silu>(device, ramp);
  check_activation<nn::Softplus>(device, ramp);
  check_activation<nn::Gelu>(device, ramp);
  check_activation<nn::GeluTanh>(device, ramp);
  check_activation<nn::Sine>(device, {});
  check_activation<nn::Exp>(device, {0, 0, infinity, infinity});
}

DEVICE_TEST("smooth activations keep their bounds across threads' shares and in a ragged tail") {
  [&]<class... A>(A...) {
    (check_long_run<A, float>(device, 2e-6), ...);
    (check_long_run<A, double>(device, 1e-12), ...);
  }(nn::Sigmoid{}, nn::Silu{}, nn::Softplus{}, nn::Gelu{}, nn::GeluTanh{});
}

DEVICE_TEST("Softplus does not overflow, and its slope at 0 is a half") {
  const auto [values, slopes] = values_and_slopes<nn::Softplus, float>(device, {100, 0});
  CHECK(values[0] == 100);
  CHECK(absolute_error(slopes, {1, 0.5}) <= 2e-6);
}

PLAN_TEST("saturated logits have a loss and a gradient of 0") {
  auto net = nn::build<Model>(device);
  Values parameters(Model::parameter_count - 5);
  parameters.insert(parameters.end(), {200, -200, 200, -200, 200});
  net.set_parameters(parameters);
  nn::Trainer trainer(net, nn::BinaryCrossEntropy{}, nn::Sgd{});
  trainer.step(nn::upload<7, float>(device, uniform_values(7, 1)),
               nn::upload<5, float>(device, Values{1, 0, 1, 0, 1}));
  CHECK(trainer.loss() == 0);
  CHECK(values_of(net.gradients()) == Values(Model::parameter_count));
}

DEVICE_TEST("hidden activations are right for inputs of every size") {
  Values x;
  for (int exponent = -20; exponent < 128; ++exponent) {
    for (int digits = -2047; digits < 2048; digits += 178) x.push_back(std::ldexp(digits, exponent - 11));
  }
  check_hidden<nn::Sine>(
      device, x, [](double at) { return std::sin(at); }, [](double at) { return std::cos(at); });
  check_hidden<nn::Sigmoid>(device, x, logistic, [](double at) { return logistic(at) * logistic(-at); });
}

PLAN_TEST("element-wise losses, a user's too, match their definitions") {
  using reference::Wide;
  const Values t = uniform_values(301 * 5, 2, 0);
  const auto check = [&](const auto& loss, Wide (*definition)(Wide, Wide)) {
    check_loss(device, loss, nn::upload<5, float>(device, t),
               [&](const Values& y) { return reference::elementwise(y, t, definition); });
  };
  check(nn::Mse{}, [](Wide y, Wide target) { return (y - target) * (y - target); });
  check(nn::L1{}, [](Wide y, Wide target) { return std::abs(y - target); });
  check(nn::Huber{.delta = 0.5}, [](Wide y, Wide target) {
    const Wide error = std::abs(y - target);
    return error < 0.5 ? error * error / 2 : (error - 0.25) / 2;
  });
  check(nn::BinaryCrossEntropy{}, [](Wide y, Wide target) {
    return -target * std::log(reference::logistic(y)) - (1 - target) * std::log(1 - reference::logistic(y));
  });
  check(Quartic{.gain = 3}, [](Wide y, Wide target) { return 3 * std::pow(y - target, 4); });
}

DEVICE_TEST("cross-entropy takes class indices or probabilities") {
  const auto labels = random_labels(301, 5, 2);
  Values one_hot(labels.size() * 5);
  for (std::size_t row = 0; row < labels.size(); ++row)
    one_hot[row * 5 + static_cast<std::size_t>(labels[row])] = 1;
  const auto score_of = [&](const Values& y) { return reference::cross_entropy(y, labels); };
  check_loss(device, nn::CrossEntropy{}, nn::upload<1>(device, labels), score_of);
  check_loss(device, nn::CrossEntropy{}, nn::upload<5, float>(device, one_hot), score_of);

  // The loss is linear in the targets, so an even mix of two classes scores the mean of theirs.
  const std::vector<nn::Label> zeros(labels.size(), 0);
  Values mixed = one_hot;
  for (std::size_t i = 0; i < mixed.size(); ++i) mixed[i] = (mixed[i] + (i % 5 == 0 ? 1 : 0)) / 2;
  check_loss(device, nn::CrossEntropy{}, nn::upload<5, float>(device, mixed), [&](const Values& y) {
    const reference::Score first = score_of(y), second = reference::cross_entropy(y, zeros);
    Values slopes = reference::plus(first.slopes, second.slopes);
    for (double& slope : slopes) slope /= 2;
    return reference::Score{(first.loss + second.loss) / 2, slopes};
  });
}

DEVICE_TEST("Sgd and Adam follow their published formulas") {
  for (const bool nesterov : {false, true}) {
    check_rule<float>(
        device, nn::Sgd{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.01, .nesterov = nesterov},
        [&](double& p, double g, unsigned /*step*/, auto& velocity) {
          g += 0.01 * p;
          velocity[0] = 0.9 * velocity[0] + g;
          p -= 0.1 * (nesterov ? g + 0.9 * velocity[0] : velocity[0]);
        });
  }
  const auto adam = [](double& p, double g, unsigned step, auto& moment) {
    g += 0.1 * p;
    moment[0] = 0.9 * moment[0] + 0.1 * g;
    moment[1] = 0.999 * moment[1] + 0.001 * g * g;
    p -= 0.01 * moment[0] / (1 - std::pow(0.9, step)) /
         (std::sqrt(moment[1] / (1 - std::pow(0.999, step))) + 1e-8);
  };
  check_rule<float>(device, nn::Adam{.learning_rate = 0.01, .weight_decay = 0.1}, adam);
  check_rule<double>(device, nn::Adam{.learning_rate = 0.01, .weight_decay = 0.1}, adam);
}

}  // namespace formula_test
