#include <numbers>
#include <numeric>

#include "support/reference.hpp"

namespace orthogonal_test {
namespace {

// Box and Muller's draws, then Gram-Schmidt one row at a time, twice over.
Values orthonormal_rows(int seed, Index rows, Index columns) {
  const nn::detail::Random random(seed);
  Values x(rows * columns);
  for (Index i = 0; i < rows * columns; ++i) {
    x[i] = std::sqrt(-2 * std::log1p(-random.fork(2).uniform(i))) *
           std::cos(std::numbers::pi * (2 * random.uniform(i) - 1));
  }
  for (Index i = 0; i < rows; ++i) {
    double* const row = &x[i * columns];
    for (Index turn = 0; turn < 2 * i; ++turn) {
      const double* const earlier = &x[turn % i * columns];
      const double along = std::inner_product(row, row + columns, earlier, 0.0);
      for (Index k = 0; k < columns; ++k) row[k] -= along * earlier[k];
    }
    const double length = std::sqrt(std::inner_product(row, row + columns, row, 0.0));
    for (Index k = 0; k < columns; ++k) row[k] /= length;
  }
  return x;
}

template <int Rows, int Columns>
void check_orthogonal() {
  for (int seed = 0; seed < 10; ++seed) {
    INFO(Rows, " x ", Columns, ", seed ", seed);
    const auto net = nn::build<nn::Sequential<nn::Linear<Columns, Rows>>, double>(
        nn::Cpu{}, {seed, nn::Initialiser::orthogonal});
    CHECK(relative_error(values_of(nn::weight<0>(net)), orthonormal_rows(seed, Rows, Columns)) <=
          full_accuracy<double>);
  }
}

}  // namespace

TEST_CASE("an orthogonal weight is the plain Gram-Schmidt of its seed's normal draws") {
  check_orthogonal<1, 1>();
  check_orthogonal<8, 8>();
  check_orthogonal<21, 70>();
  check_orthogonal<131, 131>();
}

}  // namespace orthogonal_test
