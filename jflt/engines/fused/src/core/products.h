// The two matrix products that every layer is made of: `multiply` for activations, and `add_outer`
// for the gradient of a weight matrix. The formulas here write a Features as [rows, features].
#pragma once

#include "core/activations.h"

namespace jflt {

// A view of [inputs, outputs] floats, most often a layer's weights. A product broadcasts each of
// them over a vector of rows, so any strides will do.
struct Matrix {
  float* data = nullptr;
  int inputs = 0, outputs = 0;
  ptrdiff_t input_stride = 0, output_stride = 0;

  float& at(int input, int output) const {
    return data[input * input_stride + output * output_stride];
  }
  Matrix transposed() const { return {data, outputs, inputs, output_stride, input_stride}; }
};

// Views activations as a Matrix, whose inputs are the first `rows` rows of `table`, and whose
// outputs are its features.
inline Matrix rows_of(Features table, int rows) {
  return {table.data, rows, table.features, 1, table.stride};
}

// y = x w + bias + base. The last two may be absent, and `base` may be y itself.
void multiply(Features x, Matrix w, Features y, const float* bias = nullptr, Features base = {});

// A copy of a matrix, cut into panels of a few outputs, in the order that `multiply` reads it. It
// is for a matrix that meets few rows at a time, as in a recurrent step. In the original, a wide
// matrix's rows compete for the same few sets of the cache.
struct Panels {
  // Copies one matrix, or two that are stacked: the inputs of `below` follow those of `above`.
  explicit Panels(Matrix above, Matrix below = {});

  int inputs, outputs;
  float* data;
};

// y = x w + bias. The bias may be absent.
void multiply(Features x, Panels w, Features y, const float* bias = nullptr);

// dw += x^T dy, the gradient of `multiply` with respect to w.
void add_outer(Features x, Features dy, Matrix dw);

// totals[c] += the sum of term(c, n) over all the rows of `shape`. `term` gives a vector of rows.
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

// totals[c] += the sum of feature c over all rows. This is the gradient of a bias.
JFLT_NOINLINE void add_row_sums(Features x, float* totals) {
  add_row_sums(x, totals, [=](int c, int n) { return load(x.at(c, n)); });
}

}  // namespace jflt
