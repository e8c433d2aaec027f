#pragma once

#include <memory>

#include "kernel_tables.hpp"
#include "workers.hpp"

namespace nnlayers::detail::cpu {

struct KernelSet {
  InstructionSet id;
  const char* name;
  bool runs_here;
  const ProductKernels* products;
  const FormulaKernels* formulas;
};

// Asks Linux, once, to let this process use AMX. That makes its signal frames larger, so only bf16 asks.
bool is_granted_amx();

struct DeviceState {
  DeviceState(KernelSet chosen, int threads);

  template <class R>
  const Arithmetic<R>& arithmetic([[maybe_unused]] Rounding rounding = Rounding::none) const {
    const ProductKernels& all = *kernels.products;
    if constexpr (std::is_same_v<R, f64>) {
      return all.for_f64;
    } else if (rounding == Rounding::to_bf16) {
      if (kernels.id == InstructionSet::amx_bf16 && is_granted_amx()) return all.for_bf16_squares;
      return kernels.id == InstructionSet::avx512_bf16 ? all.for_bf16_pairs : all.for_bf16;
    } else {
      return rounding == Rounding::to_f16 ? all.for_f16 : all.for_f32;
    }
  }

  template <class R>
  const FormulaTable<R>& formulas() const {
    if constexpr (std::is_same_v<R, f64>) {
      return kernels.formulas->for_f64;
    } else {
      return kernels.formulas->for_f32;
    }
  }

  template <class T>
  const PieceKernels<T>& piece_kernels() const {
    return std::get<PieceKernels<T>>(kernels.formulas->for_pieces);
  }

  template <class R>
  Allocation scratch(Index count) const {
    return pool->scratch(static_cast<std::size_t>(count) * sizeof(R));
  }

  KernelSet kernels;
  bool changes_mode_slowly;  // more so than one sample looks for tiny numbers
  Index uncached_bytes;      // a thread that moves so many gains nothing from the caches
  std::shared_ptr<Pool> pool;
  Workers workers;
};

}  // namespace nnlayers::detail::cpu
