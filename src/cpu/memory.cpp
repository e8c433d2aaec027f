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

// Asks for rows and their places some way ahead of the copies, so that their cache misses overlap.
void copy_listed_rows(std::initializer_list<RowCopy> copies, const Index* list) {
  constexpr Index bytes_ahead = 8192;
  constexpr Index most_rows_ahead = 64;
  constexpr Index page_lead = 16;  // finding a long row's page takes longer than reading it
  for (const RowCopy& copy : copies) {
    const auto [to, from] = copy;  // the copies might otherwise be taken to change these
    const Index bytes = std::min(to.columns, bytes_ahead);
    const Index lead = std::min(bytes_ahead / bytes, most_rows_ahead);
    for (Index i = -lead; i < to.rows; ++i) {
      if (lead < page_lead && i + page_lead < to.rows) prefetch(from.row(list[i + page_lead]), 1);
      if (i + lead < to.rows) {
        prefetch(from.row(list[i + lead]), bytes);
        prefetch(to.row(i + lead), bytes);
      }
      if (i >= 0) std::memcpy(to.row(i), from.row(list[i]), static_cast<std::size_t>(to.columns));
    }
  }
}

void gather_rows(const Cpu& device, std::initializer_list<RowCopy> copies, const Permutation& order,
                 Index first) {
  constexpr Index work_per_row = 3000;
  constexpr Index work_per_byte = 10;
  const Index rows = copies.begin()->to.rows;
  Index work = rows * work_per_row;
  for (const RowCopy& copy : copies) work += rows * work_per_byte * copy.to.columns;
  Workers& workers = device.state().workers;
  workers.run(workers.split(static_cast<double>(work), rows), [&](Task task) {
    task.share(rows, 1).in_pieces(rows_at_once, [&](Range few) {
      Index list[rows_at_once];
      order.fill(list, first + few.first, few.count);
      for (const auto& [to, from] : copies) copy_listed_rows({{rows_of(to, few), from}}, list);
    });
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
