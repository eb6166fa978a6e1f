// Layer normalisation, which standardises the features of each row and then scales and shifts them.
#pragma once

#include "core/parameters.h"

namespace jflt {

// If the model has no parameters for this norm, it is the identity and converts to false.
class Norm {
 public:
  Norm(ParameterReader& read, int width)
      : scale_(read.optional(1, width)),
        bias_(scale_ ? read.required(1, width) : read.optional(1, width)) {}

  explicit operator bool() const { return static_cast<bool>(scale_); }

  // Gives the normalised x. It overwrites x with its standardised values, which `backward` needs.
  Features forward(Features x) {
    if (!scale_) return x;
    standard_ = x;
    const Features y = Features::like(x);
    float* const inverse_deviation = inverse_deviation_ = Scratch::take(x.rows);
    const float *scale = scale_.value.data, *bias = bias_.value.data;
    const float per_feature = 1.0f / x.features;
    for_tiles<4>(x.rows / kLanes, [=](auto vectors, int first) {
      constexpr int kVectors = decltype(vectors)::value;
      const int row = first * kLanes;
      Vec mean[kVectors] = {}, spread[kVectors] = {};
      for_features<kVectors>(x, row, [&](int c, int v, int n) { mean[v] += load(x.at(c, n)); });
      JFLT_UNROLL for (int v = 0; v < kVectors; ++v) mean[v] *= per_feature;
      for_features<kVectors>(x, row, [&](int c, int v, int n) {
        const Vec centred = load(x.at(c, n)) - mean[v];
        spread[v] += centred * centred;
      });
      JFLT_UNROLL for (int v = 0; v < kVectors; ++v) {
        spread[v] = inverse_sqrt(spread[v] * per_feature + kEpsilon);
        store(inverse_deviation + row + v * kLanes, spread[v]);
      }
      for_features<kVectors>(x, row, [&](int c, int v, int n) {
        const Vec standard = (load(x.at(c, n)) - mean[v]) * spread[v];
        store(y.at(c, n), standard * scale[c] + bias[c]);
        store(x.at(c, n), standard);
      });
    });
    return y;
  }

  // Turns the gradient of the output into that of the input, in place.
  void backward(Features grad) const {
    if (!scale_) return;
    const Features x = standard_;
    add_row_sums(grad, bias_.grad.data);
    add_row_sums(grad, scale_.grad.data,
                 [=](int c, int n) { return load(grad.at(c, n)) * load(x.at(c, n)); });
    const float *scale = scale_.value.data, *inverse_deviation = inverse_deviation_;
    const float per_feature = 1.0f / x.features;
    for_tiles<4>(x.rows / kLanes, [=](auto vectors, int first) {
      constexpr int kVectors = decltype(vectors)::value;
      Vec total[kVectors] = {}, along_x[kVectors] = {};
      for_features<kVectors>(x, first * kLanes, [&](int c, int v, int n) {
        const Vec scaled = load(grad.at(c, n)) * scale[c];
        total[v] += scaled;
        along_x[v] += scaled * load(x.at(c, n));
      });
      for_features<kVectors>(x, first * kLanes, [&](int c, int v, int n) {
        const Vec removed = (total[v] + along_x[v] * load(x.at(c, n))) * per_feature;
        store(grad.at(c, n),
              (load(grad.at(c, n)) * scale[c] - removed) * load(inverse_deviation + n));
      });
    });
  }

 private:
  static constexpr float kEpsilon = 1e-5f;

  // Calls visit(c, v, n) for each feature c of `Vectors` vectors from `row` on. Vector v begins at
  // row n. With several vectors at once, their sums do not wait for one another.
  template <int Vectors, class Visit>
  static JFLT_INLINE void for_features(Features x, int row, Visit&& visit) {
    for (int c = 0; c < x.features; ++c) {
      JFLT_UNROLL for (int v = 0; v < Vectors; ++v) visit(c, v, row + v * kLanes);
    }
  }

  const Tensor scale_, bias_;
  Features standard_;
  float* inverse_deviation_ = nullptr;
};

}  // namespace jflt
