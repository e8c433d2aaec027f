#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <vector>

#include <nnlayers/core/random.hpp>

namespace random_test {
namespace {

using nnlayers::Index;

std::vector<Index> shuffled(Index size, std::uint64_t seed) {
  const nnlayers::detail::Permutation order(size, nnlayers::detail::Random(seed));
  std::vector<Index> rows(size);
  for (Index i = 0; i < size; ++i) rows[i] = order(i);
  return rows;
}

}  // namespace

TEST_CASE("a shuffle holds every row once") {
  for (const Index size : {1, 2, 63, 64, 65, 9051}) {
    std::vector<Index> rows = shuffled(size, 1);
    std::sort(rows.begin(), rows.end());
    CHECK((rows.front() == 0 && rows.back() == size - 1));
    CHECK(std::adjacent_find(rows.begin(), rows.end()) == rows.end());
  }
}

TEST_CASE("every order of four rows is about equally likely") {
  std::map<std::vector<Index>, int> counts;
  for (std::uint64_t seed = 0; seed < 24000; ++seed) ++counts[shuffled(4, seed)];
  CHECK(counts.size() == 24);
  for (const auto& entry : counts) CHECK(std::abs(entry.second - 1000) < 155);  // five standard deviations
}

TEST_CASE("a permutation gives the same order many positions at a time") {
  for (const Index size : {50, 65, 4097}) {
    const nnlayers::detail::Permutation order(size, nnlayers::detail::Random(3));
    Index found[64];
    order.fill(found, size - 47, 47);
    for (int i = 0; i < 47; ++i) CHECK(found[i] == order(size - 47 + i));
  }
}

}  // namespace random_test
