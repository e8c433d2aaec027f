#pragma once

#include <nnlayers/layers/branches.hpp>
#include <nnlayers/layers/other_layers.hpp>

// Models with skips and encodings, all of which fuse.

namespace skip_models {

using namespace nnlayers;

// That of examples/image.
using Image = Sequential<FrequencyEncoding<2, 10>, Concat<Identity, Sequential<Mlp<Relu, 40, 64, 64>, Relu>>,
                         Mlp<Relu, 104, 64, 3>>;

using Block = Sequential<Residual<Mlp<Relu, 64, 64, 64>>, Relu>;
using Distance =
    Sequential<Concat<Identity, FrequencyEncoding<3, 6>>, Linear<39, 64>, Relu, Block, Block, Linear<64, 1>>;

// Skips come first and last. A Residual adds to columns that have a gap, and so do the outputs.
using Ragged = Sequential<Concat<FrequencyEncoding<3, 1>, Identity>,
                          Residual<Sequential<Silu, Mlp<Tanh, 9, 13, 9>, Gelu>>,
                          Concat<Sequential<Linear<9, 5, no_bias>, Tanh>, Identity>, Sigmoid>;

// Skips within skips, which are cut by sweeps.
using Nested =
    Sequential<Linear<7, 45>, Tanh,
               Concat<Identity, Sequential<Residual<Mlp<Gelu, 45, 100, 70, 45>>, Linear<45, 61>, Relu>>,
               Mlp<Tanh, 106, 90, 5>>;

}  // namespace skip_models
