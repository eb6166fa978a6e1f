// Transformer-XL's relative positions, in which the score is (q + u) . k + (q + v) . r[lag].
//
// u and v are learned vectors, and r[lag] is a learned projection of a fixed encoding of the
// distance. This file prepares these operands. lag_heads.h and kind_attention.h multiply them.
#pragma once

#include "attention/lags.h"
#include "core/parameters.h"

namespace jflt {

// The projection of the distances, and u and v. It converts to false if the layer has none.
struct RelativeWeights {
  Tensor distance, u, v;

  RelativeWeights(ParameterReader& read, int width)
      : distance(read.optional(width, width)),
        u(read.optional(1, width)),
        v(read.optional(1, width)) {
    require(!distance == !u && !u == !v, "relative attention needs all three of its tensors");
  }

  explicit operator bool() const { return static_cast<bool>(distance); }
};

// The operands for one pack, and their gradients.
class Relative {
 public:
  Features content_queries;          // q + u
  Features distance_queries;         // q + v
  Features r;                        // [width, lags]
  Features d_distance_queries, d_r;  // for attention to fill in, on the way back

  // Computes the first three fields. `table` has the fixed encoding of each distance.
  void forward(const RelativeWeights& weights, PositionTable table, const Pack& pack, bool causal,
               Features queries) {
    const int longest = pack.longest(), at_zero = causal ? 0 : table.rows / 2;
    require(at_zero + longest <= table.rows, "a string is longer than the table of distances");
    const int width = queries.features;
    const Lags lags(pack, causal);
    encodings_ = Features::zeros(width, lags.count);
    for (int lag = causal ? 0 : 1 - longest; lag < longest; ++lag) {
      const float* encoding = table.values + static_cast<size_t>(at_zero + lag) * width;
      for (int c = 0; c < width; ++c) *encodings_.at(c, lag - lags.first) = encoding[c];
    }
    multiply(encodings_, weights.distance.value, r = Features::like(encodings_));
    content_queries = shifted(queries, weights.u.value.data);
    distance_queries = shifted(queries, weights.v.value.data);
  }

  // Makes room for the two gradients that attention fills in.
  void start_backward() {
    d_distance_queries = Features::zeros_like(distance_queries);
    d_r = Features::like(r);
  }

  // Adds to the gradients of the weights, and turns the gradient of `content_queries` into that of
  // the queries, in place.
  void finish_backward(const RelativeWeights& weights, Features d_queries) const {
    const Features d_other = d_distance_queries;
    add_outer(encodings_, d_r, weights.distance.grad);
    add_row_sums(d_queries, weights.u.grad.data);
    add_row_sums(d_other, weights.v.grad.data);
    add(d_other, d_queries);
  }

 private:
  static Features shifted(Features x, const float* shift) {
    const Features y = Features::like(x);
    x.for_vectors([=](int c, int n) { store(y.at(c, n), load(x.at(c, n)) + shift[c]); });
    return y;
  }

  Features encodings_;
};

}  // namespace jflt
