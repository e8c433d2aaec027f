#include <atomic>
#include <cstdint>
#include <cstring>
#include <numeric>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <nnlayers/cpu/kernels.hpp>

#include "device_state.hpp"

namespace nnlayers::detail::cpu {
namespace {

constexpr Index rows_at_once = 256;
constexpr Index bytes_ahead = 4096;
constexpr Index line_bytes = 64;

void prefetch(const std::byte* data, Index bytes) {
  for (Index at = 0; at < bytes; at += line_bytes) __builtin_prefetch(data + at);
  __builtin_prefetch(data + bytes - 1);
}

// Asks for rows some way ahead of their copies, so that their cache misses overlap.
void gather_through_cache(Bytes to, ConstBytes from, const Index* sources) {
  constexpr Index most_rows_ahead = 32;
  const Index bytes = std::min(to.columns, bytes_ahead);
  const Index lead = std::min(bytes_ahead / bytes, most_rows_ahead);
  for (Index i = -lead; i < to.rows; ++i) {
    if (i + lead < to.rows) prefetch(from.row(sources[i + lead]), bytes);
    if (i >= 0) std::memcpy(to.row(i), from.row(sources[i]), static_cast<std::size_t>(to.columns));
  }
}

// The same with stores that go straight to memory, so that no line is read only to be overwritten. False,
// with nothing done, if the rows do not suit them.
bool gather_past_cache([[maybe_unused]] Bytes to, [[maybe_unused]] ConstBytes from,
                       [[maybe_unused]] const Index* sources) {
#ifdef __x86_64__
  constexpr Index word_bytes = sizeof(__m128i);
  const bool in_words = (reinterpret_cast<std::intptr_t>(to.data) | to.columns) % word_bytes == 0;
  if (!in_words || to.columns < 2 * line_bytes || to.stride != to.columns) return false;
  const Index lead = ceil_div(bytes_ahead, to.columns);
  for (Index i = 0; i < std::min(lead, to.rows); ++i)
    prefetch(from.row(sources[i]), std::min(to.columns, bytes_ahead));
  for (Index i = 0; i < to.rows; ++i) {
    const std::byte* const ahead = from.row(sources[std::min(i + lead, to.rows - 1)]);
    const auto* const source = reinterpret_cast<const __m128i*>(from.row(sources[i]));
    auto* const target = reinterpret_cast<__m128i*>(to.row(i));
    const auto move = [&](Index word) { _mm_stream_si128(target + word, _mm_loadu_si128(source + word)); };
    constexpr Index line_words = line_bytes / word_bytes;
    const Index words = to.columns / word_bytes;
    Index word = 0;
    for (; word + line_words <= words; word += line_words) {
      __builtin_prefetch(ahead + word * word_bytes, 0, 2);
      for (Index part = 0; part < line_words; ++part) move(word + part);
    }
    __builtin_prefetch(ahead + to.columns - 1, 0, 2);
    for (; word < words; ++word) move(word);
  }
  _mm_sfence();
  return true;
#else
  return false;
#endif
}

void gather_few(std::initializer_list<RowCopy> copies, const Permutation* order, Index first, Range rows) {
  // A result this large would not stay in the cores' own caches.
  constexpr Index large_bytes = Index{4} << 20;
  Index sources[rows_at_once];
  if (order != nullptr) {
    order->fill(sources, first + rows.first, rows.count);
  } else {
    std::iota(sources, sources + rows.count, first + rows.first);
  }
  for (const auto& [all, from] : copies) {
    const Bytes to = rows_of(all, rows);
    if (all.rows * all.columns >= large_bytes && gather_past_cache(to, from, sources)) continue;
    if (order != nullptr) {
      gather_through_cache(to, from, sources);
    } else {
      copy_rows(to, from.slice(first + rows.first, rows.count));
    }
  }
}

}  // namespace

void copy_rows(Bytes to, ConstBytes from) {
  if (to.rows == 0 || to.columns == 0) return;
  const auto row_bytes = static_cast<std::size_t>(to.columns);
  if (to.stride == to.columns && from.stride == to.columns) {
    std::memcpy(to.data, from.data, row_bytes * static_cast<std::size_t>(to.rows));
    return;
  }
  for (Index row = 0; row < to.rows; ++row) std::memcpy(to.row(row), from.row(row), row_bytes);
}

void gather_rows(const Cpu& device, std::initializer_list<RowCopy> copies, const Permutation* order,
                 Index first) {
  constexpr Index work_per_row = 3000;
  constexpr Index work_per_byte = 10;
  const Index rows = copies.begin()->to.rows;
  Index work = order != nullptr ? rows * work_per_row : 0;
  for (const RowCopy& copy : copies) work += rows * work_per_byte * copy.to.columns;
  Workers& workers = device.state().workers;
  const Split split = workers.split(static_cast<double>(work), rows);
  // Threads take pieces as they come free, so that one which is late or slow does not hold the others up.
  constexpr Index pieces_per_task = 4;
  const Index piece = std::min(ceil_div(rows, pieces_per_task * split.tasks), rows_at_once);
  std::atomic<Index> taken = 0;
  workers.run(split, [&](Task /*task*/) {
    for (Index at = taken.fetch_add(piece); at < rows; at = taken.fetch_add(piece))
      gather_few(copies, order, first, {at, std::min(piece, rows - at)});
  });
}

void check_labels(Matrix<const Label> labels, Index classes, const char* operation) {
  for (Index row = 0; row < labels.rows; ++row) {
    if (!label_in_range(labels(row, 0), classes)) fail_label(operation, labels(row, 0), row, classes);
  }
}

}  // namespace nnlayers::detail::cpu
