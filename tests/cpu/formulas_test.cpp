#include <numbers>
#include <ratio>

#include "cpu/support.hpp"

namespace cpu_tests::formulas_test {
namespace {

using Function = double (*)(double);

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return x > 50 ? x + std::exp(-x) : std::log1p(std::exp(x)); }
double gate(double x, double open) { return x == -infinity ? 0 : x * open; }

Numbers arguments() {
  Numbers x{0, 1e-30, 1e30, 1e6, 88.5, 100, 709.5, infinity, not_a_number};
  for (int i = 1; i < 1500; ++i) x.push_back(i * i * 1.3e-5);
  for (std::size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  return x;
}

// Errors are relative to max(1, |y|). The slope is held to a central difference, away from any corner.
template <class A, class R>
void check_activation(const char* name, Function definition) {
  INFO(doctest::String(name));
  on_each_set(1, [&](const nn::Cpu& device) {
    auto net = nn::build<nn::Sequential<nn::Linear<1, 1, nn::no_bias>, A>, R>(device);
    net.set_parameters(Numbers{1});
    const auto batch = nn::upload<1, R>(device, arguments());
    const auto pass = net.forward(batch);
    const Numbers x = numbers_of(batch);
    const Numbers y = numbers_of(pass.output());
    const Numbers slopes =
        numbers_of(net.input_gradient(pass, nn::upload<1, R>(device, Numbers(x.size(), 1))));
    const auto close = [](double found, double expected, double tolerance) {
      if (std::isnan(expected)) return std::isnan(found);
      if (std::isinf(static_cast<R>(expected))) return found == static_cast<R>(expected);
      return std::abs(found - expected) <= tolerance * std::max(1.0, std::abs(expected));
    };
    Numbers wrong_at;
    for (std::size_t i = 0; i < x.size(); ++i) {
      constexpr double step = 1e-6;
      const double tolerance = sizeof(R) == 4 ? 2e-6 : 1e-12;
      const R input[1] = {static_cast<R>(x[i])};
      R alone[1];
      net.evaluator()(input, alone);
      const bool smooth = std::abs(x[i]) > step && std::abs(x[i]) < 50 && std::abs(x[i] - 1) > step;
      const double slope = (definition(x[i] + step) - definition(x[i] - step)) / (2 * step);
      if (!close(y[i], definition(x[i]), tolerance) || !close(alone[0], definition(x[i]), tolerance) ||
          (smooth && !close(slopes[i], slope, sizeof(R) == 4 ? 5e-6 : 1e-7))) {
        wrong_at.push_back(x[i]);
      }
    }
    CHECK_MESSAGE(wrong_at.empty(), wrong_at.size(), " are wrong, the first at ", wrong_at.front());
  });
}

TEST_CASE("cpu: Sine and its slope keep their digits at any angle, and stay within 1") {
  Numbers angles;
  for (int quarter = -3000; quarter <= 3000; ++quarter) {
    for (const double past : {0.0, 1e-3, 0.7}) angles.push_back(quarter * std::numbers::pi / 2 + past);
  }
  on_each_set(1, [&](const nn::Cpu& device) {
    auto net = nn::build<nn::Sequential<nn::Linear<1, 1, nn::no_bias>, nn::Sine>>(device);
    net.set_parameters(Numbers{1});
    const auto batch = nn::upload<1, float>(device, angles);
    const auto pass = net.forward(batch);
    const Numbers x = numbers_of(batch);
    const Numbers sines = numbers_of(pass.output());
    const Numbers cosines =
        numbers_of(net.input_gradient(pass, nn::upload<1, float>(device, Numbers(x.size(), 1))));
    const auto is_right = [](double found, double exact) {
      return std::abs(found) <= 1 && std::abs(found - exact) <= 4e-7 * std::max(std::abs(exact), 1e-3);
    };
    int wrong = 0;
    for (std::size_t i = 0; i < x.size(); ++i)
      wrong += is_right(sines[i], std::sin(x[i])) && is_right(cosines[i], std::cos(x[i])) ? 0 : 1;
    CHECK(wrong == 0);
  });
}

TEST_CASE_TEMPLATE("cpu: activations match their definitions on each instruction set", R, nn::f32, nn::f64) {
  check_activation<nn::Identity, R>("Identity", [](double x) { return x; });
  check_activation<nn::Relu, R>("Relu", [](double x) { return x < 0 ? 0 : x; });
  check_activation<nn::LeakyRelu, R>("LeakyRelu", [](double x) { return x < 0 ? x / 100 : x; });
  check_activation<nn::ClippedRelu, R>("ClippedRelu", [](double x) { return std::clamp(x, 0.0, 1.0); });
  check_activation<nn::Tanh, R>("Tanh", [](double x) { return std::tanh(x); });
  check_activation<nn::Sigmoid, R>("Sigmoid", logistic);
  check_activation<nn::Silu, R>("Silu", [](double x) { return gate(x, logistic(x)); });
  check_activation<nn::Softplus, R>("Softplus", softplus);
  check_activation<nn::Gelu, R>("Gelu", [](double x) { return gate(x, std::erfc(-x / std::sqrt(2.0)) / 2); });
  check_activation<nn::GeluTanh, R>("GeluTanh", [](double x) {
    return gate(x, (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2);
  });
  check_activation<nn::Sine, R>("Sine", [](double x) { return std::sin(x); });
  check_activation<nn::EluWith<std::ratio<3, 2>>, R>(
      "EluWith", [](double x) { return x < 0 ? 1.5 * std::expm1(x) : x; });
  check_activation<nn::Exp, R>("Exp", [](double x) { return std::exp(x); });
  check_activation<nn::SoftplusWith<std::ratio<4>>, R>("SoftplusWith",
                                                       [](double x) { return softplus(4 * x) / 4; });
  check_activation<nn::SineWith<std::ratio<2>>, R>("SineWith", [](double x) { return std::sin(2 * x); });
  check_activation<nn::LeakyReluWith<std::ratio<-1, 2>>, R>("LeakyReluWith",
                                                            [](double x) { return x < 0 ? -x / 2 : x; });
  check_activation<nn::ClippedReluWith<std::ratio<6>>, R>("ClippedReluWith",
                                                          [](double x) { return std::clamp(x, 0.0, 6.0); });
}

TEST_CASE("cpu: Tanh saturates at exactly 1") {
  on_each_set(1, [](const nn::Cpu& device) {
    auto y = nn::zeros<1>(device, 4);
    nn::linear_forward<nn::Tanh>(nn::upload<1, float>(device, Numbers{10, 1e30, -20, -infinity}),
                                 nn::upload<1, float>(device, Numbers{1}), y);
    CHECK(numbers_of(y) == Numbers{1, 1, -1, -1});
  });
}

TEST_CASE("cpu: Gelu takes the largest f64 numbers") {
  on_each_set(1, [](const nn::Cpu& device) {
    CHECK(numbers_of(nn::activate<nn::Gelu>(nn::upload<1>(device, Numbers{1e300, -1e300}))) ==
          Numbers{1e300, 0});
  });
}

TEST_CASE("cpu: softmax takes a ragged row that lies far below 0") {
  on_each_set(1, [](const nn::Cpu& device) {
    const auto y = nn::softmax(nn::upload<19, float>(device, Numbers(19, -1000)));
    CHECK(relative_error(numbers_of(y), Numbers(19, 1.0 / 19)) <= bound<float>);
  });
}

TEST_CASE("cpu: one infinite gradient skips the step, wherever it lies") {
  constexpr int width = 70;
  on_each_set(1, [](const nn::Cpu& device) {
    auto net = nn::build<nn::Sequential<nn::Linear<width, 1, nn::no_bias>>>(device);
    const Numbers before = numbers_of(net.parameters());
    nn::Optimizer optimizer(net, nn::Sgd{});
    for (int position = 0; position < width; ++position) {
      Numbers x(width, 1);
      x[position] = infinity;
      const auto batch = nn::upload<width, float>(device, x);
      net.backward(net.forward(batch), nn::upload<1, float>(device, Numbers{1}));
      optimizer.step();
      net.zero_gradients();
    }
    CHECK(numbers_of(net.parameters()) == before);
  });
}

// The variance of a steady gradient is 0, which rounding misses on either side.
TEST_CASE("cpu: centered RmsProp stays finite on a steady gradient") {
  constexpr int width = 64;
  on_each_set(1, [](const nn::Cpu& device) {
    auto net = nn::build<nn::Sequential<nn::Linear<width, 1, nn::no_bias>>>(device);
    nn::Optimizer optimizer(net, nn::RmsProp{.alpha = 0.9, .centered = true});
    const auto x = nn::upload<width, float>(device, uniform(width, 1));
    for (int step = 0; step < 300; ++step) {
      net.backward(net.forward(x), nn::upload<1, float>(device, Numbers{1}));
      optimizer.step();
      net.zero_gradients();
    }
    CHECK(std::ranges::all_of(numbers_of(net.parameters()), [](double each) { return std::isfinite(each); }));
  });
}

// A derived type is not a built-in, so it takes the scalar path with the same formula.
template <class Builtin>
struct AsScalar : Builtin {};

template <int Width, class Loss, class Rule, class Targets>
Numbers train_twice(const nn::Cpu& device, const Targets& targets) {
  using R = nn::f64;
  auto net = nn::build<nn::Sequential<nn::Linear<3, Width>>, R>(device);
  Rule rule;
  rule.learning_rate = 0.1;
  rule.weight_decay = 0.01;
  nn::Trainer trainer(net, Loss{}, rule);
  const auto x = nn::upload<3, R>(device, uniform(targets.rows() * 3, 1, -4, 4));
  trainer.step(x, targets);
  trainer.step(x, targets);
  Numbers results = numbers_of(net.parameters());
  results.push_back(trainer.loss());
  results.push_back(trainer.evaluate(x, targets));
  return results;
}

template <int Width, class Loss, class Rule, class Targets>
void check_against_scalar(const nn::Cpu& device, const Targets& targets) {
  CHECK(relative_error(train_twice<Width, Loss, Rule>(device, targets),
                       train_twice<Width, AsScalar<Loss>, AsScalar<Rule>>(device, targets)) <=
        bound<nn::f64>);
}

TEST_CASE("cpu: vector losses and rules agree with the same formulas on scalars") {
  on_each_set(1, [](const nn::Cpu& device) {
    const Numbers numbers = uniform(Index{67} * 19, 2, 0, 1);
    const auto packed = nn::upload<19>(device, numbers);
    const Fenced<nn::f64, 19> strided(device, numbers);
    const auto labels = nn::upload<1>(device, std::vector{0, 18, 7, 16, 3});
    check_against_scalar<19, nn::Mse, nn::Sgd>(device, packed);
    check_against_scalar<19, nn::L1, nn::Adam>(device, *strided);
    check_against_scalar<19, nn::Huber, nn::Sgd>(device, *strided);
    check_against_scalar<19, nn::BinaryCrossEntropy, nn::Adam>(device, packed);
    check_against_scalar<19, nn::CrossEntropy, nn::Sgd>(device, *strided);
    check_against_scalar<19, nn::CrossEntropy, nn::Sgd>(device, labels);
    // Wide enough that a row is spread over the lanes.
    check_against_scalar<67, nn::CrossEntropy, nn::Sgd>(device, nn::upload<67>(device, numbers));
    check_against_scalar<67, nn::CrossEntropy, nn::Sgd>(device, labels);
  });
}

TEST_CASE("cpu: cross-entropy takes huge and ruled-out logits, and keeps a NaN") {
  on_each_set(1, [](const nn::Cpu& device) {
    const auto loss = [&](const Numbers& logits) {
      auto mean = nn::zeros<1>(device, 1);
      nn::mean_loss(nn::CrossEntropy{}, nn::upload<3, float>(device, logits),
                    nn::upload<1>(device, std::vector{1}), mean);
      return numbers_of(mean);
    };
    CHECK(relative_error(loss({1000, 1001, -infinity}), {softplus(-1)}) <= bound<float>);
    CHECK(relative_error(loss({-1001, -1000, -2000}), {softplus(-1)}) <= bound<float>);
    CHECK(std::isnan(loss({0, 1, not_a_number})[0]));
  });
}

}  // namespace
}  // namespace cpu_tests::formulas_test
