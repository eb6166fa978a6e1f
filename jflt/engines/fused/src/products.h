// The two matrix products that every layer is made of.
#pragma once

#include "activations.h"

namespace jflt {

// A view of [inputs, outputs] scalars, each of which is broadcast over rows.
struct Matrix {
  float* data = nullptr;
  int inputs = 0, outputs = 0;
  ptrdiff_t input_stride = 0, output_stride = 0;

  float& at(int input, int output) const {
    return data[input * input_stride + output * output_stride];
  }
  Matrix transposed() const { return {data, outputs, inputs, output_stride, input_stride}; }
};

// The first rows of `table` as inputs, and its features as outputs.
inline Matrix rows_of(Features table, int rows) {
  return {table.data, rows, table.features, 1, table.stride};
}

// y = x w + bias + base. The last two may be absent, and `base` may be y itself.
void multiply(Features x, Matrix w, Features y, const float* bias = nullptr, Features base = {});

// A copy of a matrix in the order that `multiply` reads it, for one that meets few rows at a time.
// In the original, a wide matrix's rows compete for the same few sets of the cache.
struct Panels {
  // The inputs of `below` follow those of `above`.
  explicit Panels(Matrix above, Matrix below = {});

  int inputs, outputs;
  float* data;
};

void multiply(Features x, Panels w, Features y, const float* bias = nullptr);

// dw += x^T dy, the gradient of `multiply` with respect to w.
void add_outer(Features x, Features dy, Matrix dw);

// totals[c] += the sum over rows of term(c, row).
template <class Term>
JFLT_INLINE void add_row_sums(Features shape, float* totals, Term&& term) {
  for_tiles<4>(shape.features, [&](auto size, int first) {
    constexpr int kSize = decltype(size)::value;
    Vec sums[kSize] = {};
    for (int n = 0; n < shape.rows; n += kLanes) {
      JFLT_UNROLL for (int c = 0; c < kSize; ++c) sums[c] += term(first + c, n);
    }
    JFLT_UNROLL for (int c = 0; c < kSize; ++c) totals[first + c] += sum_lanes(sums[c]);
  });
}

JFLT_NOINLINE void add_row_sums(Features x, float* totals) {
  add_row_sums(x, totals, [=](int c, int n) { return load(x.at(c, n)); });
}

}  // namespace jflt
