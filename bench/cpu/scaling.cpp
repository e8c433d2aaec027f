// Times nnlayers alone: over thread counts, in bf16 against f32, one sample's latency, and denormal numbers.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <vector>

#include "our_runner.hpp"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds(Runner& runner, const Call& call, std::int64_t times) {
  const auto start = Clock::now();
  runner.repeat(call, times);
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / static_cast<double>(times);
}

struct Entrant {
  Runner& runner;
  Call call;
};

// The least time of each over several rounds. They take turns, so that other load on the machine hits all.
std::vector<double> least_times(const std::vector<Entrant>& entrants) {
  constexpr int rounds = 9;
  constexpr double round_microseconds = 5000;
  std::vector<double> least;
  least.reserve(entrants.size());
  for (const auto& [runner, call] : entrants) least.push_back(microseconds(runner, call, 1));
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < entrants.size(); ++i) {
      const auto times = 1 + static_cast<std::int64_t>(round_microseconds / least[i]);
      least[i] = std::min(least[i], microseconds(entrants[i].runner, entrants[i].call, times));
    }
  }
  return least;
}

template <class W>
struct Data {
  explicit Data(std::int64_t rows)
      : x(rows * W::widths.front()), y(rows * W::widths.back()), targets(y.size()), labels(rows) {
    const nn::detail::Random random(1);
    std::uint64_t draw = 0;
    for (float& value : x) value = static_cast<float>(2 * random.uniform(draw++) - 1);
    for (float& value : targets) value = static_cast<float>(random.uniform(draw++));
    for (nn::Label& label : labels) label = static_cast<nn::Label>(random.bits(draw++) % W::widths.back());
  }

  Call call(Mode mode, std::int64_t rows) {
    return {mode, rows, x.data(), W::classifies ? static_cast<void*>(labels.data()) : targets.data(),
            y.data()};
  }

  std::vector<float> x, y, targets;
  std::vector<nn::Label> labels;
};

template <class W>
void print_scaling(const W& workload, const std::vector<int>& thread_counts) {
  Data<W> data(std::max(workload.train_rows, workload.infer_rows));
  for (const Call& call :
       {data.call(Mode::infer, workload.infer_rows), data.call(Mode::train, workload.train_rows)}) {
    std::vector<std::unique_ptr<Runner>> runners;
    runners.push_back(std::make_unique<OurRunner<W, nn::bf16>>(nullptr, 1));
    for (const int threads : thread_counts)
      runners.push_back(std::make_unique<OurRunner<W>>(nullptr, threads));
    std::vector<Entrant> entrants;
    entrants.reserve(runners.size());
    for (const auto& runner : runners) entrants.push_back({*runner, call});
    const std::vector<double> times = least_times(entrants);
    std::printf("%-8s %-6s %6lld %10.1f", workload.name, call.mode == Mode::train ? "train" : "infer",
                static_cast<long long>(call.rows), times[1]);
    for (std::size_t i = 2; i < times.size(); ++i) std::printf(" %7.2fx", times[1] / times[i]);
    std::printf(" %7.2fx\n", times[1] / times[0]);
  }
}

// Each call is timed alone, so the figures include a reading of the clock.
template <class W>
void print_latency(const W& workload) {
  constexpr std::int64_t rows = 64;
  constexpr std::size_t calls = 50000;
  Data<W> data(rows);
  OurRunner<W> runner(nullptr, 1);
  const Call all = data.call(Mode::sample, rows);
  std::vector<double> times(calls);
  for (std::size_t i = 0; i < calls; ++i) {
    Call one = all;
    one.x += i % rows * W::widths.front();
    times[i] = microseconds(runner, one, 1);
  }
  std::sort(times.begin(), times.end());
  std::printf("%-8s %9.0f %9.0f\n", workload.name, 1e3 * times[calls / 2], 1e3 * times[calls - calls / 1000]);
}

template <class W>
void print_denormal_inputs(const W& workload) {
  constexpr std::int64_t rows = 64;
  Data<W> normal(rows), denormal(rows);
  for (float& value : denormal.x) value *= 1e-39F;
  std::printf("%-8s", workload.name);
  for (const Mode mode : {Mode::sample, Mode::infer, Mode::train}) {
    OurRunner<W> first(nullptr, 1), second(nullptr, 1);
    const auto times = least_times({{first, normal.call(mode, rows)}, {second, denormal.call(mode, rows)}});
    std::printf(" %9.2f", times[1] / times[0]);
  }
  std::printf("\n");
}

// Inputs of 0 give the first layer no gradient. Its moments stay 0 in one network, and decay in the other.
template <class W>
void print_decayed_moments(const W& workload) {
  constexpr std::int64_t rows = 8;
  constexpr std::int64_t steps_to_denormal = 1000;
  Data<W> data(rows);
  const Call call = data.call(Mode::train, rows);
  OurRunner<W> zero(nullptr, 1), decayed(nullptr, 1);
  decayed.repeat(call, 1);
  std::ranges::fill(data.x, 0);
  zero.repeat(call, steps_to_denormal);
  decayed.repeat(call, steps_to_denormal);
  const std::vector<double> times = least_times({{zero, call}, {decayed, call}});
  std::printf("%-8s %9.1f %9.1f\n", workload.name, times[0], times[1]);
}

}  // namespace
}  // namespace bench

int main() {
  const nnlayers::Cpu device;
  std::vector<int> thread_counts;
  for (int threads = 1; threads < device.threads(); threads *= 2) thread_counts.push_back(threads);
  thread_counts.push_back(device.threads());

  std::printf("%s\n\nMicroseconds on one thread in f32, then speed-ups on more threads, and on one in bf16\n",
              device.name().c_str());
  std::printf("%-15s %6s %10d", "", "rows", 1);
  for (std::size_t i = 1; i < thread_counts.size(); ++i) std::printf(" %8d", thread_counts[i]);
  std::printf(" %8s\n", "bf16");
  bench::for_each_workload([&](const auto& workload) { bench::print_scaling(workload, thread_counts); });

  std::printf("\nOne sample, in nanoseconds\n%-8s %9s %9s\n", "", "median", "99.9%");
  bench::for_each_workload([](const auto& workload) {
    if (workload.wanted.sample > 0) bench::print_latency(workload);
  });

  std::printf("\nTime with denormal inputs over that with normal ones\n%-8s %9s %9s %9s\n", "", "sample",
              "infer", "train");
  bench::for_each_workload([](const auto& workload) {
    if (workload.wanted.sample > 0) bench::print_denormal_inputs(workload);
  });

  std::printf("\nA step on 8 rows, in microseconds, by Adam's moments\n%-8s %9s %9s\n", "", "zero",
              "decayed");
  bench::for_each_workload([](const auto& workload) {
    if (workload.wanted.train > 0) bench::print_decayed_moments(workload);
  });
}
