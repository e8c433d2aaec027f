#pragma once

#include <cmath>
#include <numbers>

#include <nnlayers/core/annotations.hpp>

// The frequency encoding of one input x: wave 2k is sin(2^k pi x), and wave 2k + 1 is the cosine.

namespace nnlayers::detail::encoding {

// The angle whose sine is a wave, in turns. Whole turns are taken off exactly before pi comes in, so the
// highest octave is as accurate as the lowest.
template <class R>
NNL_HOST_DEVICE R phase(R x, int wave) {
  const R turns = x * R(0.5) * static_cast<R>(1U << wave / 2);
  return turns - std::rint(turns) + (wave % 2 == 1 ? R(0.25) : R(0));
}

template <class R>
NNL_HOST_DEVICE R angle(R x, int wave) {
  return phase(x, wave) * R(2 * std::numbers::pi);
}

// An octave's share of the gradient at x, given its sine and cosine and the gradients at them. Each of the
// two is the other's slope.
template <class R>
NNL_HOST_DEVICE R gradient(int octave, const R* waves, const R* above) {
  return R(std::numbers::pi) * static_cast<R>(1U << octave) * (above[0] * waves[1] - above[1] * waves[0]);
}

}  // namespace nnlayers::detail::encoding
