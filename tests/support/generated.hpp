#pragma once

#include <tuple>

#include "parity.hpp"

// Networks and row counts that nobody chose. A seed fixes them.

namespace generated {

constexpr int draw(int seed, int which, int count) {
  return static_cast<int>(nn::detail::Random(seed).bits(which) % static_cast<unsigned>(count));
}

// Half are next to a multiple of 16, where tiles and vectors end.
constexpr int width(int seed, int position) {
  const int any = 2 + draw(seed, 10 + position, draw(seed, 0, 2) == 0 ? 40 : 150);
  return draw(seed, 20 + position, 2) == 0 ? any : (any / 16 + 1) * 16 - 1 + any % 3;
}

using Activations = std::tuple<nn::Relu, nn::LeakyRelu, nn::ClippedRelu, nn::Elu, nn::Tanh, nn::Sigmoid,
                               nn::Silu, nn::Softplus, nn::Gelu, nn::GeluTanh, nn::Sine, Squareplus>;

template <int Seed, int Position>
using Activation =
    std::tuple_element_t<draw(Seed, 30 + Position, std::tuple_size_v<Activations>), Activations>;

// Only the first layer may lack a bias: behind a Relu, such a layer can sit on the next corner for any input.
template <int Seed, int Position>
using Linear = nn::Linear<width(Seed, Position), width(Seed, Position + 1), Position != 0 || Seed % 3 != 0>;

template <int Seed, int Position = 1 + draw(Seed, 1, 3)>
struct UpTo {
  using Model = nn::Sequential<typename UpTo<Seed, Position - 1>::Model, Activation<Seed, Position - 1>,
                               Linear<Seed, Position>>;
};

template <int Seed>
struct UpTo<Seed, 0> {
  using Model = Linear<Seed, 0>;
};

template <int Seed>
using Precision = std::tuple_element_t<Seed % 4, std::tuple<nn::f32, nn::f16, nn::bf16, nn::f64>>;

// Views whose rows, offsets and strides are drawn, with NaN between their rows.
template <int Seed, class Device>
void check_views(const Device& device, int count) {
  using Model = typename UpTo<Seed>::Model;
  using T = Precision<Seed>;
  using R = nn::Real<T>;
  auto net = nn::build<Model, T>(device, {.seed = 7});
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{.learning_rate = 0});
  const reference::Network want(net);
  for (int turn = 0; turn < count; ++turn) {
    const auto drawn = [&](int which, int range) {
      return Index{draw(Seed, 100 + 10 * turn + which, range)};
    };
    const Index rows = 20 + drawn(0, 120);
    std::vector<nn::Batch<R, 1, Device>> memory;
    const auto laid = [&]<int Width>(const Values& values, int which) {
      const Index offset = drawn(which, 5);
      const Index stride = Width + drawn(which + 1, 9);
      Values all(offset + rows * stride, not_a_number);
      for (Index row = 0; row < rows; ++row)
        std::copy_n(&values[row * Width], Width, &all[offset + row * stride]);
      return nn::view<Width>(device, memory.emplace_back(nn::upload<1, R>(device, all)).data() + offset, rows,
                             stride);
    };
    INFO("view ", turn, " of ", rows, " rows");
    const Values x = want.inputs_clear_of_corners(rows, Model::inputs);
    const Values t = uniform_values(rows * Model::outputs, 2, 0.5F, 1.5F);
    const auto laid_x = laid.template operator()<Model::inputs>(x, 1);
    const auto laid_t = laid.template operator()<Model::outputs>(t, 3);
    const Values want_y = want(x);
    trainer.step(laid_x, laid_t);
    CHECK(relative_error(values_of(net.gradients()),
                         want.backward(x, reference::mse(want_y, t).slopes).parameters) <=
          network_accuracy<T>);
    net.predict(laid_x, laid_t);
    CHECK(relative_error(values_of(laid_t), want_y) <= network_accuracy<T>);
  }
}

template <int Seed, int Views = 1, class Device>
void check(const Device& device) {
  INFO("seed ", Seed);
  check_parity<typename UpTo<Seed>::Model, Precision<Seed>>(device,
                                                            {2 + draw(Seed, 2, 30), 32 + draw(Seed, 3, 150)});
  check_views<Seed>(device, Views);
}

}  // namespace generated
