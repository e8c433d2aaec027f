#include <doctest/doctest.h>

#include <nnlayers/cuda/fused/sweeps.hpp>

#include "support/skip_models.hpp"

namespace route_test {

using namespace skip_models;
using detail::fused_sweeps;
using detail::may_fuse;
using detail::Route;

TEST_CASE("fields with skips and encodings fuse") {
  CHECK(fused_sweeps<Image, f16, true>.count == 1);
  CHECK(fused_sweeps<Image, f16, false>.count == 1);
  CHECK(fused_sweeps<Image, f32, true>.count > 0);
  CHECK(fused_sweeps<Distance, bf16, true>.count > 0);
  CHECK(fused_sweeps<Distance, bf16, false>.count > 0);
  CHECK(fused_sweeps<Ragged, f32, false>.count == 1);
}

TEST_CASE("a sweep may end inside a skip") {
  const std::size_t cut = fused_sweeps<Nested, f16, true>.cuts[1];
  REQUIRE(cut > 0);
  CHECK(detail::fused_network<Nested, f16>.layers[cut - 1].skipping > 0);
}

TEST_CASE("other shapes are left to the general plan") {
  CHECK(!may_fuse<Image, f64>());
  CHECK(!may_fuse<FrequencyEncoding<2, 4>, f16>());
  CHECK(!may_fuse<Sequential<Linear<2, 2>, FrequencyEncoding<2, 4>, Linear<16, 1>>, f16>());
  CHECK(!may_fuse<Sequential<Tanh, FrequencyEncoding<2, 4>, Linear<16, 1>>, f16>());
  CHECK(!may_fuse<Residual<Sequential<LayerNorm<8>, Linear<8, 8>>>, f16>());
  CHECK(!may_fuse<Residual<Concat<Linear<8, 3>, Linear<8, 5>>>, f16>());
  CHECK(!may_fuse<Residual<Mlp<Relu, 100000, 100000, 100000>>, f16>());
}

TEST_CASE("an activation keeps no slopes if the next layer's input holds its outputs") {
  const auto& image = Route<Image>::table;
  CHECK(image.joints[2].slope_columns == 0);
  CHECK(image.moves[image.joints[2].first].outputs_at == 40 / 8);
  using Added = Sequential<Residual<Sequential<Linear<20, 20>, Relu>>, Linear<20, 1>>;
  CHECK(Route<Added>::table.joints[1].slope_columns == 32);
}

TEST_CASE("the budget counts every slope that a joint keeps") {
  using Six = Sequential<Sine, Sine, Sine, Sine, Sine, Sine>;
  using Deep = Residual<Sequential<Linear<64, 64>, Six, Six, Six>>;
  CHECK(detail::fused_network<Deep, bf16>.slope_columns.back() == 18 * 64);
}

}  // namespace route_test
