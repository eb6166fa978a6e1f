// The kernel's functions for the two layers of layers.py: the short convolution and the norm.
//
// Each string has a separate copy of the weights, and gets a separate gradient in them. That is how
// one call can serve several models under `jax.vmap`. JAX adds up the gradients of a model's
// copies.
#pragma once

#include "array.h"

namespace jflt {

// The arguments of a layer, or the gradients in them. `bias` may be left out, and so may the
// `weights` of a norm.
struct Layer {
  Array x, weights, bias;
};

constexpr int kTaps = 4;  // the positions that a convolution reads

// y[t] = bias + the sum over i of weights[i] * x[t - 3 + i], and then SiLU if `silu` is true. All
// arrays have one head. `weights` has kTaps positions, and `bias` has one.
void convolve(int64_t batch, const Layer& layer, bool silu, const Array& y);
void convolve_backward(int64_t batch, const Layer& layer, bool silu, const Array& dy,
                       const Layer& gradients);

struct Norm {
  float epsilon;
  bool centred;  // whether the mean is first subtracted from x
};

// y = weights * x / sqrt(mean(x^2) + epsilon) + bias, where the mean is over one head's features.
// `weights` and `bias` have one position, and all the heads.
void normalize(int64_t batch, const Layer& layer, Norm norm, const Array& y);
void normalize_backward(int64_t batch, const Layer& layer, Norm norm, const Array& dy,
                        const Layer& gradients);

}  // namespace jflt
