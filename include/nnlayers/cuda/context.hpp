#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include <nnlayers/core/element.hpp>
#include <nnlayers/core/error.hpp>
#include <nnlayers/cuda/device.hpp>

namespace nnlayers::detail {

// Throws if a CUDA call failed, and clears the error so that the caller's next check does not meet it.
void check(cudaError_t status, std::string_view operation);

// Makes a card current for one scope.
class CurrentCard {
 public:
  explicit CurrentCard(int index) noexcept;
  CurrentCard(const CurrentCard&) = delete;
  CurrentCard& operator=(const CurrentCard&) = delete;
  ~CurrentCard();

 private:
  int to_restore_ = -1;
};

// The ways to run a network: see docs/architecture.md.
enum class PlanKind { fused, resident, layerwise };

struct Card {
  int index = 0;
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most that one block may have
  std::string name;
  bool launches_cooperatively = false;
  std::optional<PlanKind> forced_plan = {};

  bool allows(PlanKind plan) const { return forced_plan.value_or(plan) == plan; }
};

// Left by a kernel in host memory, and thrown by the next call that waits.
struct LabelFault {
  Index row = -1;
  Index classes = 0;
  Label label = 0;
};

// What some threads found while they scored rows and summed gradients.
template <class R>
struct alignas(2 * sizeof(R)) Tally {
  R loss = 0;
  bool bad_label = false;
  bool not_finite = false;

  NNL_HOST_DEVICE Tally operator+(const Tally& other) const {
    return {loss + other.loss, bad_label || other.bad_label, not_finite || other.not_finite};
  }
};

// Device memory in which the blocks of one kernel meet.
struct Rendezvous {
  static constexpr int most_blocks = 1024;

  unsigned arrivals;  // 0 between kernels
  Tally<double> tallies[most_blocks];
};

struct Grid {
  dim3 blocks;
  int threads = 0;
  std::size_t shared_bytes = 0;
  bool cooperative = false;  // all blocks run at once, so they may wait for one another
};

// Takes a download on the host, some whole elements at a time.
struct Receiver {
  std::size_t element_bytes;
  std::function<void(const void* elements, std::size_t count)> take;
};

class CudaMemory;
class Staging;

// What the copies of one `Cuda` share.
class CudaContext {
 public:
  explicit CudaContext(CudaOptions options);
  CudaContext(const CudaContext&) = delete;
  CudaContext& operator=(const CudaContext&) = delete;
  ~CudaContext();

  const Card& card() const { return card_; }
  cudaStream_t stream() const;
  Pool& pool() const { return *pool_; }
  // Host memory for copies. Pinning is slow, so it is kept from one use to the next.
  Pool& pinned_pool() const { return *pinned_pool_; }
  Rendezvous* rendezvous() const;
  LabelFault* label_fault() const;

  bool capturing() const;
  void synchronize();
  void upload(void* to, const void* host, std::size_t bytes);
  void download(const void* from, std::size_t bytes, const Receiver& receiver);

  // The compute capability, such as 90, that the kernel's code for this card was written for. It may be older
  // than the card's own.
  int compiled_for(const void* kernel);

  // Overlaps the launch with the kernel before it, where the code has the wait that makes this safe.
  void launch(const void* kernel, const Grid& grid, void** arguments);

  // For tests, before they build a network: run as on a card with less shared memory, or with one plan
  // wherever it can serve and layer by layer elsewhere.
  void limit_shared_bytes(int bytes);
  void force_plan(PlanKind plan) { card_.forced_plan = plan; }

 private:
  void throw_label_fault();

  Card card_;
  std::shared_ptr<CudaMemory> memory_;
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<Pool> pinned_pool_;
  std::unique_ptr<Staging> staging_;
  std::mutex mutex_;
  std::unordered_map<const void*, int> compiled_for_;
};

// Orders one stream's use of another's memory: the user waits for the owner's earlier work, and afterwards
// the owner waits for the user, so that it cannot reuse the memory too soon.
class SharedUse {
 public:
  SharedUse(const Cuda& user, const Cuda& owner, const char* operation) {
    if (&user.context() != &owner.context()) begin(user.context(), owner.context(), operation);
  }
  SharedUse(const SharedUse&) = delete;
  SharedUse& operator=(const SharedUse&) = delete;
  ~SharedUse() {
    if (event_ != nullptr) end();
  }

 private:
  void begin(CudaContext& user, CudaContext& owner, const char* operation);
  void end() noexcept;

  cudaStream_t user_ = nullptr;
  cudaStream_t owner_ = nullptr;
  cudaEvent_t event_ = nullptr;
  int card_ = 0;
};

}  // namespace nnlayers::detail
