#pragma once

#include <cstddef>

#include <nnlayers/core/matrix.hpp>
#include <nnlayers/cuda/context.hpp>
#include <nnlayers/math/activations.hpp>

// Linear's three products and the column sums, in f32 and f64. Their kernels are compiled in the library.

namespace nnlayers::detail {

// The activations that a product can apply as it stores. Sine's argument reduction is too long to repeat in
// every kernel.
using FoldedActivations =
    TypeList<Identity, Relu, LeakyRelu, ClippedRelu, Tanh, Sigmoid, Silu, Softplus, Gelu, GeluTanh, Exp>;

template <class A>
inline constexpr int folded_position = FoldedActivations::position_of<A>;
template <class A>
inline constexpr bool is_folded = folded_position<A> >= 0;

// What becomes of a product's sums. Each product uses the fields that name it.
template <class R>
struct Epilogue {
  Matrix<R> result = {};
  Write write = Write::overwrite;
  int activation = 0;                // forward, backward: a position in FoldedActivations
  const R* bias = nullptr;           // forward
  Matrix<R> before_activation = {};  // forward: also store the sums here
  Matrix<const R> slope_from = {};   // backward: multiply by the activation's slope at these values
  R* bias_gradient = nullptr;        // weight gradient
  bool* not_finite = nullptr;        // weight gradient: set if any stored value is not finite
};

enum class Product { forward, backward, weight_gradient };

// Left and right are x and the weight for `forward`, dy and the weight for `backward`, and dy and x for
// `weight_gradient`.
template <Product Kind, class R>
void run_product(const Cuda& device, Matrix<const R> left, Matrix<const R> right, const Epilogue<R>& epilogue,
                 R* scratch);

// Elements of scratch for a result of this size, or any with fewer rows or less depth.
template <class R>
Index product_scratch(const Card& card, Index rows, Index columns, Index depth);

template <class R>
void sum_columns(const Cuda& device, Matrix<const R> x, R* sums, Write write);

}  // namespace nnlayers::detail
