#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <nnlayers/io/array.hpp>

namespace nnlayers {

// Moves each column to mean 0 and standard deviation 1. A column that is constant, or is but for rounding,
// is never magnified.
class Standardiser {
 public:
  // Measures the columns: give it the training rows only.
  template <ArrayElement T>
  explicit Standardiser(const Array<T>& rows);

  // For a model file's metadata. Every digit is kept.
  std::string to_text() const;
  static Standardiser from_text(std::string_view text);

  const std::vector<double>& means() const { return means_; }
  const std::vector<double>& deviations() const { return deviations_; }

  template <std::floating_point T>
  [[nodiscard]] Array<T> apply(Array<T> rows) const {
    return map(std::move(rows),
               [](double x, double mean, double deviation) { return (x - mean) / deviation; });
  }

  template <std::floating_point T>
  [[nodiscard]] Array<T> undo(Array<T> rows) const {
    return map(std::move(rows), [](double x, double mean, double deviation) { return x * deviation + mean; });
  }

 private:
  Standardiser() = default;

  template <class T, class Function>
  Array<T> map(Array<T> rows, Function function) const {
    rows.check("Standardiser");
    detail::require(rows.width() == static_cast<Index>(means_.size()), "Standardiser", "the rows have width ",
                    rows.width(), " but those measured had width ", means_.size());
    for (Index row = 0; row < rows.rows(); ++row) {
      T* values = rows.row(row);
      for (std::size_t i = 0; i < means_.size(); ++i) {
        values[i] = static_cast<T>(function(values[i], means_[i], deviations_[i]));
      }
    }
    return rows;
  }

  std::vector<double> means_;
  std::vector<double> deviations_;
};

}  // namespace nnlayers
