#include <thread>

#include "support/graph.hpp"
#include "support/reference.hpp"

namespace stream_test {
namespace {

using Model = nn::Mlp<nn::Tanh, 6, 200, 200, 3>;

struct Stream {
  Stream() { REQUIRE(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking) == cudaSuccess); }
  ~Stream() { cudaStreamDestroy(handle); }
  cudaStream_t handle = nullptr;
};

struct Job {
  Job(const nn::Cuda& device, Index rows)
      : x(nn::upload<6, float>(device, uniform_values(rows * 6, 1))),
        t(nn::upload<3, float>(device, uniform_values(rows * 3, 2))),
        net(nn::build<Model>(device)),
        trainer(net, nn::Mse{}, nn::Adam{}) {}

  Values after_steps(int steps) {
    for (int step = 0; step < steps; ++step) trainer.step(x, t);
    return values_of(net.parameters());
  }

  nn::Batch<float, 6, nn::Cuda> x;
  nn::Batch<float, 3, nn::Cuda> t;
  nn::Network<Model, nn::Cuda> net;
  nn::Trainer<decltype(net), nn::Mse, nn::Adam> trainer;
};

// For inference, a small step and a large one.
template <class Of>
std::array<PlanKind, 3> plans(Of /*model*/, const nn::Cuda& device) {
  const auto net = nn::build<Of>(device);
  const auto& plan = nn::detail::NetworkAccess::state(net, "test")->plan;
  return {plan.inference_plan(), plan.training_plan(64), plan.training_plan(100000)};
}

}  // namespace

TEST_CASE("a card that is not there is an error that names it") {
  CHECK(mentions(error_of([] { nn::Cuda({.index = 4096}); }), {"Cuda", "4096"}));
}

GPU_TEST("the plan follows the shape and the rows, unless one is forced") {
  using enum PlanKind;
  using Narrow = nn::Mlp<nn::Tanh, 6, 32, 3>;
  CHECK(plans(Narrow{}, test_gpu(layerwise)) == std::array{layerwise, layerwise, layerwise});
  if (nn::detail::capability_of<Narrow>(test_gpu()) < 80) return;
  CHECK(plans(Narrow{}, test_gpu()) == std::array{fused, fused, fused});
  CHECK(plans(Narrow{}, test_gpu(resident)) == std::array{layerwise, resident, layerwise});
  CHECK(plans(nn::Mlp<nn::Tanh, 6, 64, 64, 3>{}, test_gpu())[1] == resident);
  CHECK(plans(Model{}, test_gpu()) == std::array{layerwise, resident, layerwise});
}

GPU_TEST("work runs on the user's stream, which may be destroyed before the batches") {
  std::optional<Job> job;
  {
    const Stream stream;
    const nn::Cuda device({.index = 0, .stream = stream.handle});
    CHECK(device.stream() == stream.handle);
    job.emplace(device, 100);
    CHECK(job->after_steps(2) == Job(nn::Cuda{}, 100).after_steps(2));
    job->trainer.step(job->x, job->t);
  }
  job.reset();
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(cudaGetLastError() == cudaSuccess);
}

GPU_TEST("a device destroyed during another stream's capture frees nothing that its kernels still use") {
  const Stream other;
  std::optional<Job> job(std::in_place, nn::Cuda{}, 20000);
  for (int step = 0; step < 10; ++step) job->trainer.step(job->x, job->t);
  REQUIRE(cudaStreamBeginCapture(other.handle, cudaStreamCaptureModeRelaxed) == cudaSuccess);
  job.reset();
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(other.handle, &graph) == cudaErrorStreamCaptureInvalidated);
  cudaGetLastError();
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

GPU_TEST("a device on cudaStreamPerThread serves the thread that made it, and refuses others") {
  Job job(nn::Cuda({.stream = cudaStreamPerThread}), 100);
  job.after_steps(1);
  std::string refusal;
  std::thread([&] { refusal = error_of([&] { job.trainer.step(job.x, job.t); }); }).join();
  CHECK(mentions(refusal, {"cudaStreamPerThread"}));
  CHECK(job.after_steps(1) == Job(nn::Cuda{}, 100).after_steps(2));
}

GPU_TEST("a block freed while another stream reads it is not reused too soon") {
  const Stream first, second;
  const nn::Cuda owner({.stream = first.handle}), user({.stream = second.handle});
  const Values values = uniform_values(1 << 22, 1);
  auto copied = nn::zeros<1>(user, 1 << 22);
  Job busy(user, 20000);
  {
    const auto source = nn::upload<1, float>(owner, values);
    for (int step = 0; step < 10; ++step) busy.trainer.step(busy.x, busy.t);
    nn::copy(copied, source);
  }
  const auto reuser = nn::zeros<1>(owner, 1 << 22);
  CHECK(values_of(copied) == values);
}

// Capture forbids waiting and allocating, so this also shows that a warm step does neither.
GPU_TEST("a captured step replays like ordinary ones, even after scratch memory grows and is trimmed") {
  for (const Index rows : {64, 5000}) {
    const nn::Cuda device;
    Job job(device, rows);
    job.trainer.reserve(rows);
    const Graph step(device, [&] { job.trainer.step(job.x, job.t); });
    step.replay();
    Job(device, 100000).after_steps(1);
    device.pool().trim();
    const auto bystander = nn::zeros<1>(device, 1 << 22);
    for (int i = 0; i < 4; ++i) step.replay();

    CHECK(job.trainer.steps() == 5);
    CHECK(job.after_steps(0) == Job(device, rows).after_steps(5));
    CHECK(values_of(bystander) == Values(1 << 22));
  }
}

GPU_TEST("a captured prediction sees later updates, and allocating in a capture is refused") {
  const nn::Cuda device;
  Job job(device, 300);
  auto y = job.net(job.x);
  const Graph predict(device, [&] {
    job.net.predict(job.x, y);
    CHECK(mentions(error_of([&] { (void)job.net(job.x); }), {"captured"}));
  });
  job.after_steps(3);
  predict.replay();
  CHECK(values_of(y) == values_of(job.net(job.x)));
}

GPU_TEST("a captured prediction reads and writes another device's 16-bit batches afresh") {
  const nn::Cuda device, loader;
  Job job(device, 300);
  auto x = nn::zeros<6, nn::f16>(loader, 300);
  auto y = nn::zeros<3, nn::f16>(loader, 300), want = nn::zeros<3, nn::f16>(loader, 300);
  job.net.predict(x, y);
  const Graph predict(device, [&] { job.net.predict(x, y); });
  nn::fill(x, 0.5);
  loader.synchronize();
  predict.replay();
  job.net.predict(x, want);
  CHECK(values_of(y) == values_of(want));
}

GPU_TEST("a capture keeps the order of several calls on a side stream") {
  const nn::Cuda device, side;
  const auto ones = nn::upload<1, float>(device, Values(1000, 1));
  auto y = nn::zeros<1>(device, 1000);
  const auto calls = [&] {
    nn::add(ones, ones, y, side);
    nn::scale(y, 2, y);
    nn::add(y, ones, y, side);
  };
  calls();
  const Graph graph(device, calls);
  nn::fill(y, 0);
  graph.replay();
  CHECK(values_of(y) == Values(1000, 5));
}

GPU_TEST("a network on a side stream joins a capture of its 16-bit batches' stream") {
  const nn::Cuda device, side, loader;
  Job job(side, 300), plain(side, 300);
  const auto x = nn::convert<nn::f16>(job.x, device);
  const auto t = nn::convert<nn::f16>(job.t, device);
  const auto loaded = nn::convert<nn::f16>(job.x, loader);
  auto y = nn::zeros<3, nn::f16>(device, 300), want = nn::zeros<3, nn::f16>(device, 300);
  for (Job* each : {&job, &plain}) each->trainer.step(x, t);
  job.net.predict(loaded, y);
  const Graph step(device, [&] { job.trainer.step(x, t); });
  const Graph predict(device, [&] {
    job.net.predict(loaded, y);
    CHECK_FALSE(loader.context().capturing());
  });
  side.pool().trim();
  step.replay();
  predict.replay();
  plain.trainer.step(x, t);
  plain.net.predict(loaded, want);
  CHECK(values_of(y) == values_of(want));
}

GPU_TEST("a capture refuses a result on a side stream, and a limit that would free memory") {
  const nn::Cuda device, side;
  Job job(side, 300);
  auto x = nn::convert<float>(job.x, device);
  const auto refuses = [&](auto call) {
    call();
    const Graph graph(device, [&] {
      nn::fill(x, 1);
      CHECK(mentions(error_of(call), {"captured"}));
    });
  };
  refuses([&] { (void)nn::add(x, x, side); });
  refuses([&] { (void)job.net(x); });
  refuses([&] { device.pool().set_limit(0); });
}

GPU_TEST("reserve covers fewer rows whose column sums take more bands") {
  const nn::Cuda device;
  auto net = nn::build<nn::Sequential<nn::LayerNorm<64>, nn::Linear<64, 10>>>(device);
  nn::Trainer trainer(net, nn::Mse{}, nn::Sgd{});
  const auto x = nn::zeros<64>(device, 70000);
  const auto t = nn::zeros<10>(device, 70000);
  trainer.reserve(70000);
  const auto before = device.pool().statistics().allocations;
  for (Index rows = 70000; rows > 0; rows -= 1488) trainer.step(x.slice(0, rows), t.slice(0, rows));
  CHECK(device.pool().statistics().allocations == before);
}

GPU_TEST("a graph can capture a copy between rows that overlap") {
  const nn::Cuda device;
  auto x = nn::upload<1, float>(device, Values{1, 2, 3, 4});
  const auto shift = [&] { nn::copy(x.slice(1, 3), x.slice(0, 3)); };
  shift();
  Graph(device, shift).replay();
  CHECK(values_of(x) == Values{1, 1, 1, 2});
}

GPU_TEST("host threads that share a device each get their own results") {
  const nn::Cuda device;
  const Values alone = Job(device, 3000).after_steps(20);
  std::vector<Values> results(3);
  std::vector<std::thread> threads;
  for (Values& result : results) threads.emplace_back([&] { result = Job(device, 3000).after_steps(20); });
  for (std::thread& thread : threads) thread.join();
  for (const Values& result : results) CHECK(result == alone);
}

GPU_TEST("offsets past 2^32 elements reach the last row, forward and backward") {
  const nn::Cuda device;
  constexpr Index stride = (Index{1} << 31) + 4;
  std::size_t free_bytes = 0, total_bytes = 0;
  cudaMemGetInfo(&free_bytes, &total_bytes);
  // Smaller cards still pass 2^32 bytes.
  const Index step = free_bytes > 12 * stride ? stride : stride / 4;
  nn::Batch<float, 1, nn::Cuda> memory(device, 2 * step + 6);
  const auto far = nn::view<6>(device, memory.data(), 3, step);
  Job near(device, 3), spread(device, 3);
  nn::copy(far, near.x);
  CHECK(relative_error(values_of(spread.net(far)), values_of(near.net(near.x))) <= full_accuracy<float>);
  spread.trainer.step(far, spread.t);
  near.after_steps(1);
  CHECK(relative_error(values_of(spread.net.gradients()), values_of(near.net.gradients())) <=
        full_accuracy<float>);
}

}  // namespace stream_test
