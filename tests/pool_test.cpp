#include "support/values.hpp"

namespace pool_test {
namespace {
using Model = nn::Mlp<nn::Relu, 20, 300, 5>;
}

DEVICE_TEST("the pool reuses freed blocks, counts them, and gives them back on trim") {
  nn::Pool& pool = device.pool();
  const nn::MemoryStatistics start = pool.statistics();
  for (Index rows = 1000; rows > 990; --rows) {
    const auto batch = nn::zeros<256>(device, rows);
    CHECK(pool.statistics().bytes_in_use >=
          start.bytes_in_use + sizeof(float) * static_cast<std::size_t>(batch.size()));
  }
  const nn::MemoryStatistics idle = pool.statistics();
  CHECK(idle.allocations == start.allocations + 1);
  CHECK(idle.reuses == start.reuses + 9);
  CHECK(idle.bytes_in_use == start.bytes_in_use);
  CHECK(idle.bytes_held > idle.bytes_in_use);
  pool.trim();
  CHECK(pool.statistics().bytes_held == start.bytes_in_use);
  CHECK(pool.statistics().peak_bytes_held == idle.bytes_held);
}

DEVICE_TEST("the pool keeps to its limit, trimming before it refuses") {
  device.pool().set_limit(1000000);
  nn::zeros<1>(device, 100000);
  const auto large = nn::zeros<1>(device, 249000);
  CHECK(mentions(error_of([&] { nn::zeros<1>(device, 2000); }), {"8000 bytes", "limit of 1000000"}));
  device.pool().set_limit(nn::Pool::unlimited);
  CHECK(values_of(nn::zeros<1>(device, 2000)) == Values(2000));
}

DEVICE_TEST("near its limit the pool reuses a block, and keeps it through a request that cannot fit") {
  device.pool().set_limit(1000000);
  nn::zeros<1>(device, 249000);
  const std::size_t allocations = device.pool().statistics().allocations;
  nn::zeros<1>(device, 249000);
  CHECK(mentions(error_of([&] { nn::zeros<1>(device, 300000); }), {"limit of 1000000"}));
  nn::zeros<1>(device, 249000);
  CHECK(device.pool().statistics().allocations == allocations);
}

DEVICE_TEST("a step that runs out of memory changes nothing") {
  auto net = nn::build<nn::Mlp<nn::Relu, 20, 700, 700, 5>>(device);
  nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
  const auto x = nn::upload<20, float>(device, uniform_values(2000 * 20, 1));
  const auto t = nn::zeros<5>(device, 2000);
  const Values before = values_of(net.parameters());
  device.pool().trim();
  device.pool().set_limit(device.pool().statistics().bytes_held);
  CHECK(mentions(error_of([&] { trainer.step(x, t); }), {"limit"}));
  CHECK(values_of(net.parameters()) == before);
  CHECK(trainer.steps() == 0);
  device.pool().set_limit(nn::Pool::unlimited);
  trainer.step(x, t);
  CHECK(trainer.steps() == 1);
}

DEVICE_TEST("memory stays flat over many networks, and the device survives an impossible request") {
  const auto use_a_network = [&] { (void)nn::build<Model>(device)(nn::zeros<20>(device, 10)); };
  use_a_network();
  const std::size_t held = device.pool().statistics().bytes_held;
  for (int i = 0; i < 1000; ++i) use_a_network();
  CHECK(device.pool().statistics().bytes_held == held);
  CHECK(mentions(error_of([&] { nn::zeros<1>(device, Index{1} << 50); }),
                 {"out of memory", "4503599627370496"}));
  CHECK(values_of(nn::zeros<1>(device, 3)) == Values(3));
}

DEVICE_TEST("after reserve, no step or prediction of any smaller size allocates") {
  auto net = nn::build<Model>(device);
  nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
  const auto x = nn::upload<20, float>(device, uniform_values(5000 * 20, 1));
  auto y = nn::zeros<5>(device, 5000);
  trainer.reserve(5000);
  net.reserve(5000);
  const std::size_t allocations = device.pool().statistics().allocations;
  for (const Index rows : {10, 5000, 1, 1500, 4999, 257}) {
    net.predict(x.slice(0, rows), y.slice(0, rows));
    trainer.step(x.slice(0, rows), y.slice(0, rows));
  }
  CHECK(device.pool().statistics().allocations == allocations);
}

DEVICE_TEST("a batch keeps its device's pool alive") {
  const auto batch = nn::upload<1, float>(Device{}, Values{1, 2, 3});
  CHECK(values_of(batch) == Values{1, 2, 3});
}

}  // namespace pool_test
