#include "sweep.hpp"

PLAN_TEST("sweep: five layers of 64 in f16") {
  sweep_rows<nn::Mlp<nn::Relu, 64, 64, 64, 64, 64, 64, 3>, nn::f16>(device);
}

PLAN_TEST("sweep: four layers of 128 in f16") {
  sweep_rows<nn::Mlp<nn::Relu, 32, 128, 128, 128, 128, 4>, nn::f16>(device);
}

PLAN_TEST("sweep: odd widths and a user's activation in f16") {
  sweep_rows<nn::Sequential<nn::Silu, nn::Mlp<Squareplus, 7, 97, 33>, nn::Sine,
                            nn::Linear<33, 70, nn::no_bias>, nn::Sigmoid>,
             nn::f16>(device);
}

PLAN_TEST("sweep: the widest layers that chain, in f16") {
  sweep_rows<nn::Mlp<nn::Silu, 301, 256, 250, 130, 61>, nn::f16>(device);
}

PLAN_TEST("sweep: a wide network in f16") {
  sweep_rows<nn::Mlp<nn::Gelu, 300, 260, 130, 10>, nn::f16>(device);
}
