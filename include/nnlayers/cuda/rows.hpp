#pragma once

#include <cstddef>
#include <optional>

#include <nnlayers/core/matrix.hpp>
#include <nnlayers/core/random.hpp>
#include <nnlayers/cuda/context.hpp>

// Moving and checking rows, whatever they hold. Compiled in the library, on Thrust.

namespace nnlayers::detail {

void upload_bytes(const Cuda& device, void* to, const void* host, std::size_t bytes);
void download_rows(const Cuda& device, ConstBytes from, const Receiver& receiver);
void zero_bytes(const Cuda& device, void* to, std::size_t bytes);
void copy_rows(const Cuda& device, Bytes to, ConstBytes from);
// list[i] = order(first + i), on a stream of the current card. `list` may be pinned memory.
void list_rows(cudaStream_t stream, Index* list, const Permutation& order, Index first, Index rows);
void gather_rows(const Cuda& device, Bytes to, ConstBytes from, const Permutation& order, Index first);
void check_label_rows(const Cuda& device, Matrix<const Label> labels, Index classes, const char* operation);

template <class R>
void lerp_elements(const Cuda& device, R* target, const R* source, Index count, R tau);

}  // namespace nnlayers::detail
