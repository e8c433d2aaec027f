#pragma once

#include <nnlayers/core/integer.hpp>

namespace nnlayers {

inline constexpr bool no_bias = false;

// y = x * transpose(weight) + bias, with the weight stored as [Out][In]. `Linear<In, Out, no_bias>` has none.
template <int In, int Out, bool HasBias = true>
struct Linear {
  static_assert(In > 0 && Out > 0, "nnlayers: a width must be at least 1");

  static constexpr int inputs = In;
  static constexpr int outputs = Out;
  static constexpr bool has_bias = HasBias;
  static constexpr Index weight_count = Index{In} * Out;
  static constexpr Index parameter_count = weight_count + (HasBias ? Out : 0);
};

}  // namespace nnlayers
