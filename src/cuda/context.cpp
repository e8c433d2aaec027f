#include <nnlayers/cuda/context.hpp>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <nnlayers/math/losses.hpp>

#include "memory.hpp"
#include "staging.hpp"

namespace nnlayers::detail {
namespace {

Card find_card(Index index) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaGetLastError();
    fail("Cuda", "no usable driver or card for index ", index, ": ", cudaGetErrorString(status));
  }
  require(index >= 0 && index < count, "Cuda", "there is no card ", index, ": this machine has ", count);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, static_cast<int>(index)), "Cuda");
  return {.index = static_cast<int>(index),
          .multiprocessors = properties.multiProcessorCount,
          .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
          .name = properties.name,
          .launches_cooperatively = properties.cooperativeLaunch != 0};
}

// None unless the stream is being captured. Asking the legacy stream during another's capture fails,
// harmlessly.
std::optional<unsigned long long> capture_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  if (cudaStreamGetCaptureInfo(stream, &status, &id) != cudaSuccess) cudaGetLastError();
  return status == cudaStreamCaptureStatusActive ? std::optional(id) : std::nullopt;
}

// A graph cannot depend on work outside it, nor that on the graph; whoever replays it orders the two.
bool is_outside_capture(cudaStream_t owner, cudaStream_t user) {
  const std::optional<unsigned long long> capture = capture_of(user);
  return capture && capture != capture_of(owner);
}

}  // namespace

void check(cudaError_t status, std::string_view operation) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  const bool wrong_architecture = status == cudaErrorNoKernelImageForDevice;
  fail(operation, cudaGetErrorString(status),
       wrong_architecture ? "; add this card to CMAKE_CUDA_ARCHITECTURES and build again" : "");
}

// A failure here shows up in the call that the scope was opened for.
CurrentCard::CurrentCard(int index) noexcept {
  int current = index;
  cudaGetDevice(&current);
  if (current != index && cudaSetDevice(index) == cudaSuccess) to_restore_ = current;
}

CurrentCard::~CurrentCard() {
  if (to_restore_ >= 0) cudaSetDevice(to_restore_);
}

CudaContext::CudaContext(CudaOptions options)
    : card_(find_card(options.index)),
      memory_(std::make_shared<CudaMemory>(card_.index, options.stream)),
      pool_(std::make_shared<Pool>(memory_)),
      pinned_pool_(std::make_shared<Pool>(std::make_shared<PinnedHeap>())),
      staging_(std::make_unique<Staging>(stream())) {}

CudaContext::~CudaContext() { memory_->close(); }

cudaStream_t CudaContext::stream() const { return memory_->stream(); }
Rendezvous* CudaContext::rendezvous() const { return memory_->rendezvous(); }
LabelFault* CudaContext::label_fault() const { return memory_->label_fault(); }
bool CudaContext::capturing() const { return is_capturing(stream()); }
void CudaContext::limit_shared_bytes(int bytes) { card_.shared_bytes = std::min(card_.shared_bytes, bytes); }

void CudaContext::synchronize() {
  const CurrentCard current(card_.index);
  check(cudaStreamSynchronize(stream()), "synchronize");
  throw_label_fault();
}

void CudaContext::throw_label_fault() {
  const std::scoped_lock lock(mutex_);
  if (label_fault()->row < 0) return;
  const LabelFault fault = std::exchange(*label_fault(), {});
  fail_label("an earlier step or loss", fault.label, fault.row, fault.classes);
}

void CudaContext::upload(void* to, const void* host, std::size_t bytes) {
  require(!capturing(), "upload", "host data cannot be captured in a graph");
  const CurrentCard current(card_.index);
  staging_->upload(to, host, bytes);
}

void CudaContext::download(const void* from, std::size_t bytes, const Receiver& receiver) {
  require(!capturing(), "download", "cannot wait for a stream that is being captured");
  if (bytes == 0) return synchronize();
  const CurrentCard current(card_.index);
  staging_->download(from, bytes, receiver);
  throw_label_fault();
}

int CudaContext::compiled_for(const void* kernel) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = compiled_for_.find(kernel); known != compiled_for_.end()) return known->second;
  const CurrentCard current(card_.index);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  // The setting belongs to the card, not to this context, so it ignores `limit_shared_bytes`.
  int most = 0;
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, card_.index), "load a kernel");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             most - static_cast<int>(attributes.sharedSizeBytes)),
        "load a kernel");
  return compiled_for_[kernel] = attributes.ptxVersion;
}

void CudaContext::launch(const void* kernel, const Grid& grid, void** arguments) {
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (compiled_for(kernel) >= 90) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cooperative) {
    attributes[count].id = cudaLaunchAttributeCooperative;
    attributes[count++].val.cooperative = 1;
  }
  const cudaLaunchConfig_t config{grid.blocks,       dim3(static_cast<unsigned>(grid.threads)),
                                  grid.shared_bytes, stream(),
                                  attributes.data(), count};
  const CurrentCard current(card_.index);
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

void SharedUse::begin(CudaContext& user, CudaContext& owner, const char* operation) {
  card_ = user.card().index;
  require(card_ == owner.card().index, operation, "a batch on card ", owner.card().index,
          " cannot be used on card ", card_);
  if (user.stream() == owner.stream() || is_outside_capture(owner.stream(), user.stream())) return;
  const CurrentCard current(card_);
  user_ = user.stream();
  owner_ = owner.stream();
  OwnedEvent event = make_event();
  check(cudaEventRecord(event.get(), owner_), operation);
  check(cudaStreamWaitEvent(user_, event.get()), operation);
  event_ = event.release();
}

void SharedUse::end() noexcept {
  const CurrentCard current(card_);
  const OwnedEvent event(event_);
  if (is_outside_capture(owner_, user_)) return;  // another batch has brought the user into one
  if (cudaEventRecord(event_, user_) == cudaSuccess) cudaStreamWaitEvent(owner_, event_);
}

}  // namespace nnlayers::detail
