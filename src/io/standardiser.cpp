#include <nnlayers/io/standardiser.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "json.hpp"

namespace nnlayers {

// Welford's update, which does not cancel when a column's mean dwarfs its spread.
template <ArrayElement T>
Standardiser::Standardiser(const Array<T>& rows) {
  rows.check("Standardiser");
  detail::require(rows.rows() > 0, "Standardiser", "there are no rows to measure");
  means_.resize(static_cast<std::size_t>(rows.width()));
  std::vector<double> squares(means_.size());
  for (Index row = 0; row < rows.rows(); ++row) {
    const T* values = rows.row(row);
    for (std::size_t i = 0; i < means_.size(); ++i) {
      const double value = values[i];
      const double surprise = value - means_[i];
      means_[i] += surprise / static_cast<double>(row + 1);
      squares[i] += surprise * (value - means_[i]);
      detail::require(std::isfinite(squares[i]), "Standardiser", "cannot measure the value ", value,
                      " in row ", row, ", column ", i);
    }
  }
  // Dividing by a spread that is only rounding error would turn any other value into a huge one.
  constexpr double rounding = std::max(1e-12, 2.0 * std::numeric_limits<T>::epsilon());
  for (std::size_t i = 0; i < means_.size(); ++i) {
    const double deviation = std::sqrt(squares[i] / static_cast<double>(rows.rows()));
    deviations_.push_back(deviation > rounding * std::abs(means_[i]) ? deviation : std::max(deviation, 1.0));
  }
}

template Standardiser::Standardiser(const Array<f32>&);
template Standardiser::Standardiser(const Array<f64>&);
template Standardiser::Standardiser(const Array<Label>&);
template Standardiser::Standardiser(const Array<std::uint8_t>&);

std::string Standardiser::to_text() const {
  return detail::record_text({{"means", means_}, {"deviations", deviations_}});
}

Standardiser Standardiser::from_text(std::string_view text) {
  constexpr const char* operation = "Standardiser::from_text";
  Standardiser loaded;
  detail::read_record(operation, text, [&](const detail::Json& record) {
    record.at("means").get_to(loaded.means_);
    record.at("deviations").get_to(loaded.deviations_);
  });
  const std::vector<double>& deviations = loaded.deviations_;
  detail::require(deviations.size() == loaded.means_.size() &&
                      std::ranges::all_of(deviations, [](double each) { return each > 0; }),
                  operation, "each mean needs a deviation above 0");
  return loaded;
}

}  // namespace nnlayers
