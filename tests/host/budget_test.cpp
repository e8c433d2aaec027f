#include <doctest/doctest.h>

#include <nnlayers/cuda/fused/sweeps.hpp>

namespace budget_test {

namespace nn = nnlayers;
using nn::detail::Chip;
using nn::detail::fused_network;
using nn::detail::fused_sweeps;

namespace {

using Field = nn::Mlp<nn::Relu, 32, 64, 64, 3>;
using Cache = nn::Mlp<nn::Relu, 64, 64, 64, 64, 64, 64, 3>;
using Deep = nn::Mlp<nn::Relu, 32, 128, 128, 128, 128, 4>;

}  // namespace

TEST_CASE("narrow networks fuse, in more sweeps as they grow or the card shrinks") {
  CHECK(fused_sweeps<Field, nn::f16, true>.count == 1);
  CHECK(fused_sweeps<Field, nn::f16, false>.count == 1);
  CHECK(fused_sweeps<Field, nn::f32, true>.count == 1);
  CHECK(fused_sweeps<Cache, nn::bf16, true>.count == 1);
  CHECK(fused_sweeps<Cache, nn::bf16, false>.count == 2);
  CHECK(fused_sweeps<Deep, nn::f16, true>.count > 1);
}

TEST_CASE("a network past a card's budget does not fuse, however large") {
  CHECK(!fused_network<Deep, nn::f16>.infers_within(Chip::scant_bytes));
  CHECK(fused_sweeps<Deep, nn::f16, false>.count == 0);
  CHECK(fused_sweeps<nn::Mlp<nn::Relu, 784, 256, 10>, nn::f16, true>.count == 0);
  CHECK(fused_sweeps<nn::Mlp<nn::Relu, 100000, 100000, 100000, 1>, nn::f32, true>.count == 0);
}

TEST_CASE("tiles share memory only when a barrier parts their uses") {
  nn::detail::TilePlaces<4> places;
  CHECK(places.take(100, 0, 2) == 0);
  CHECK(places.take(50, 2, 4) == 100);
  CHECK(places.take(100, 3, 5) == 0);
  CHECK(places.take(120, 4, 6) == 150);
  CHECK(places.bytes() == 270);
}

}  // namespace budget_test
