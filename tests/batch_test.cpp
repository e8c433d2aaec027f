#include <array>
#include <numeric>

#include "support/values.hpp"

DEVICE_TEST("upload and download return the same values at any size") {
  // The largest passes through the staging buffers several times.
  for (const Index rows : {0, 1, 21, 22, 1000, 700001}) {
    const Values values = uniform_values(rows * 3, 1);
    const auto batch = nn::upload<3, float>(device, values);
    CHECK(batch.rows() == rows);
    CHECK(values_of(batch) == values);
    CHECK(nn::download(nn::upload<3>(device, values)) == values);
  }
}

DEVICE_TEST("download keeps elements whole when their size divides no buffer's") {
  std::vector<std::array<int, 3>> points(400001);
  for (int next = 0; auto& point : points) point = {next++, next++, next++};
  CHECK(nn::download(nn::upload<1>(device, points)) == points);
}

DEVICE_TEST("upload has finished with the host's memory when it returns") {
  std::vector<float> host(100000);
  std::vector<nn::Batch<float, 1, Device>> batches;
  for (int i = 0; i < 30; ++i) {
    std::fill(host.begin(), host.end(), static_cast<float>(i));
    batches.push_back(nn::upload<1>(device, host));
  }
  for (std::size_t i = 0; i < batches.size(); ++i)
    CHECK(values_of(batches[i]) == Values(host.size(), static_cast<double>(i)));
}

DEVICE_TEST("slices, columns and views name the same memory") {
  std::array<int, 12> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  auto batch = nn::upload<4, float>(device, numbers);
  CHECK(values_of(batch.slice(1, 1)) == Values{4, 5, 6, 7});
  CHECK(values_of(nn::columns<1, 2>(batch.slice(1, 2))) == Values{5, 6, 9, 10});
  CHECK(values_of(nn::view<1>(device, std::as_const(batch).data() + 3, 2, 8)) == Values{3, 11});
  CHECK(nn::columns<1, 2>(batch).stride() == 4);

  nn::copy(nn::columns<3, 1>(batch), nn::zeros<1>(device, 3));
  CHECK(values_of(batch) == Values{0, 1, 2, 0, 4, 5, 6, 0, 8, 9, 10, 0});
}

DEVICE_TEST("copy is right when the two sides overlap") {
  const Values values = uniform_values(100001, 1);
  auto batch = nn::upload<1, float>(device, values);
  nn::copy(batch.slice(1, 100000), batch.slice(0, 100000));
  CHECK(values_of(batch.slice(1, 100000)) == Values(values.begin(), values.end() - 1));
}

DEVICE_TEST("batches refuse sizes that do not agree, and name them") {
  auto batch = nn::zeros<3>(device, 5);
  CHECK(mentions(error_of([&] { nn::upload<3>(device, std::vector<float>(10)); }), {"upload", "10", "3"}));
  CHECK(mentions(error_of([&] { nn::copy(batch, nn::zeros<3>(device, 4)); }), {"copy", "5", "4"}));
  CHECK(mentions(error_of([&] { (void)batch.slice(4, 2); }), {"slice", "4", "2", "5"}));
  CHECK(mentions(error_of([&] { nn::view<3>(device, batch.data(), 2, 2); }), {"view", "2", "3"}));
  CHECK(mentions(error_of([&] { nn::zeros<3>(device, -1); }), {"-1"}));
  CHECK(mentions(error_of([&] { nn::zeros<3>(device, Index{1} << 62); }), {"4611686018427387904"}));
  CHECK(mentions(error_of([&] { nn::upload<1, nn::Label>(device, Values{1, 2.5}); }), {"upload", "2.5"}));
  CHECK(mentions(error_of([&] { nn::upload<1, nn::Label>(device, std::array{Index{1} << 32}); }),
                 {"4294967296"}));
}
