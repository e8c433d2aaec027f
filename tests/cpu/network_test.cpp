#include <array>
#include <type_traits>

#include "cpu/support.hpp"

namespace cpu_tests::network_test {
namespace {

// Written as a user might: scalar only, with a branch.
struct Softsign {
  static constexpr auto slope_from = nn::SlopeFrom::input;
  static double value(double x) { return x / (x > 0 ? 1 + x : 1 - x); }
  static double slope(double x) { return 1 / ((1 + std::abs(x)) * (1 + std::abs(x))); }
};

// A gradient in f16 keeps f32's range.
template <class T>
Numbers rounded(Numbers numbers, bool is_gradient = false) {
  if constexpr (nn::Half<T>) {
    for (double& number : numbers) {
      int exponent = 0;
      if (is_gradient) number = std::frexp(number, &exponent);
      number = std::ldexp(static_cast<float>(T(static_cast<float>(number))), exponent);
    }
  }
  return numbers;
}

// A network's passes in f64, stage by stage, with operands rounded to T.
template <class Model, class T>
class Reference {
  using Stages = nn::detail::Stages<Model>;

 public:
  Numbers y, dx, gradients;

  Reference(const Numbers& parameters, const Numbers& x, const Numbers& dy)
      : gradients(parameters.size()), parameters_(parameters) {
    dx = through<0>(x, dy);
  }

 private:
  // Returns the gradient at stage I's input.
  template <int I>
  Numbers through(const Numbers& x, const Numbers& dy) {
    if constexpr (I == Stages::count) {
      y = x;
      return dy;
    } else {
      using A = typename Stages::template ActivationAt<I>;
      const nn::detail::Stage stage = Stages::all[I];
      const LinearReference linear{stage.inputs, stage.outputs};
      const Numbers weight = rounded<T>(part(stage.weight_at, stage.bias_at - stage.weight_at));
      const Numbers bias = part(stage.bias_at, stage.has_bias ? stage.outputs : 0);
      const Numbers sums = stage.has_weight ? linear.forward(rounded<T>(x), weight, bias) : x;
      Numbers outputs = sums;
      for (double& output : outputs) output = A::value(output);
      Numbers delta = through<I + 1>(outputs, dy);
      const Numbers& at = A::slope_from == nn::SlopeFrom::input ? sums : outputs;
      for (std::size_t i = 0; i < delta.size(); ++i) delta[i] *= A::slope(at[i]);
      if (!stage.has_weight) return delta;
      delta = rounded<T>(delta, true);
      put(linear.weight_gradient(delta, rounded<T>(x)), stage.weight_at);
      if (stage.has_bias) put(linear.bias_gradient(delta), stage.bias_at);
      return linear.backward(delta, weight);
    }
  }

  Numbers part(Index first, Index count) const {
    return {parameters_.begin() + first, parameters_.begin() + first + count};
  }
  void put(const Numbers& found, Index first) {
    std::copy(found.begin(), found.end(), gradients.begin() + first);
  }

  const Numbers& parameters_;
};

// The mean of y * t, whose slope is t: a step's gradients are then those of `backward`.
struct Projection {
  static double value(double y, double t) { return y * t; }
  static double slope(double /*y*/, double t) { return t; }
};

template <class Model, class T>
void check_network(const Numbers& parameters, const Numbers& x, const Numbers& dy, double tolerance) {
  using R = nn::Real<T>;
  const Reference<Model, T> reference(parameters, x, dy);
  for (const int threads : {1, 3}) {
    on_each_set(threads, [&](const nn::Cpu& device) {
      auto net = nn::build<Model, T>(device);
      const auto evaluate = net.evaluator();
      net.set_parameters(parameters);
      const Fenced<R, Model::inputs> given_x(device, x);
      const Fenced<R, Model::outputs> given_dy(device, dy);
      const Fenced<R, Model::outputs> y(device, dy);
      const Fenced<R, Model::outputs> one_by_one(device, dy);
      INFO(Model::inputs, " to ", Model::outputs, " on ", (*y).rows(), " rows");

      net.predict(*given_x, *y);
      for (Index i = 0; i < (*y).rows(); ++i)
        evaluate((*given_x).matrix().row(i), (*one_by_one).matrix().row(i));
      CHECK(relative_error(numbers_of(*y), reference.y) <= tolerance);
      CHECK(relative_error(numbers_of(*one_by_one), reference.y) <= tolerance);
      CHECK((y.fence_intact() && one_by_one.fence_intact()));

      const auto pass = net.forward(*given_x);
      CHECK(relative_error(numbers_of(pass.output()), reference.y) <= tolerance);
      CHECK(relative_error(numbers_of(net.input_gradient(pass, *given_dy)), reference.dx) <= tolerance);
      CHECK(relative_error(numbers_of(net.backward(pass, *given_dy)), reference.dx) <= tolerance);
      net.accumulate_gradients(pass, *given_dy);
      Numbers halved = numbers_of(net.gradients());
      for (double& gradient : halved) gradient /= 2;
      CHECK(relative_error(halved, reference.gradients) <= tolerance);

      Numbers targets = dy;
      for (double& target : targets) target *= static_cast<double>(dy.size());
      nn::Trainer trainer(net, Projection{}, nn::Sgd{.learning_rate = 0.125});
      trainer.step(*given_x, nn::upload<Model::outputs, R>(device, targets));
      CHECK(relative_error(numbers_of(net.gradients()), reference.gradients) <= tolerance);

      // Every parameter moved once, and the packed copies followed.
      Numbers moved = numbers_of(net.gradients());
      for (std::size_t i = 0; i < moved.size(); ++i) moved[i] = parameters[i] - moved[i] / 8;
      CHECK(relative_error(numbers_of(net.parameters()), moved) <= bound<R>);
      CHECK(numbers_of(net(*given_x)) == numbers_of(net.clone()(*given_x)));
    });
  }
}

template <class Model, class T>
void check_on_random_data(Index rows, double tolerance) {
  check_network<Model, T>(uniform(Model::parameter_count, 1, -0.2, 0.2), uniform(rows * Model::inputs, 2),
                          uniform(rows * Model::outputs, 3, -0.5, 1), tolerance);
}

using Wide = nn::Sequential<nn::Linear<141, 150>, nn::Relu, nn::Linear<150, 117, nn::no_bias>, nn::Tanh,
                            nn::Linear<117, 67>, nn::Relu, nn::Linear<67, 7>>;
using Odd = nn::Sequential<Softsign, nn::Linear<1, 33>, nn::Gelu, nn::Relu, nn::Linear<33, 2>, nn::Relu,
                           nn::Linear<2, 5>, nn::Linear<5, 19>, Softsign>;

TEST_CASE_TEMPLATE("cpu: networks match the reference on each instruction set", R, nn::f32, nn::f64) {
  for (const Index rows : {1, 17, 131}) check_on_random_data<Wide, R>(rows, bound<R>);
  for (const Index rows : {1, 128, 4099}) check_on_random_data<Odd, R>(rows, bound<R>);
}

// A hidden value that lies near a tie may round the other way than the reference's, by one step of T.
TEST_CASE_TEMPLATE("cpu: 16-bit networks match the reference on each instruction set", T, nn::f16, nn::bf16) {
  const double step = std::ldexp(1, -T::fraction_bits);
  for (const Index rows : {1, 131}) check_on_random_data<Wide, T>(rows, step);
  check_on_random_data<Odd, T>(4099, step);
}

// One layer has no hidden values, so only its f32 sums differ from the reference. The numbers span f16's
// denormal range, and have few enough bits that many are ties.
TEST_CASE_TEMPLATE("cpu: 16-bit networks round each operand to nearest, ties to even", T, nn::f16, nn::bf16) {
  using Model = nn::Sequential<nn::Linear<37, 21>>;
  const auto coarse = [](Numbers numbers, int exponent) {
    for (double& number : numbers) number = std::ldexp(std::round(number * 8192), exponent - 13);
    return numbers;
  };
  for (const int exponent : {0, -13}) {
    check_network<Model, T>(coarse(uniform(Model::parameter_count, 1), exponent),
                            coarse(uniform(Index{65} * 37, 2), -exponent),
                            rounded<nn::bf16>(uniform(Index{65} * 21, 3, 0, 1e-9)), bound<float>);
  }
  check_on_random_data<Model, T>(65, bound<float>);
}

TEST_CASE("cpu: an f16 overflow reaches its own row's outputs, and skips the step") {
  on_each_set(1, [](const nn::Cpu& device) {
    auto net =
        nn::build<nn::Sequential<nn::Linear<1, 1>, nn::Linear<1, 1>, nn::Relu, nn::Tanh>, nn::f16>(device);
    net.set_parameters(Numbers{1000, 0, -1e-5, 1});
    const auto x = nn::upload<1, float>(device, Numbers{70, 65});
    const Numbers y = numbers_of(net(x));
    CHECK(!std::isfinite(y[0]));
    CHECK(std::isfinite(y[1]));
    nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
    trainer.step(x, x);
    CHECK(trainer.skipped_steps() == 1);
  });
}

TEST_CASE("cpu: a NaN stays in its row, and neither it nor a bad label changes the network") {
  on_each_set(3, [](const nn::Cpu& device) {
    constexpr Index rows = 100;
    auto net = nn::build<Wide>(device);
    Numbers inputs = uniform(rows * Wide::inputs, 1);
    inputs.back() = not_a_number;
    const auto x = nn::upload<Wide::inputs, float>(device, inputs);
    const Numbers y = numbers_of(net(x));
    const auto is_nan = [](double value) { return std::isnan(value); };
    CHECK(std::all_of(y.end() - Wide::outputs, y.end(), is_nan));
    CHECK(std::none_of(y.begin(), y.end() - Wide::outputs, is_nan));

    const Numbers before = numbers_of(net.parameters());
    nn::Trainer trainer(net, nn::CrossEntropy{}, nn::Adam{});
    std::vector<nn::Label> labels(rows);
    labels.back() = 7;
    CHECK_THROWS_WITH_AS(trainer.step(x, nn::upload<1>(device, labels)),
                         "nnlayers: step: label 7 in row 99 is out of range for 7 classes", nn::Error);
    CHECK(numbers_of(net.gradients()) == Numbers(before.size()));
    trainer.step(x, nn::zeros<1, nn::Label>(device, rows));
    CHECK(trainer.skipped_steps() == 1);
    CHECK(numbers_of(net.parameters()) == before);
  });
}

TEST_CASE_TEMPLATE("cpu: the layers around a frozen one take the step that they would have", T, nn::f32,
                   nn::bf16) {
  using Model = nn::Mlp<nn::Relu, 9, 40, 70, 40, 3>;
  constexpr std::array<Index, 5> starts{0, 400, 400 + 2870, 400 + 2870 + 2840, Model::parameter_count};
  on_each_set(3, [&](const nn::Cpu& device) {
    for (const Index rows : {5, 5000}) {
      const auto x = nn::upload<9, float>(device, uniform(rows * 9, 1));
      const auto targets = nn::upload<3, float>(device, uniform(rows * 3, 2));
      const auto stepped = [&](auto freeze) {
        auto net = nn::build<Model, T>(device);
        freeze(net);
        nn::Trainer(net, nn::Mse{}, nn::AdamW{}).step(x, targets);
        return numbers_of(net.parameters());
      };
      const Numbers before = numbers_of(nn::build<Model, T>(device).parameters());
      Numbers expected = stepped([](auto&) {});
      for (const int layer : {0, 2}) {
        std::copy(before.begin() + starts[layer], before.begin() + starts[layer + 1],
                  &expected[starts[layer]]);
      }
      CHECK((expected == stepped([](auto& net) {
               nn::freeze<0>(net);
               nn::freeze<4>(net);
             })));
    }
  });
}

TEST_CASE("cpu: an evaluator that skips zeros still shows a NaN weight behind one") {
  using Model = nn::Mlp<nn::Relu, 1, 1, 128>;
  on_each_set(1, [](const nn::Cpu& device) {
    auto net = nn::build<Model>(device);
    Numbers parameters(Model::parameter_count, -1);
    parameters[2] = not_a_number;
    net.set_parameters(parameters);
    const float x[1] = {1};
    float y[128];
    net.evaluator()(x, y);
    CHECK(std::isnan(y[0]));
    CHECK(y[1] == -1);
  });
}

TEST_CASE("cpu: an evaluator takes C arrays, std::arrays and pointers, even in place") {
  const auto net = nn::build<nn::Sequential<nn::Linear<70, 70>>>(nn::Cpu{});
  const auto evaluate = net.evaluator();
  std::array<float, 70> sample{1, 2, 3};
  static_assert(std::is_trivially_copyable_v<decltype(evaluate)> && noexcept(evaluate(sample, sample)));
  float apart[70];
  evaluate(sample, apart);
  evaluate(sample.data(), sample);
  CHECK(std::equal(sample.begin(), sample.end(), apart));
}

}  // namespace
}  // namespace cpu_tests::network_test
