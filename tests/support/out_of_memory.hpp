#pragma once

#include "values.hpp"

namespace out_of_memory {

using Dense = nn::Mlp<nn::Relu, 6, 40, 3>;
using Mixed = nn::Sequential<nn::Linear<6, 20>, nn::BatchNorm<20>, nn::Dropout,
                             nn::Residual<nn::Mlp<nn::Gelu, 20, 30, 20>>, nn::Linear<20, 3>>;

// Repeats a call under a rising limit, so that each of its allocations fails in turn. Returns the failures.
template <class Call>
int fail_each_allocation(nn::Pool& pool, std::size_t rise, Call call) {
  pool.trim();
  int failures = 0;
  for (std::size_t limit = pool.statistics().bytes_held;; limit += rise, ++failures) {
    pool.set_limit(limit);
    const std::string error = error_of(call);
    pool.set_limit(nn::Pool::unlimited);
    if (error.empty()) return failures;
    REQUIRE_MESSAGE(mentions(error, {"limit"}), error);
  }
}

// Each stage of some training is given to `attempt`. Returns the outputs after it all.
template <class Model, class Device, class Attempt>
Values train(const Device& device, Attempt attempt) {
  const auto x = nn::upload<6, float>(device, uniform_values(600, 1));
  const auto t = nn::upload<3, float>(device, uniform_values(300, 2));
  auto net = nn::build<Model>(device);
  nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
  attempt(device.pool(), [&] { trainer.step(x, t); });
  attempt(device.pool(), [&] { trainer.fit(x, t, {.batch_size = 30}); });
  trainer.set_clipping({.norm = 0.1});
  attempt(device.pool(), [&] { trainer.step(x, t); });
  attempt(device.pool(), [&] { (void)trainer.evaluate(x, t); });
  attempt(device.pool(), [&] { net = net.clone(); });
  return values_of(net(x));
}

// `new_device` makes one with an empty pool.
template <class Model, class NewDevice>
void check(NewDevice new_device, std::size_t rise) {
  int failures = 0;
  const Values interrupted = train<Model>(
      new_device(), [&](nn::Pool& pool, auto call) { failures += fail_each_allocation(pool, rise, call); });
  CHECK(failures > 0);
  CHECK(interrupted == train<Model>(new_device(), [](nn::Pool& /*pool*/, auto call) { call(); }));
}

}  // namespace out_of_memory
