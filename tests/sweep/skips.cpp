#include "support/whole_plan.hpp"

#ifdef GPU_TEST

using namespace skip_models;

GPU_TEST("sweep: the image's field, fused") {
  check_whole_plan<Image, bf16>(test_gpu(), {63, 200});
  check_whole_plan<Image, f32>(test_gpu(), {63, 200});
}

GPU_TEST("sweep: residual blocks, fused") {
  check_whole_plan<Distance, f16>(test_gpu(), {1, 65, 200});
  check_whole_plan<Distance, f32>(test_gpu(), {1, 65, 200});
}

GPU_TEST("sweep: skips that span sweeps, fused") { check_whole_plan<Nested, f16>(test_gpu(), {17, 200}); }

GPU_TEST("sweep: skips at the ends, fused") {
  check_whole_plan<Ragged, f16>(test_gpu(), {1, 200});
  check_whole_plan<Residual<Sequential<Mlp<Squareplus, 21, 33, 21>, Relu>>, bf16>(test_gpu(), {1, 200});
}

GPU_TEST("sweep: two branches, and a skip after a skip, fused") {
  using Branches =
      Sequential<Tanh, Linear<5, 11>,
                 Concat<Sequential<Linear<11, 3>, Tanh>, Sequential<Linear<11, 19>, Elu>>,
                 Concat<Identity, Sequential<Linear<22, 20>, Tanh>>, Residual<Linear<42, 42>>, Linear<42, 2>>;
  check_whole_plan<Branches, f32>(test_gpu(), {1, 200});
}

GPU_TEST("sweep: an encoding of many inputs, fused") {
  check_whole_plan<Sequential<FrequencyEncoding<11, 3>, Tanh, Mlp<Relu, 66, 20, 4>>, f16>(test_gpu(),
                                                                                          {1, 200});
}

GPU_TEST("sweep: a first layer that streams, before a skip") {
  using Wide = Sequential<Linear<901, 128>, Tanh, Residual<Mlp<Tanh, 128, 30, 128>>, Linear<128, 7>>;
  static_assert(nn::detail::fused_network<Wide, f16>.streams);
  const nn::Cuda device = test_gpu();
  const reference::Network want(nn::build<Wide, f16>(nn::Cpu{}));
  auto parameters = nn::upload<1, float>(device, want.parameters);
  const nn::detail::WholePlan<Wide, f16, nn::Cuda> plan(device, parameters.data());
  REQUIRE(plan.infers());
  const Values x = uniform_values(130 * 901, 1);
  auto y = nn::zeros<7>(device, 130);
  plan.predict(nn::upload<901, float>(device, x).matrix(), y.matrix());
  CHECK(relative_error(values_of(y), want(x)) <= network_accuracy<f16>);
}

#endif
