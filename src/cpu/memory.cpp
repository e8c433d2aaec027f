#include <cstring>
#include <limits>

#include <nnlayers/cpu/kernels.hpp>

#include "device_state.hpp"

namespace nnlayers::detail::cpu {
namespace {

constexpr Index rows_at_once = 256;

// Into the second cache, which can wait for more lines at once than the first.
void prefetch(const std::byte* data, Index bytes) {
  constexpr Index line_bytes = 64;
  constexpr int second_cache = 2;
  for (Index at = 0; at < bytes; at += line_bytes) __builtin_prefetch(data + at, 0, second_cache);
  __builtin_prefetch(data + bytes - 1, 0, second_cache);
}

// Asks for rows some way ahead of their copies, so that their cache misses overlap.
void gather_few(std::initializer_list<RowCopy> copies, const Permutation& order, Index first, Range rows) {
  constexpr Index bytes_ahead = 4096;
  constexpr Index most_rows_ahead = 32;
  constexpr Index page_lead = 16;  // finding a long row's page takes longer than reading it
  Index sources[rows_at_once];
  order.fill(sources, first + rows.first, rows.count);
  for (const auto& [to, from] : copies) {
    const Index bytes = std::min(to.columns, bytes_ahead);
    const Index lead = std::min(bytes_ahead / bytes, most_rows_ahead);
    for (Index i = -lead; i < rows.count; ++i) {
      if (lead < page_lead && i + page_lead < rows.count) prefetch(from.row(sources[i + page_lead]), 1);
      if (i + lead < rows.count) prefetch(from.row(sources[i + lead]), bytes);
      if (i >= 0)
        std::memcpy(to.row(rows.first + i), from.row(sources[i]), static_cast<std::size_t>(to.columns));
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
  workers.run(workers.split(static_cast<double>(work), rows), [&](Task task) {
    const Range share = task.share(rows, 1);
    if (order != nullptr)
      return share.in_pieces(rows_at_once, [&](Range few) { gather_few(copies, *order, first, few); });
    for (const auto& [to, from] : copies)
      copy_rows(rows_of(to, share), from.slice(first + share.first, share.count));
  });
}

void on_threads(const Cpu& device, Index most, const std::function<void()>& work) {
  Workers& workers = device.state().workers;
  // Two other threads feed the card meanwhile. Where there are many cores, they should not wait for one.
  constexpr int feeding_threads = 2;
  const int spared = std::min(feeding_threads, workers.threads() / 4);
  workers.run(workers.split(std::numeric_limits<double>::infinity(),
                            std::min<Index>(most, workers.threads() - spared)),
              [&](Task) { work(); });
}

void check_labels(Matrix<const Label> labels, Index classes, const char* operation) {
  for (Index row = 0; row < labels.rows; ++row) {
    if (!label_in_range(labels(row, 0), classes)) fail_label(operation, labels(row, 0), row, classes);
  }
}

}  // namespace nnlayers::detail::cpu
