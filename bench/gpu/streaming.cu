// Times `fit` on host data, beside its parts alone: copying the rows, packing and copying them, and training
// on the card's.

#include <cstdio>

#include "timing.cuh"

namespace {

constexpr int outputs = 4;
constexpr std::size_t run_bytes = std::size_t{1} << 24;
constexpr Index runs = 64;
constexpr int repeats = 5;  // after one to warm up

template <int Inputs, class Device>
struct Data {
  nn::Batch<float, Inputs, Device> x;
  nn::Batch<float, outputs, Device> targets;
};

template <int Width>
nn::Batch<float, Width, nn::Cpu> on_host(const nn::Cpu& host, const nn::Batch<float, Width, nn::Cuda>& from) {
  nn::Batch<float, Width, nn::Cpu> to(host, from.rows());
  nn::fill(to, 0);  // all the threads share the page faults
  nn::detail::download_into(from.device(), to.data(), from.matrix());
  return to;
}

template <class Call>
double median_milliseconds(Call call) {
  call();
  std::array<double, repeats> times{};
  for (double& time : times) {
    const nn::detail::Stopwatch stopwatch;
    call();
    time = 1000 * stopwatch.seconds();
  }
  std::sort(times.begin(), times.end());
  return times[repeats / 2];
}

// The best that the link can do: an epoch's bytes, from memory that is pinned already.
double time_copies(const nn::Cuda& device) {
  const auto pinned = device.context().pinned_pool().allocate(run_bytes);
  const auto on_card = device.pool().allocate(run_bytes);
  return median_milliseconds([&] {
    for (Index run = 0; run < runs; ++run) {
      nn::detail::check(cudaMemcpyAsync(on_card.as<void>(), pinned.as<void>(), run_bytes,
                                        cudaMemcpyHostToDevice, device.stream()),
                        "copy");
    }
    device.synchronize();
  });
}

template <int Inputs>
struct Bench {
  static constexpr Index rows = runs * run_bytes / (sizeof(float) * (Inputs + outputs));

  nn::Cuda device;
  nn::Cpu host;
  Data<Inputs, nn::Cuda> uploaded{random_batch<Inputs>(device, rows, 1),
                                  random_batch<outputs>(device, rows, 2)};
  Data<Inputs, nn::Cpu> kept{on_host(host, uploaded.x), on_host(host, uploaded.targets)};
  double copying = time_copies(device);

  template <int... Hidden>
  void compare(const char* name, Index batch_size, bool shuffle) const {
    const auto train = [&](const auto& data) {
      auto net = nn::build<nn::Mlp<nn::Relu, Inputs, Hidden..., outputs>, nn::f16>(device);
      nn::Trainer trainer(net, nn::Mse{}, nn::Adam{});
      const double time = median_milliseconds(
          [&] { trainer.fit(data.x, data.targets, {.batch_size = batch_size, .shuffle = shuffle}); });
      return std::pair(time, nn::download(net.parameters()));
    };
    const double fetching = median_milliseconds([&] {
      nn::detail::minibatches(device, kept.x, kept.targets, batch_size, shuffle, false)
          .for_each_run(nn::detail::Random(0), [](const auto&...) {});
      device.synchronize();
    });
    const auto [computing, wanted] = train(uploaded);
    const auto [streamed, found] = train(kept);
    require_agreement(name, found, wanted, 0);
    std::printf("| %s | %d | %s | %.1f | %.1f | %.1f | %.1f | %.0f%% |\n", name, static_cast<int>(batch_size),
                shuffle ? "yes" : "no", copying, fetching, computing, streamed,
                100 * std::max(copying, computing) / streamed);
    std::fflush(stdout);
  }
};

}  // namespace

int main() try {
  const Bench<256> bench;
  std::printf("\nMilliseconds for an f16 epoch of 1 GiB, from %s to %s\n\n", bench.host.name().c_str(),
              bench.device.name().c_str());
  std::puts(
      "| Network | Batch | Shuffled | Copy only | Pack and copy | Compute only | Streamed | Of the slower |");
  std::puts("|---|--:|---|--:|--:|--:|--:|--:|");
  bench.compare<64>("256-64-4", 8192, false);
  bench.compare<64>("256-64-4", 8192, true);
  bench.compare<64>("256-64-4", 256, true);
  bench.compare<2048, 2048>("256-2048-2048-4", 8192, true);
  const Bench<32> narrow;
  narrow.compare<64>("32-64-4", 16384, false);
  narrow.compare<64>("32-64-4", 16384, true);
} catch (const nn::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
