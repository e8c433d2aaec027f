#include <nnlayers/cuda/rows.hpp>

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system_error.h>
#include <thrust/transform.h>
#include <thrust/transform_reduce.h>
#include <cuda/functional>

#include <cstring>
#include <vector>

#include <nnlayers/cuda/launch.cuh>
#include <nnlayers/math/losses.hpp>

namespace nnlayers::detail {
namespace {

// Lends Thrust scratch from the device's pool, until the algorithm returns.
class PoolScratch {
 public:
  using value_type = char;

  explicit PoolScratch(Pool& pool) : pool_(pool) {}
  char* allocate(std::ptrdiff_t bytes) {
    return held_.emplace_back(pool_.scratch(static_cast<std::size_t>(bytes))).as<char>();
  }
  void deallocate(char* /*memory*/, std::size_t /*bytes*/) {}

 private:
  Pool& pool_;
  std::vector<Allocation> held_;
};

// Calls `algorithm(policy)` on the device's card and stream.
template <class Algorithm>
auto with_thrust(const Cuda& device, const char* operation, Algorithm algorithm) {
  const CurrentCard current(device.index());
  PoolScratch scratch(device.pool());
  try {
    return algorithm(thrust::cuda::par_nosync(scratch).on(device.stream()));
  } catch (const thrust::system_error& error) {
    fail(operation, error.what());
  }
}

const thrust::counting_iterator<Index> indices(0);

template <class Word>
struct CopyWord {
  Bytes to;
  ConstBytes from;
  const Index* source_rows;  // null for the same rows

  __device__ void operator()(Index word) const {
    const Index per_row = to.columns / Index{sizeof(Word)};
    const Index row = word / per_row;
    const std::byte* source = from.row(source_rows != nullptr ? source_rows[row] : row);
    reinterpret_cast<Word*>(to.row(row))[word % per_row] =
        reinterpret_cast<const Word*>(source)[word % per_row];
  }
};

// Copies in the widest words that both sides are aligned for.
void copy_words(const Cuda& device, Bytes to, ConstBytes from, const Index* source_rows) {
  const auto offsets = reinterpret_cast<std::uintptr_t>(to.data) |
                       reinterpret_cast<std::uintptr_t>(from.data) |
                       static_cast<std::uintptr_t>(to.columns | to.stride | from.stride);
  const auto copy_as = [&]<class Word>(Word) {
    with_thrust(device, "copy", [&](auto policy) {
      thrust::for_each_n(policy, indices, to.rows * to.columns / Index{sizeof(Word)},
                         CopyWord<Word>{to, from, source_rows});
    });
  };
  if (offsets % sizeof(uint4) == 0) return copy_as(uint4{});
  if (offsets % sizeof(unsigned) == 0) return copy_as(unsigned{});
  copy_as(std::byte{});
}

__global__ void list_rows_kernel(Index* list, Permutation order, Index first, Index rows) {
  if (grid_thread() < rows) list[grid_thread()] = order(first + grid_thread());
}

// The row if its label is out of range, and otherwise the count of rows.
struct RowIfBad {
  Matrix<const Label> labels;
  Index classes;
  __device__ Index operator()(Index row) const {
    return label_in_range(labels(row, 0), classes) ? labels.rows : row;
  }
};

template <class R>
struct Lerp {
  R tau;
  __device__ R operator()(R from, R to) const { return math::lerp(from, to, tau); }
};

// A few bytes travel as a kernel's argument: it is quicker than a copy, and a graph can capture it.
struct FewBytes {
  std::byte at[256];
};

__global__ void store_kernel(std::byte* to, const __grid_constant__ FewBytes bytes) {
  await_earlier_kernels();
  to[threadIdx.x] = bytes.at[threadIdx.x];
}

// Null `from` stands for zeros.
__global__ void set_words_kernel(unsigned* to, const unsigned* from, unsigned count) {
  await_earlier_kernels();
  if (grid_thread() < count) to[grid_thread()] = from != nullptr ? from[grid_thread()] : 0;
}

// The runtime's own copies and fills overlap neither of the launches beside them, which a short one shows.
// False if this one is better left to them.
bool set_few_words(const Cuda& device, void* to, const void* from, std::size_t bytes) {
  constexpr std::size_t most_bytes = std::size_t{1} << 20;
  constexpr unsigned threads = 256;
  const auto offsets = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from) | bytes;
  if (bytes > most_bytes || offsets % sizeof(unsigned) != 0) return false;
  const auto count = static_cast<unsigned>(bytes / sizeof(unsigned));
  launch(device, set_words_kernel, {ceil_div(count, threads), threads}, static_cast<unsigned*>(to),
         static_cast<const unsigned*>(from), count);
  return true;
}

bool is_packed(ConstBytes rows) { return rows.stride == rows.columns || rows.rows <= 1; }

}  // namespace

void upload_bytes(const Cuda& device, void* to, const void* host, std::size_t bytes) {
  if (bytes == 0) return;
  if (bytes > sizeof(FewBytes)) return device.context().upload(to, host, bytes);
  FewBytes few{};
  std::memcpy(few.at, host, bytes);
  launch(device, store_kernel, {1, static_cast<int>(bytes)}, static_cast<std::byte*>(to), few);
}

void download_rows(const Cuda& device, ConstBytes from, const Receiver& receiver) {
  const auto bytes = static_cast<std::size_t>(from.rows * from.columns);
  if (is_packed(from)) return device.context().download(from.data, bytes, receiver);
  const Allocation packed = device.pool().scratch(bytes);
  copy_words(device, {packed.as<std::byte>(), from.rows, from.columns}, from, nullptr);
  device.context().download(packed.as<std::byte>(), bytes, receiver);
}

void zero_bytes(const Cuda& device, void* to, std::size_t bytes) {
  if (bytes == 0 || set_few_words(device, to, nullptr, bytes)) return;
  const CurrentCard current(device.index());
  check(cudaMemsetAsync(to, 0, bytes, device.stream()), "zero");
}

void copy_rows(const Cuda& device, Bytes to, ConstBytes from) {
  const auto bytes = static_cast<std::size_t>(to.rows * to.columns);
  if (bytes == 0) return;
  if (!is_packed(to) || !is_packed(from)) return copy_words(device, to, from, nullptr);
  if (set_few_words(device, to.data, from.data, bytes)) return;
  const CurrentCard current(device.index());
  check(cudaMemcpyAsync(to.data, from.data, bytes, cudaMemcpyDefault, device.stream()), "copy");
}

void list_rows(cudaStream_t stream, Index* list, const Permutation& order, Index first, Index rows) {
  constexpr int threads = 256;
  const cudaLaunchConfig_t config{
      static_cast<unsigned>(ceil_div(rows, threads)), threads, 0, stream, nullptr, 0};
  check(cudaLaunchKernelEx(&config, list_rows_kernel, list, order, first, rows), "shuffle");
}

void gather_rows(const Cuda& device, Bytes to, ConstBytes from, const Permutation& order, Index first) {
  if (to.rows == 0) return;
  const Allocation memory = device.pool().scratch(sizeof(Index) * static_cast<std::size_t>(to.rows));
  Index* source_rows = memory.as<Index>();
  const CurrentCard current(device.index());
  list_rows(device.stream(), source_rows, order, first, to.rows);
  copy_words(device, to, from, source_rows);
}

void check_label_rows(const Cuda& device, Matrix<const Label> labels, Index classes, const char* operation) {
  const Index row = with_thrust(device, operation, [&](auto policy) {
    return thrust::transform_reduce(policy, indices, indices + labels.rows, RowIfBad{labels, classes},
                                    labels.rows, cuda::minimum<>{});
  });
  if (row == labels.rows) return;
  Label label = 0;
  const auto take = [&](const void* found, std::size_t) { label = *static_cast<const Label*>(found); };
  device.context().download(labels.row(row), sizeof label, {sizeof label, take});
  fail_label(operation, label, row, classes);
}

template <class R>
void lerp_elements(const Cuda& device, R* target, const R* source, Index count, R tau) {
  with_thrust(device, "lerp", [&](auto policy) {
    thrust::transform(policy, target, target + count, source, target, Lerp<R>{tau});
  });
}

template void lerp_elements(const Cuda&, f32*, const f32*, Index, f32);
template void lerp_elements(const Cuda&, f64*, const f64*, Index, f64);

}  // namespace nnlayers::detail
