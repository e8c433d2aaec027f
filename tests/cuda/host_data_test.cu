#include <atomic>
#include <cstring>
#include <numeric>

#include "support/values.hpp"

namespace {

using Model = nn::Sequential<nn::Linear<5, 3>>;

// What training leaves and reports, to compare bit for bit. The first rows serve for validation.
template <class X, class Labels>
Values outcome(const nn::Cuda& device, const X& x, const Labels& labels, Index batch_size, bool shuffle) {
  auto net = nn::build<Model>(device);
  nn::Trainer trainer(net, nn::CrossEntropy{}, nn::Sgd{.learning_rate = 0.1});
  const nn::History history =
      trainer.fit(x, labels,
                  {.epochs = 2,
                   .batch_size = batch_size,
                   .shuffle = shuffle,
                   .validation = {x.slice(0, x.rows() / 2), labels.slice(0, x.rows() / 2)}});
  Values found = values_of(net.parameters());
  for (const nn::Epoch& epoch : history) found.insert(found.end(), {epoch.loss, *epoch.validation_loss});
  found.push_back(trainer.evaluate(x.slice(1, 9), labels.slice(1, 9)));
  return found;
}

struct Data {
  explicit Data(Index rows) : inputs(uniform_values(rows * 5, 1)), labels(random_labels(rows, 3, 2)) {}

  template <class T, class Home>
  Values outcome_from(const Home& home, const nn::Cuda& device, Index batch_size, bool shuffle) const {
    return outcome(device, nn::upload<5, T>(home, inputs), nn::upload<1>(home, labels), batch_size, shuffle);
  }

  Values inputs;
  std::vector<nn::Label> labels;
};

}  // namespace

GPU_TEST("fit gives the same bits from host data as from the card's") {
  const nn::Cpu host;
  const Data data(8195);
  const auto check = [&](PlanKind plan, Index batch_size, bool shuffle) {
    INFO("plan ", static_cast<int>(plan), ", batch size ", batch_size, ", shuffle ", shuffle);
    const nn::Cuda device = test_gpu(plan);
    CHECK(data.outcome_from<float>(host, device, batch_size, shuffle) ==
          data.outcome_from<float>(device, device, batch_size, shuffle));
  };
  check(PlanKind::fused, 1000, true);
  check(PlanKind::layerwise, 1000, false);
  check(PlanKind::layerwise, 10000, true);
  // Five runs, whose steps take far longer than their copies: one that came too soon would spoil them.
  check(PlanKind::resident, 2, true);
  check(PlanKind::resident, 2, false);
}

GPU_TEST("host data may have any stride, or be 16-bit") {
  const nn::Cpu host;
  const nn::Cuda device = test_gpu();
  const Data data(301);
  Fenced<float, 5, nn::Cpu> x(host, data.inputs);
  for (const bool shuffle : {false, true}) {
    CHECK(outcome(device, x.view(), nn::view<1>(host, data.labels.data(), 301), 32, shuffle) ==
          data.outcome_from<float>(device, device, 32, shuffle));
  }
  CHECK(data.outcome_from<nn::f16>(host, device, 32, true) ==
        data.outcome_from<nn::f16>(device, device, 32, true));
}

GPU_TEST("fit takes host data that the card has no room for") {
  const Data data(5'000'001);  // 120 MB
  const nn::Cuda small = test_gpu();
  const nn::Cuda ample = test_gpu();
  small.pool().set_limit(90 << 20);
  CHECK(mentions(error_of([&] { nn::zeros<5>(small, 5'000'001); }), {"limit"}));
  CHECK(data.outcome_from<float>(nn::Cpu{}, small, 50'000, true) ==
        data.outcome_from<float>(ample, ample, 50'000, true));
  CHECK(small.pool().statistics().bytes_in_use == 0);
}

TEST_CASE("cpu: a large parcel holds the right rows, whatever their width") {
  // Whole cache lines, whole 16-byte words, neither, and more than is fetched ahead.
  for (const Index width : {64, 36, 37, 1300, 2100}) {
    const Index rows = 1'100'000 / width;
    const Index all_rows = rows + 5;
    std::vector<int> data(all_rows * (width + 1));
    std::iota(data.begin(), data.end(), 0);
    const nn::detail::Matrix<const int> x{data.data() + 1, all_rows, width, width + 1};
    const nn::detail::Matrix<const int> labels{data.data(), all_rows, 1, width + 1};
    const nn::detail::Permutation order(all_rows, nn::detail::Random(1));
    for (const bool shuffle : {false, true}) {
      INFO("width ", width, ", shuffle ", shuffle);
      std::vector<int> want(rows * (width + 1) + 1, -1), got = want;
      std::vector<Index> list;
      for (Index row = 0; row < rows; ++row) {
        const Index source = list.emplace_back(shuffle ? order(row + 5) : row + 5);
        std::copy_n(x.row(source), width, &want[row * width]);
        want[rows * width + row] = labels(source, 0);
      }
      const auto at = [&](Index i) { return reinterpret_cast<std::byte*>(&got[i]); };
      nn::detail::Kernels<nn::Cpu>::pack(at(0), x, at(rows * width), labels, shuffle ? list.data() : nullptr,
                                         5, rows);
      CHECK((got == want));
    }
  }
}

GPU_TEST("parcels that several threads pack in pieces arrive whole") {
  constexpr Index pieces = 37;
  const nn::Cuda device;
  const nn::Cpu host({.threads = 5});
  std::vector<Index> found, want(200 * pieces);
  std::iota(want.begin(), want.end(), 0);
  const auto bytes = [](Index) { return pieces * sizeof(Index); };
  const auto on_threads = [&](const auto& work) { nn::detail::cpu::on_threads(host, pieces, work); };
  const auto pack = [&](Index parcel, Index piece, std::byte* to, const Index* /*list*/) {
    reinterpret_cast<Index*>(to)[piece] = parcel * pieces + piece;
  };
  const auto use = [&](Index, const std::byte* from) {
    std::ranges::copy(nn::download(nn::view<1>(device, reinterpret_cast<const Index*>(from), pieces)),
                      std::back_inserter(found));
  };
  nn::detail::convey_parcels(device, {200, bytes(0), pieces, bytes, on_threads, pack, use});
  CHECK((found == want));
}

GPU_TEST("an error in one of several packers stops them all, while lists are on their way") {
  constexpr Index pieces = 3;
  const nn::Cuda device;
  const nn::Cpu host({.threads = 5});
  const nn::detail::Permutation order(100 * pieces, nn::detail::Random(1));
  std::atomic<Index> wrong_rows = 0;
  Index used = 0;
  const auto bytes = [](Index) { return sizeof(Index); };
  const auto on_threads = [&](const auto& work) { nn::detail::cpu::on_threads(host, 5, work); };
  const auto pack = [&](Index parcel, Index piece, std::byte* /*to*/, const Index* list) {
    nn::detail::require(parcel != 40 || piece != 1, "pack", "failed");
    if (list[piece] != order(parcel * pieces + piece)) ++wrong_rows;
  };
  const auto use = [&](Index, const std::byte*) { ++used; };
  const nn::detail::Shuffle shuffle{&order, pieces,
                                    [](Index parcel) { return std::pair(parcel * pieces, +pieces); }};
  CHECK(mentions(error_of([&] {
                   nn::detail::convey_parcels(device,
                                              {100, bytes(0), pieces, bytes, on_threads, pack, use, shuffle});
                 }),
                 {"pack"}));
  CHECK(wrong_rows == 0);
  CHECK(used > 30);
  CHECK(used <= 40);
}

GPU_TEST("bad host data is refused") {
  const nn::Cpu host;
  const nn::Cuda device = test_gpu();
  Data data(40);
  data.labels[33] = 3;
  CHECK(mentions(error_of([&] { data.outcome_from<float>(host, device, 8, true); }), {"fit", "row 33"}));
  data.labels.resize(20);
  CHECK(mentions(error_of([&] { data.outcome_from<float>(host, device, 8, true); }), {"40 rows", "20"}));
}

GPU_TEST("parcels arrive in order, and an error in either function stops every thread") {
  const nn::Cuda device;
  Index arrived = 0;
  const auto convey = [&](Index bad_pack, Index bad_use) {
    const auto pack = [&](Index parcel, Index /*piece*/, std::byte* to, const Index* /*list*/) {
      nn::detail::require(parcel != bad_pack, "pack", "failed");
      std::memcpy(to, &parcel, sizeof parcel);
    };
    const auto bytes = [](Index) { return sizeof(Index); };
    const auto on_this_thread = [](const auto& work) { work(); };
    const auto use = [&](Index parcel, const std::byte* from) {
      nn::detail::require(parcel != bad_use, "use", "failed");
      arrived += nn::download(nn::view<1>(device, reinterpret_cast<const Index*>(from), 1))[0] == parcel;
    };
    arrived = 0;
    return error_of([&] {
      nn::detail::convey_parcels(device, {20, sizeof(Index), 1, bytes, on_this_thread, pack, use});
    });
  };
  CHECK(mentions(convey(7, -1), {"pack"}));
  CHECK(arrived == 7);
  CHECK(mentions(convey(-1, 5), {"use"}));
  CHECK(arrived == 5);
  CHECK(convey(-1, -1).empty());
  CHECK(arrived == 20);
}
