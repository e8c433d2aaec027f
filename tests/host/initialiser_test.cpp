#include <numeric>

#include "support/reference.hpp"

namespace initialiser_test {

// Weights are drawn on the host and uploaded, so they are the same on every device.

namespace {

using Model = nn::Mlp<nn::SineWith<std::ratio<30>>, 100, 300, 50>;
using nn::Initialiser;

auto built(Initialiser initialiser, double gain = 1, int seed = 1) {
  return nn::build<Model, double>(nn::Cpu{}, {seed, initialiser, gain});
}

double moment(const Values& values, int power) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [=](double sum, double x) { return sum + std::pow(x, power); }) /
         static_cast<double>(values.size());
}

}  // namespace

TEST_CASE("initialisers draw from PyTorch's and SIREN's distributions") {
  constexpr double uniform = 1.8, normal = 3;  // the fourth moment over the squared second
  const struct {
    Initialiser initialiser;
    double first_variance, last_variance, kurtosis;
  } table[] = {{Initialiser::pytorch, 1.0 / 300, 1.0 / 900, uniform},
               {Initialiser::xavier_uniform, 2.0 / 400, 2.0 / 350, uniform},
               {Initialiser::xavier_normal, 2.0 / 400, 2.0 / 350, normal},
               {Initialiser::he_uniform, 2.0 / 100, 2.0 / 300, uniform},
               {Initialiser::he_normal, 2.0 / 100, 2.0 / 300, normal},
               {Initialiser::siren, 1e-4 / 3, 2.0 / 300 / 900, uniform}};
  for (const auto& row : table) {
    INFO("initialiser ", static_cast<int>(row.initialiser));
    const auto net = built(row.initialiser, 2);
    const Values first = values_of(nn::weight<0>(net));
    // Each bound is about four standard errors.
    CHECK(std::abs(moment(first, 1)) <= 0.05 * std::sqrt(row.first_variance));
    CHECK(relative_error({moment(first, 2)}, {4 * row.first_variance}) <= 0.035);
    CHECK(relative_error({moment(values_of(nn::weight<2>(net)), 2)}, {4 * row.last_variance}) <= 0.05);
    CHECK(std::abs(moment(first, 4) / std::pow(moment(first, 2), 2) - row.kurtosis) <= 0.12);
    CHECK(values_of(nn::bias<0>(net)) == values_of(nn::bias<0>(built(Initialiser::pytorch))));
    CHECK(values_of(nn::weight<0>(built(row.initialiser, 2))) == first);
    CHECK(values_of(nn::weight<0>(built(row.initialiser, 2, 2))) != first);
  }
  CHECK(mentions(error_of([] { built(Initialiser::he_normal, infinity); }), {"gain", "inf"}));
}

TEST_CASE("normal draws are symmetric with the default seed too") {
  const Values draws = values_of(nn::weight<0>(built(Initialiser::he_normal, std::sqrt(50), 0)));
  // Four standard errors each.
  CHECK(std::abs(moment(draws, 1)) <= 0.025);
  CHECK(std::abs(moment(draws, 2) - 1) <= 0.035);
  CHECK(std::abs(moment(draws, 3)) <= 0.09);
}

TEST_CASE("an orthogonal weight has orthonormal rows if it is wide, and columns if it is tall") {
  const auto net = built(Initialiser::orthogonal, 2);
  for (const Values& vectors :
       {reference::transposed(values_of(nn::weight<0>(net)), 100), values_of(nn::weight<2>(net))}) {
    const std::size_t count = vectors.size() / 300;
    Values wanted(count * count);
    for (std::size_t i = 0; i < count; ++i) wanted[i * count + i] = 4;
    CHECK(relative_error(reference::times_transposed(vectors, vectors, 300), wanted) <=
          full_accuracy<double>);
  }
}

}  // namespace initialiser_test
