#include "sweep.hpp"

PLAN_TEST("sweep: two layers of 64 in f32") { sweep_rows<nn::Mlp<nn::Relu, 32, 64, 64, 3>, float>(device); }

PLAN_TEST("sweep: layers of 96 in f32") { sweep_rows<nn::Mlp<nn::Silu, 3, 96, 96, 40>, float>(device); }

PLAN_TEST("sweep: layers of 256 in f32") { sweep_rows<nn::Mlp<nn::Relu, 23, 256, 256, 1>, float>(device); }

PLAN_TEST("sweep: small layers behind a deep one in f32") {
  sweep_rows<nn::Mlp<nn::Gelu, 600, 30, 24, 24, 5>, float>(device);
}

PLAN_TEST("sweep: small and large layers in turn in f32") {
  sweep_rows<nn::Mlp<nn::Tanh, 9, 40, 300, 20, 290>, float>(device);
}
