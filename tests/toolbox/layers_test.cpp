// What each layer computes.

#include <numeric>

#include "toolbox/every_layer.hpp"

namespace layers_test {
namespace {

using namespace every_layer;

template <class Net>
auto host_weights(const Net& net) {
  return nn::detail::NetworkAccess::state(net, "test")->weights.to_host();
}

template <class Evaluator, class R>
struct OnEachRow {
  Evaluator evaluator;
  nn::detail::Matrix<const R> x;
  nn::detail::Matrix<R> y;

  NNL_HOST_DEVICE void operator()(Index row) const { evaluator(x.row(row), y.row(row)); }
};

// On the GPU, each row is run by one thread of a kernel.
template <int Outputs, class Evaluator, class X>
Values one_at_a_time(const Evaluator& evaluator, const X& x) {
  static_assert(std::is_trivially_copyable_v<Evaluator>);
  using R = nn::ValueOf<X>;
  auto y = nn::zeros<Outputs, R>(x.device(), x.rows());
  nn::detail::Kernels<nn::DeviceOf<X>>::for_each(x.device(), x.rows(),
                                                 OnEachRow<Evaluator, R>{evaluator, x.matrix(), y.matrix()});
  return values_of(y);
}

// PyTorch's f64 rounds no operand, so a 16-bit network may be off by half a unit at both operands of its
// three products, forward and backward.
template <class T>
constexpr double unrounded_accuracy = nn::Half<T> ? 6 * stored_accuracy<T> : full_accuracy<T>;

template <class T, class Device>
void check_against_pytorch(const Device& device) {
  constexpr double bound = unrounded_accuracy<T>;
  INFO(sizeof(T), "-byte operands, bound ", bound);
  Run<nn::Network<Model, Device, T>> run(device);
  Values losses;
  for (int step = 0; step < 3; ++step) {
    run.trainer.step(run.inputs(waves(17 * 3, step)), run.labels(17));
    losses.push_back(run.trainer.loss());
  }
  CHECK(relative_error(losses, from_pytorch("layer losses")) <= bound);
  const auto x = run.inputs(waves(4 * 3, 9));
  const Values shares = from_pytorch("layer outputs");
  CHECK(relative_error(values_of(run.net(x)), shares) <= bound);
  CHECK(relative_error(one_at_a_time<5>(run.net.evaluator(), x), shares) <= bound);
  const double loss = -std::log(shares[0] * shares[6] * shares[12] * shares[18]) / 4;
  CHECK(relative_error({run.trainer.evaluate(x, run.labels(4))}, {loss}) <= bound);

  auto theirs = run.net.clone();
  nn::load(theirs, layers_after);
  CHECK(relative_error(values_of(run.net.parameters()), values_of(theirs.parameters())) <= bound);
  auto found = host_weights(run.net), wanted = host_weights(theirs);
  const auto running = [](auto& weights) {
    return Values(weights.buffers().statistics, weights.buffers().statistics + 16);
  };
  CHECK(relative_error(running(found), running(wanted)) <= bound);
  CHECK(found.buffers().counters[0] == 3);
  CHECK(wanted.buffers().counters[0] == 3);
}

// The largest gap between a gradient and central differences of `objective`, over the largest of them.
double gradient_error(const Values& gradient, Values at,
                      const std::function<double(const Values&)>& objective) {
  constexpr double step = 1e-6;
  Values differences;
  for (double& value : at) {
    value += step;
    const double above = objective(at);
    value -= 2 * step;
    differences.push_back((above - objective(at)) / (2 * step));
    value += step;
  }
  return relative_error(gradient, differences);
}

template <class Device>
void check_gradients(const Device& device) {
  Run<nn::Network<Model, Device, double>> run(device);
  auto& net = run.net;
  const Values x = waves(6 * 3, 1), parameters = values_of(net.parameters());
  const auto dy = nn::upload<5>(device, waves(6 * 5, 2));
  const auto objective = [&](const Values& at) { return nn::dot(net.forward(run.inputs(at)).output(), dy); };

  const auto pass = net.forward(run.inputs(x));
  const auto later = net.forward(run.inputs(waves(6 * 3, 3)));
  const Values dx = values_of(net.backward(pass, dy));
  CHECK(values_of(net.input_gradient(pass, dy)) == dx);
  const Values gradients = values_of(net.gradients());
  net.accumulate_gradients(pass, dy);
  CHECK(relative_error(values_of(net.gradients()), reference::plus(gradients, gradients)) <=
        full_accuracy<double>);

  // Differences over 2e-6 keep about nine digits.
  CHECK(gradient_error(dx, x, objective) <= 1e-7);
  CHECK(gradient_error(gradients, parameters,
                       [&](const Values& at) { return net.set_parameters(at), objective(x); }) <= 1e-7);
}

template <class T, class Device>
void check_incremental(const Device& device) {
  using R = nn::Real<T>;
  const auto net = nn::build<nn::Sequential<nn::Linear<15, 8>, nn::ClippedRelu, nn::Bias<8>>, T>(device);
  const nn::Incremental incremental(net);
  Values x = exact_values(2 * 15, 1);
  auto sums = incremental.sums(nn::upload<15, R>(device, x));
  incremental.update(sums, {{0, 1}, {14, -1}, {0, 0.5}, {3, 2}, {7, -0.25}, {0, 0}});
  incremental.update(sums.slice(1, 1), {{14, 1}});
  for (const auto& [at, delta] : {std::pair{0, 1.5}, {14, -1.0}, {18, 2.0}, {22, -0.25}, {29, 1.0}})
    x[at] += delta;
  // The inputs are exact in every precision, so only the order of the sums differs.
  const auto changed = nn::upload<15, R>(device, x);
  CHECK(relative_error(values_of(sums), values_of(incremental.sums(changed))) <= full_accuracy<R>);
  CHECK(relative_error(values_of(incremental(sums)), values_of(net(changed))) <= full_accuracy<R>);
  CHECK(relative_error(one_at_a_time<8>(incremental.evaluator(), sums), values_of(net(changed))) <=
        full_accuracy<R>);

  const Values before = values_of(sums);
  CHECK(mentions(error_of([&] { incremental.update(sums, {{0, 1}, {15, 1}}); }), {"index 15", "15 inputs"}));
  CHECK(mentions(error_of([&] { incremental.update(sums, {{-1, 1}, {0, 1}}); }), {"index -1"}));
  CHECK(mentions(error_of([&] { incremental.update(sums, {{0, 1}}); }), {"1 changes", "2 rows"}));
  CHECK(values_of(sums) == before);
}

}  // namespace

PRECISION_TEST("every kind of layer trains and infers as PyTorch's does, from PyTorch's file") {
  for_these_precisions<nn::f32>([&]<class T>(T) { check_against_pytorch<T>(device); });
}

PRECISION_TEST("an incremental first layer agrees with the whole one, and refuses a bad index") {
  for_these_precisions<nn::f32>([&]<class T>(T) { check_incremental<T>(device); });
}

#ifdef NNL_OTHER_PRECISIONS

DEVICE_TEST("on each device, every layer's gradients match finite differences") { check_gradients(device); }

#else

TEST_CASE("every layer's gradients match finite differences") { check_gradients(nn::Cpu{}); }

TEST_CASE("CrossEntropy applies softmax once, whatever hands a final Softmax's outputs on") {
  const nn::Cpu device;
  const auto x = nn::upload<3, float>(device, waves(4 * 3, 0));
  const auto labels = nn::upload<1>(device, std::vector{0, 4, 2, 1});
  const auto losses_and_weight = [&]<class... Tail>(Tail... /*layers*/) {
    auto net = nn::build<nn::Sequential<nn::Linear<3, 5>, Tail...>>(device);
    nn::Trainer trainer(net, nn::CrossEntropy{}, nn::Sgd{.learning_rate = 1});
    trainer.step(x, labels);
    Values found = values_of(nn::weight<0>(net));
    found.insert(found.end(), {trainer.loss(), trainer.evaluate(x, labels)});
    return found;
  };
  using Tail = nn::Sequential<nn::Sequential<nn::Softmax, nn::Identity>, nn::DropoutWith<std::ratio<0>>>;
  CHECK(relative_error(losses_and_weight(Tail{}, nn::Relu{}), losses_and_weight()) <= full_accuracy<float>);
}

template <class... Tail>
constexpr bool suits_cross_entropy = nn::detail::has_logits<nn::Sequential<nn::Linear<4, 4>, Tail...>>;
using Head = nn::Sequential<nn::Linear<4, 4>, nn::Softmax>;
static_assert(suits_cross_entropy<nn::Dropout, nn::Softmax, nn::Sequential<>, nn::Prelu, nn::ClippedRelu>);
static_assert(suits_cross_entropy<nn::Softmax, nn::Dropout, nn::Linear<4, 4>, nn::Dropout>);
static_assert(suits_cross_entropy<nn::Residual<Head>>);
static_assert(!suits_cross_entropy<nn::Softmax, nn::Sequential<nn::Elu, nn::Dropout>, nn::Identity>);
static_assert(!suits_cross_entropy<nn::Softmax, nn::Residual<nn::Identity>>);
static_assert(!suits_cross_entropy<nn::Softmax, nn::Concat<nn::Identity, nn::Linear<4, 4>>>);
static_assert(!suits_cross_entropy<nn::Concat<Head, Head>>);

DEVICE_TEST("BatchNorm's outputs and gradients are right for short batches and for long ones") {
  auto norm = nn::build<nn::Sequential<nn::BatchNorm<1>>>(device);
  for (const Index rows : {5, 64, 65, 300}) {
    INFO(rows, " rows");
    const Values x = uniform_values(rows, 1);
    const Values dy = uniform_values(rows, 2);
    const Values y = standardised(x);
    const double of_gain = std::inner_product(y.begin(), y.end(), dy.begin(), 0.0);
    const double of_shift = std::reduce(dy.begin(), dy.end());
    const double scale = (y[1] - y[0]) / (x[1] - x[0]);
    Values dx;
    for (std::size_t i = 0; i < x.size(); ++i)
      dx.push_back(scale * (dy[i] - (of_shift + y[i] * of_gain) / static_cast<double>(rows)));

    const auto slopes = nn::upload<1, float>(device, dy);
    const auto pass = norm.forward(nn::upload<1, float>(device, x));
    norm.zero_gradients();
    norm.backward(pass, slopes);
    CHECK(relative_error(values_of(pass.output()), y) <= 1e-5);
    CHECK(relative_error(values_of(norm.gradients()), {of_gain, of_shift}) <= 1e-5);
    CHECK(relative_error(values_of(norm.input_gradient(pass, slopes)), dx) <= 1e-5);
  }
}

DEVICE_TEST("BatchNorm's variance does not cancel, and the encoding's highest octave is accurate") {
  const Values x = uniform_values(4099, 1, 9998, 10002);
  const auto norm = nn::build<nn::Sequential<nn::BatchNorm<1>>>(device);
  CHECK(absolute_error(values_of(norm.forward(nn::upload<1, float>(device, x)).output()), standardised(x)) <=
        1e-2);
  CHECK(values_of(nn::weight<0>(norm)) == Values{1});
  CHECK(values_of(nn::bias<0>(norm)) == Values{0});

  for (const Index rows : {100, 1000, 4099}) {
    const Values flat = values_of(norm.forward(nn::upload<1, float>(device, Values(rows, 1.7e9))).output());
    CHECK(std::abs(flat[0]) <= 1.001);  // all that the mean's rounding can leave
  }

  const Values point = uniform_values(1, 2);
  const Values encoded =
      values_of(nn::build<nn::FrequencyEncoding<1, 16>>(device)(nn::upload<1, float>(device, point)));
  const double angle = point[0] * std::numbers::pi * 0x1p15;
  CHECK(absolute_error({encoded[30], encoded[31]}, {std::sin(angle), std::cos(angle)}) <= 2e-6);
}

TEST_CASE("LayerNorm's variance does not cancel in one wide sample") {
  constexpr int width = 4099;
  const auto norm = nn::build<nn::Sequential<nn::LayerNorm<width>>>(nn::Cpu{});
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Values x = uniform_values(width, seed, 9998, 10002);
    std::vector<float> row(x.begin(), x.end());
    norm.evaluator()(row.data(), row.data());
    CHECK(absolute_error({row.begin(), row.end()}, standardised(x)) <= 3e-3);
  }
}

DEVICE_TEST("Dropout draws the CPU's masks, only in training, and a checkpoint carries on their sequence") {
  using Thinned = nn::Sequential<nn::Bias<8>, nn::DropoutWith<std::ratio<1, 4>>>;
  const Values ones(8 * 4099, 1);
  const auto x = nn::upload<8, float>(device, ones);
  auto net = nn::build<Thinned>(device, {.seed = 5});
  CHECK(values_of(net(x)) == ones);

  const auto pass = net.forward(x);
  const Values mask = values_of(pass.output());
  const auto dropped = static_cast<double>(std::count(mask.begin(), mask.end(), 0.0));
  CHECK(std::abs(dropped / 8 / 4099 - 0.25) <= 0.01);  // four standard deviations
  CHECK(dropped + std::count(mask.begin(), mask.end(), 4.0F / 3) == 8 * 4099);
  CHECK(values_of(net.forward(x).output()) != mask);
  CHECK(values_of(net.input_gradient(pass, x)) == mask);

  const nn::Cpu cpu;
  const auto next_on_cpu = [&](const auto& twin) {
    return values_of(twin.forward(nn::upload<8, float>(cpu, ones)).output());
  };
  CHECK(next_on_cpu(nn::build<Thinned>(cpu, {.seed = 5})) == mask);
  auto other = nn::build<Thinned>(cpu, {.seed = 6});
  CHECK(next_on_cpu(other) != mask);

  const Scratch scratch;
  nn::save(nn::Optimizer(net, nn::Sgd{}), scratch / "checkpoint");
  nn::Optimizer resumed(other, nn::Sgd{});
  nn::load(resumed, scratch / "checkpoint");
  CHECK(next_on_cpu(other) == values_of(net.forward(x).output()));
  CHECK(file_of(net).find("seed") == std::string::npos);
}

#endif

}  // namespace layers_test
