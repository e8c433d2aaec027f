// The CPU's threads in a process that forks, or is refused them. A program of its own, since it replaces
// pthread_create.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "cpu/support.hpp"

namespace {

int threads_left = 100;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*work)(void*),
                              void* argument) noexcept {
  static const auto create = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return threads_left-- > 0 ? create(thread, attributes, work, argument) : EAGAIN;
}

namespace cpu_tests {
namespace {

constexpr Index rows = 1 << 20;

bool adds_up(const nn::Cpu& device) {
  auto x = nn::zeros<4>(device, rows);
  nn::fill(x, 1);
  return nn::download(nn::add(x, x)) == std::vector<float>(4 * rows, 2);
}

template <class Body>
bool holds_in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST_CASE("a forked child starts threads of its own, and can destroy its parent's device") {
  std::optional<nn::Cpu> device(nn::Cpu({.threads = 4}));
  REQUIRE(adds_up(*device));
  for (const bool uses : {false, true}) {
    CHECK(holds_in_child([&] {
      threads_left = 3;
      const bool is_right = !uses || (adds_up(*device) && threads_left == 0);
      device.reset();
      return is_right;
    }));
  }
}

TEST_CASE("a device can end just as its threads fall asleep") {
  CHECK(holds_in_child([] {
    threads_left = 1 << 20;
    for (int round = 0; round < 2000; ++round)
      nn::build<nn::Linear<64, 64>>(nn::Cpu({.threads = 4})).reserve(4096);
    return threads_left == (1 << 20) - 3 * 2000;
  }));
}

TEST_CASE("a device works with the threads that the system grants") {
  for (const int granted : {0, 1, 2}) {
    CHECK(holds_in_child([&] {
      threads_left = granted;
      return adds_up(nn::Cpu({.threads = 4})) && threads_left < 0;
    }));
  }
}

}  // namespace
}  // namespace cpu_tests
