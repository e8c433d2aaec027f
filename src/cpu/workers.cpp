#include "workers.hpp"

#include <pthread.h>

#include <chrono>
#include <exception>
#include <functional>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

// The pool's fences only keep it from missing a wake-up. Our data is ordered by the atomics below, which
// ThreadSanitizer follows.
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"
#endif
#if __has_include(<Eigen/ThreadPool>)
#include <Eigen/ThreadPool>
#else
#include <unsupported/Eigen/CXX11/ThreadPool>
#endif

namespace nnlayers::detail::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// About 8 us with AVX-512: several times the cost of handing a task, and its data, to a waiting core.
constexpr double least_task_work = 1e6;
// Waking a thread costs the caller a system call, which a lone task shorter than this would not repay.
constexpr double least_work_to_wake = 8e6;
// A thread waits this long for the next task before it goes back to the pool to sleep.
constexpr auto patience = std::chrono::microseconds(200);

// Spins until `done()`, or `give_up()`. Yields now and then, in case the awaited thread needs this core.
template <class Done, class GiveUp>
bool spin_until(Done done, GiveUp give_up) {
  constexpr unsigned spins_between_yields = 512;
  for (unsigned spins = 1; !done(); ++spins) {
#ifdef __x86_64__
    _mm_pause();
#else
    asm volatile("yield");
#endif
    if (spins % spins_between_yields != 0) continue;
    if (give_up()) return false;
    std::this_thread::yield();
  }
  return true;
}

// A forked child counts one more than its parent.
int generation() {
  static int forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

// A thread that the system refuses is left out, since the caller takes its tasks.
struct OptionalThreads : Eigen::StlThreadEnvironment {
  struct EnvThread {
    std::jthread thread;
  };

  std::atomic<int>* running = nullptr;

  // NOLINTNEXTLINE(readability-identifier-naming): Eigen's name
  EnvThread* CreateThread(std::function<void()> work) const {
    try {
      auto* made = new EnvThread{std::jthread([work = std::move(work), running = running] {
        work();
        --*running;
      })};
      ++*running;
      return made;
    } catch (const std::system_error&) {
      return new EnvThread;
    }
  }
};

}  // namespace

class Workers::Team {
 public:
  explicit Team(int threads)
      : seats_(threads), pool_(threads - 1, /*allow_spinning=*/false, {{}, &running_}) {}
  ~Team() {
    closing_ = true;
    // The pool's own end would wait for threads that never started. One that is falling asleep can miss a
    // call.
    do {
      pool_.Cancel();
      std::this_thread::yield();
    } while (running_ > 0);
  }

  // A forked child has the pool, but none of its threads.
  bool is_inherited() const { return generation_ != generation(); }

  // Returns what the first task to throw threw, once all have ended. Users' losses and functors may.
  std::exception_ptr run(const Job& job) noexcept {
    const int tasks = job.split.tasks;
    job_ = job;
    for (int task = 1; task < tasks; ++task) seats_[task].state.store(offered, std::memory_order_release);
    if (job.split.work >= least_work_to_wake * tasks || Clock::now() - last_finish_ < patience) {
      for (int task = 1; task < tasks; ++task) summon(task);
    }
    perform(0);
    for (int task = 1; task < tasks; ++task) try_task(task);
    for (int task = 1; task < tasks; ++task) {
      spin_until([&] { return seats_[task].state.load(std::memory_order_acquire) == idle; },
                 [] { return false; });
    }
    last_finish_ = Clock::now();
    std::exception_ptr first;
    for (int task = tasks - 1; task >= 0; --task) {
      if (seats_[task].thrown) first = std::exchange(seats_[task].thrown, nullptr);
    }
    return first;
  }

 private:
  enum State { idle, offered, taken };

  // One thread attends each seat, so a task's data is in the same cache from one job to the next.
  struct alignas(128) Seat {
    std::atomic<State> state = idle;
    std::atomic<bool> attended = false;
    std::exception_ptr thrown;
  };

  void summon(int task) {
    if (seats_[task].attended) return;
    seats_[task].attended = true;
    pool_.Schedule([this, task] { attend(task); });  // small enough for std::function to hold in place
  }

  void attend(int task) noexcept {
    const FloatMode mode;
    for (;;) {
      const auto deadline = Clock::now() + patience;
      if (!spin_until([&] { return try_task(task); }, [&] { return closing_ || Clock::now() > deadline; }))
        break;
    }
    seats_[task].attended = false;
    try_task(task);  // offered just now by a caller that saw the seat attended
  }

  bool try_task(int task) {
    std::atomic<State>& state = seats_[task].state;
    State expected = offered;
    if (state.load(std::memory_order_relaxed) != offered ||
        !state.compare_exchange_strong(expected, taken, std::memory_order_acquire)) {
      return false;
    }
    perform(task);
    state.store(idle, std::memory_order_release);
    return true;
  }

  void perform(int task) {
    try {
      job_.call(job_.body, {task, job_.split.tasks});
    } catch (...) {
      seats_[task].thrown = std::current_exception();
    }
  }

  int generation_ = generation();
  Job job_{};
  Clock::time_point last_finish_;
  std::atomic<bool> closing_ = false;
  std::atomic<int> running_ = 0;
  std::vector<Seat> seats_;
  Eigen::ThreadPoolTempl<OptionalThreads> pool_;  // last, so that its threads are joined first
};

Workers::Workers(int threads) : threads_(threads) {}
Workers::~Workers() { abandon_inherited_team(); }

Split Workers::split(double work, Index pieces) const {
  const double most = static_cast<double>(std::min<Index>(threads_, pieces));
  return {static_cast<int>(std::max(1.0, std::min(most, work / least_task_work))), work};
}

void Workers::abandon_inherited_team() {
  if (team_ != nullptr && team_->is_inherited())
    std::ignore = team_.release();  // its end would wait for ever
}

Workers::Claim Workers::claim_team() {
  Claim claim(busy_.exchange(true, std::memory_order_acquire) ? nullptr : &busy_,
              [](std::atomic<bool>* busy) { busy->store(false, std::memory_order_release); });
  if (claim == nullptr) return claim;
  abandon_inherited_team();
  if (team_ == nullptr) team_ = std::make_unique<Team>(threads_);
  return claim;
}

void Workers::start() { claim_team(); }

void Workers::run_job(const Job& job) {
  if (const Claim claim = claim_team()) {
    if (const std::exception_ptr thrown = team_->run(job)) std::rethrow_exception(thrown);
  } else {
    for (int task = 0; task < job.split.tasks; ++task) job.call(job.body, {task, job.split.tasks});
  }
}

}  // namespace nnlayers::detail::cpu
