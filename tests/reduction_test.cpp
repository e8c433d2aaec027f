#include "support/user_types.hpp"

namespace reduction_test {
namespace {

template <class T, int Width, class Device>
Values summed(const Device& device, const Values& x) {
  auto sums = nn::upload<Width, T>(device, Values(Width, not_a_number));
  nn::column_sums(nn::upload<Width, T>(device, x), sums);
  return values_of(sums);
}

template <class T, int Width, class Device>
void check_column_sums(const Device& device, std::initializer_list<Index> row_counts) {
  for (const Index rows : row_counts) {
    INFO(rows, " rows of ", Width);
    const Values x = uniform_values(rows * Width, 1, 0);
    CHECK(relative_error(summed<T, Width>(device, x), reference::column_sums(x, Width)) <= full_accuracy<T>);
  }
}

template <int Width, class Device, class Loss, class Targets>
double mean_of(const Device& device, const Loss& loss, const Values& outputs, const Targets& targets) {
  auto mean = nn::zeros<1>(device, 1);
  nn::mean_loss(loss, nn::upload<Width, float>(device, outputs), targets, mean);
  return values_of(mean)[0];
}

}  // namespace

DEVICE_TEST("column sums of 1200 x 1000 are within 2e-4 of f64") {
  const Values x = uniform_values(1200 * 1000, 1, 0);
  CHECK(absolute_error(summed<float, 1000>(device, x), reference::column_sums(x, 1000)) <= 2e-4);
}

DEVICE_TEST("column sums match f64 at any size, a million rows included") {
  check_column_sums<float, 1>(device, {0, 1, 4099, 1 << 20});
  check_column_sums<float, 3>(device, {17, 100003});
  check_column_sums<float, 8>(device, {1 << 20});
  check_column_sums<float, 260>(device, {2, 129, 20000});
  check_column_sums<float, 40001>(device, {3, 70});
  check_column_sums<double, 12>(device, {0, 5, 100003});
  check_column_sums<double, 131>(device, {1000});
}

DEVICE_TEST("column sums add to a strided output when asked") {
  const Values x = uniform_values(777 * 10, 1, 0);
  const Values start = uniform_values(10, 2);
  Fenced<float, 10, Device> input(device, x), sums(device, start);
  nn::column_sums(input.view(), sums.view(), nn::Write::add);
  CHECK(relative_error(values_of(sums.view()), reference::plus(reference::column_sums(x, 10), start)) <=
        full_accuracy<float>);
  CHECK(sums.fence_stands());
}

DEVICE_TEST("mean_loss matches f64 on short and long rows") {
  const auto check = [&]<int Width>(std::integral_constant<int, Width>, Index rows) {
    INFO(rows, " rows of ", Width);
    const Values y = uniform_values(rows * Width, 1, -4, 4);
    const Values t = uniform_values(rows * Width, 2);
    const auto labels = random_labels(rows, Width, 3);
    CHECK(relative_error({mean_of<Width>(device, nn::Mse{}, y, nn::upload<Width, float>(device, t))},
                         {reference::mse(y, t).loss}) <= full_accuracy<float>);
    CHECK(relative_error({mean_of<Width>(device, nn::CrossEntropy{}, y, nn::upload<1>(device, labels))},
                         {reference::cross_entropy(y, labels).loss}) <= full_accuracy<float>);
  };
  check(std::integral_constant<int, 2>{}, 1 << 20);
  check(std::integral_constant<int, 10>{}, 1);
  check(std::integral_constant<int, 10>{}, 4099);
  check(std::integral_constant<int, 1001>{}, 33);
}

DEVICE_TEST("mean_loss adds when asked, and is NaN for no rows") {
  const auto y = nn::upload<2, float>(device, Values{1, 2, 3, 4});
  const auto t = nn::zeros<2>(device, 2);
  auto mean = nn::upload<1, float>(device, Values{100});
  nn::mean_loss(nn::Mse{}, y, t, mean, nn::Write::add);
  CHECK(values_of(mean)[0] == 107.5);
  nn::mean_loss(nn::Mse{}, y.slice(0, 0), t.slice(0, 0), mean);
  CHECK(std::isnan(values_of(mean)[0]));
}

DEVICE_TEST("losses on logits neither overflow nor take log(0)") {
  const auto second_class = nn::upload<1>(device, std::vector<nn::Label>{1});
  CHECK(mean_of<3>(device, nn::CrossEntropy{}, {1000, 1001, -infinity}, second_class) ==
        doctest::Approx(-std::log(0.7310585786)).epsilon(1e-6));
  CHECK(mean_of<2>(device, nn::BinaryCrossEntropy{}, {200, -200},
                   nn::upload<2, float>(device, Values{1, 0})) == 0);
  CHECK(std::isnan(mean_of<3>(device, nn::CrossEntropy{}, {not_a_number, 1, 2}, second_class)));
}

DEVICE_TEST("mean_loss reports a label out of range and leaves its output") {
  auto labels = random_labels(5000, 10, 1);
  labels[4321] = 10;
  labels[4900] = -1;
  auto mean = nn::upload<1, float>(device, Values{7});
  const std::string error = error_of([&] {
    nn::mean_loss(nn::CrossEntropy{}, nn::zeros<10>(device, 5000), nn::upload<1>(device, labels), mean);
    device.synchronize();
  });
  CHECK(mentions(error, {"label 10", "row 4321", "10 classes"}));
  CHECK(values_of(mean)[0] == 7);
}

}  // namespace reduction_test
