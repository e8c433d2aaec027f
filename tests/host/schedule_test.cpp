#include <doctest/doctest.h>

#include <vector>

#include <nnlayers/cuda/resident/schedule.hpp>
#include <nnlayers/nnlayers.hpp>

namespace schedule_test {

namespace nn = nnlayers;
using nn::detail::ResidentSchedule;

namespace {

template <class Model>
std::vector<int> leg_ends() {
  std::vector<int> ends;
  for (int move = 0; move < ResidentSchedule<Model>::moves; move = ends.back())
    ends.push_back(ResidentSchedule<Model>::all.at(static_cast<std::size_t>(move)).leg_end);
  return ends;
}

}  // namespace

TEST_CASE("a resident step has a barrier only after its large moves") {
  CHECK(leg_ends<nn::Mlp<nn::Relu, 17, 64, 64, 6>>() == std::vector{6});
  CHECK(leg_ends<nn::Mlp<nn::Relu, 23, 256, 256, 1>>() == std::vector{2, 6});
  CHECK(leg_ends<nn::Mlp<nn::Relu, 784, 256, 128, 10>>() == std::vector{1, 2, 6});
  CHECK(leg_ends<nn::Mlp<nn::Relu, 4, 8, 300>>() == std::vector{2, 3, 4});
}

TEST_CASE("blocks keep their own slopes only where no barrier comes before their use") {
  using Schedule = ResidentSchedule<nn::Mlp<nn::Relu, 8, 200, 100, 20, 5>>;
  CHECK_FALSE(Schedule::has_own_slopes<0>);
  CHECK_FALSE(Schedule::has_own_slopes<1>);
  CHECK(Schedule::has_own_slopes<2>);
  CHECK(Schedule::has_own_slopes<3>);
}

}  // namespace schedule_test
