// Transformer-XL's terms: the score is (q + u) . k + (q + v) . r[lag].
#pragma once

#include "lags.h"
#include "parameters.h"

namespace jflt {

struct RelativeWeights {
  Tensor distance, u, v;

  RelativeWeights(ParameterReader& read, int width)
      : distance(read.optional(width, width)), u(read.optional(1, width)), v(read.optional(1, width)) {
    require(!distance == !u && !u == !v, "relative attention needs all three of its tensors");
  }

  explicit operator bool() const { return static_cast<bool>(distance); }
};

class Relative {
 public:
  Features content_queries;   // q + u
  Features distance_queries;  // q + v
  Features r;                 // [width, lags]

  void forward(const RelativeWeights& weights, PositionTable table, int longest, Features queries) {
    require(longest <= table.rows, "a string is longer than the table of distances");
    const int width = queries.features;
    encodings_ = Features::zeros(width, round_up(longest, kLagStep));
    for (int lag = 0; lag < longest; ++lag) {
      const float* encoding = table.values + static_cast<size_t>(lag) * width;
      for (int c = 0; c < width; ++c) *encodings_.at(c, lag) = encoding[c];
    }
    multiply(encodings_, weights.distance.value, r = Features::like(encodings_));
    content_queries = shifted(queries, weights.u.value.data);
    distance_queries = shifted(queries, weights.v.value.data);
  }

  void start_backward(int head_size) {
    d_distance_queries_ = Features::like(distance_queries);
    d_r_ = Features::like(r);
    d_r_lanes_ = Features::zeros(head_size, r.rows * kLanes);
  }

  // One vector of queries, for the head whose features start at `first`.
  JFLT_INLINE void add_scores_gradient(const Vec* d_scores, int lags, int first, int row) const {
    const Features lanes = d_r_lanes_, queries = distance_queries.slice(first, lanes.features);
    mix_by_lag(d_scores, ByLag{r.slice(first, lanes.features)}, lags, splat(1.0f),
               d_distance_queries_.slice(first, lanes.features), row);
    for_tiles<4>(lanes.features, [=](auto size, int c0) {
      constexpr int kSize = decltype(size)::value;
      Vec own[kSize];
      JFLT_UNROLL for (int c = 0; c < kSize; ++c) own[c] = load(queries.at(c0 + c, row));
      for (int lag = 0; lag < lags; ++lag) {
        const Vec d_score = d_scores[lag];
        JFLT_UNROLL for (int c = 0; c < kSize; ++c) add_to(lanes.at(c0 + c, lag * kLanes), own[c] * d_score);
      }
    });
  }

  void finish_head(int first) const {
    d_r_lanes_.for_vectors([&](int c, int n) {
      *d_r_.at(first + c, n / kLanes) = sum_lanes(load(d_r_lanes_.at(c, n)));
      store(d_r_lanes_.at(c, n), Vec{});
    });
  }

  // Turns the gradient of `content_queries` into that of the queries, in place.
  void finish_backward(const RelativeWeights& weights, Features d_queries) const {
    const Features d_other = d_distance_queries_;
    add_outer(encodings_, d_r_, weights.distance.grad);
    add_row_sums(d_queries, weights.u.grad.data);
    add_row_sums(d_other, weights.v.grad.data);
    d_queries.for_vectors([=](int c, int n) { add_to(d_queries.at(c, n), load(d_other.at(c, n))); });
  }

 private:
  static Features shifted(Features x, const float* shift) {
    const Features y = Features::like(x);
    x.for_vectors([=](int c, int n) { store(y.at(c, n), load(x.at(c, n)) + shift[c]); });
    return y;
  }

  Features encodings_, d_distance_queries_, d_r_;
  Features d_r_lanes_;  // one head's d_r, with each lane's share still apart
};

}  // namespace jflt
