#include <nnlayers/cpu/device.hpp>

#include <array>
#include <new>

#ifdef __x86_64__
#include <asm/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <nnlayers/core/huge_pages.hpp>

#include "device_state.hpp"

namespace nnlayers {
namespace detail::cpu {
namespace {

class Heap final : public MemorySource {
 public:
  void* allocate(std::size_t bytes) override {
    void* const memory = ::operator new(bytes, alignment, std::nothrow);
    advise_huge_pages(memory, bytes);
    return memory;
  }
  void release(void* memory, std::size_t /*bytes*/) noexcept override {
    ::operator delete(memory, alignment);
  }

 private:
  static constexpr std::align_val_t alignment{64};
};

#ifdef __x86_64__
constexpr long amx_state = 18;  // its number among the parts that XSAVE saves

bool system_saves_amx() {
  std::uint64_t parts = 0;
  return syscall(SYS_arch_prctl, ARCH_GET_XCOMP_SUPP, &parts) == 0 && (parts >> amx_state & 1) != 0;
}
#endif

// Slowest first.
auto compiled_sets() {
  using Set = InstructionSet;
#ifdef __x86_64__
  __builtin_cpu_init();  // a device may be made before main
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  const bool has_bf16 = has_avx512 && __builtin_cpu_supports("avx512bf16");
  const bool has_amx = has_bf16 && __builtin_cpu_supports("amx-bf16") && system_saves_amx();
  return std::array{
      KernelSet{Set::sse2, "SSE2", true, &sse2::product_kernels, &sse2::formula_kernels},
      KernelSet{Set::avx2, "AVX2", has_avx2, &avx2::product_kernels, &avx2::formula_kernels},
      KernelSet{Set::avx512, "AVX-512", has_avx512, &avx512::product_kernels, &avx512::formula_kernels},
      KernelSet{Set::avx512_bf16, "AVX-512", has_bf16, &avx512::product_kernels, &avx512::formula_kernels},
      KernelSet{Set::amx_bf16, "AVX-512", has_amx, &avx512::product_kernels, &avx512::formula_kernels}};
#else
  return std::array{KernelSet{Set::neon, "NEON", true, &neon::product_kernels, &neon::formula_kernels}};
#endif
}

bool is_intel() {
#ifdef __x86_64__
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

// A Xeon's last cache is hardly faster than memory.
Index uncached_bytes_for(InstructionSet set) {
  const bool is_xeon = is_intel() && set != InstructionSet::sse2 && set != InstructionSet::avx2;
  return Index{is_xeon ? 8 : 32} << 20;
}

// Intel's bf16 dot products run at about half the speed of its f32 multiply-adds.
bool pays_here(InstructionSet set) { return set != InstructionSet::avx512_bf16 || !is_intel(); }

KernelSet choose_kernels(InstructionSet wanted) {
  const auto sets = compiled_sets();
  const auto found = std::find_if(sets.rbegin(), sets.rend(), [&](const KernelSet& set) {
    return set.runs_here && (wanted == InstructionSet::best ? pays_here(set.id) : wanted == set.id);
  });
  require(found == sets.rend() || wanted != InstructionSet::amx_bf16 || is_granted_amx(), "Cpu",
          "Linux refuses this process AMX; is an alternate signal stack too small for it?");
  if (found != sets.rend()) return *found;
  constexpr std::array names{"best", "sse2", "avx2", "avx512", "avx512_bf16", "neon", "amx_bf16"};
  fail("Cpu", "this processor lacks the instruction set ", names.at(static_cast<std::size_t>(wanted)));
}

int choose_threads(Index wanted) {
  require(wanted >= 0 && wanted <= most_threads, "Cpu", "threads must be from 0 to ", most_threads, ", not ",
          wanted);
  return wanted == 0 ? usable_cores() : static_cast<int>(wanted);
}

}  // namespace

bool is_granted_amx() {
#ifdef __x86_64__
  static const bool granted = syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, amx_state) == 0;
  return granted;
#else
  return false;
#endif
}

DeviceState::DeviceState(KernelSet chosen, int threads)
    : kernels(chosen),
      changes_mode_slowly(is_intel() || chosen.id == InstructionSet::sse2),
      uncached_bytes(uncached_bytes_for(chosen.id)),
      pool(std::make_shared<Pool>(std::make_shared<Heap>())),
      workers(threads) {}

}  // namespace detail::cpu

Cpu::Cpu(CpuOptions options)
    : state_(std::make_shared<detail::cpu::DeviceState>(detail::cpu::choose_kernels(options.instructions),
                                                        detail::cpu::choose_threads(options.threads))) {}

std::vector<InstructionSet> Cpu::instruction_sets() {
  std::vector<InstructionSet> sets;
  for (const auto& set : detail::cpu::compiled_sets()) {
    if (set.runs_here) sets.push_back(set.id);
  }
  return sets;
}

Pool& Cpu::pool() const { return *state_->pool; }

int Cpu::threads() const { return state_->workers.threads(); }

std::string Cpu::name() const {
  return std::string("CPU (") + state_->kernels.name + ", " + std::to_string(threads()) +
         (threads() == 1 ? " thread)" : " threads)");
}

}  // namespace nnlayers
