#pragma once

#include <atomic>
#include <memory>

#include <nnlayers/cpu/device.hpp>

#include "float_mode.hpp"
#include "range.hpp"

namespace nnlayers::detail::cpu {

// The cores that this process may use, by its affinity and its container's quota.
int usable_cores();

// How a job is divided. It depends only on the job and the thread count, and so do the results.
struct Split {
  int tasks = 1;
  double work = 0;  // in multiply-adds, or what takes as long
};

// Runs a job's tasks on the caller and on a pool of threads. The caller takes any task that no thread has
// begun, so it never waits for one that is asleep, descheduled or busy with another caller's job.
class Workers {
 public:
  explicit Workers(int threads);
  ~Workers();

  int threads() const { return threads_; }

  // As many tasks as `work` repays, but no more than `pieces`.
  Split split(double work, Index pieces) const;

  // Starts the threads, which otherwise happens on the first job that wants them.
  void start();

  // Calls `body(Task)` for each task, in the library's floating-point mode.
  template <class Body>
  void run(Split split, const Body& body) {
    const FloatMode mode;
    if (split.tasks == 1) return body(Task{});
    run_job({split, &body, [](const void* erased, Task task) { (*static_cast<const Body*>(erased))(task); }});
  }

  // Adds up what `body(Task)` returns, in task order.
  template <class Body>
  double sum(Split split, const Body& body) {
    double parts[most_threads];
    run(split, [&](Task task) { parts[task.index] = body(task); });
    double total = 0;
    for (int task = 0; task < split.tasks; ++task) total += parts[task];
    return total;
  }

 private:
  struct Job {
    Split split;
    const void* body;
    void (*call)(const void* body, Task task);
  };
  class Team;

  // While it lives, nobody else uses the team. Null if somebody does.
  using Claim = std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)>;

  Claim claim_team();
  void run_job(const Job& job);
  void abandon_inherited_team();

  int threads_;
  std::unique_ptr<Team> team_;
  std::atomic<bool> busy_ = false;
};

}  // namespace nnlayers::detail::cpu
