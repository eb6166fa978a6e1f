// Attention for an input that takes only a few values, its kinds (see input.h).
//
// Keys of one kind have the same value vector, so a head's output is a mixture of one vector for
// each kind. All but the shares of that mixture is computed on tables with a row for each kind.
#pragma once

#include "shares.h"

namespace jflt {

class KindAttention {
 public:
  // The bound is where the two cost about the same for each pair of positions.
  static bool beats_pairs(const AttentionWeights& w, const Input& input) {
    return input.kinds && w.is_plain() &&
           (!w.relative || input.kinds.features <= 2 * w.head_size + 2);
  }

  Features forward(const AttentionWeights& w, const Pack& pack, const Input& input,
                   Features residual, PositionTable distances, bool training) {
    const int kinds = input.kinds.features;
    queries_ = w.query.forward(input.values);
    keys_ = w.key.forward(input.values);
    const Features values = w.value.forward(input.values);
    if (w.relative) {
      relative_.forward(w.relative, distances, pack, w.causal, queries_);
      queries_ = relative_.content_queries;
    }

    const Features scores = Features::uninitialized(w.heads * kinds, kinds);
    for (int h = 0; h < w.heads; ++h) {
      multiply(w.head(queries_, h), rows_of(w.head(keys_, h), kinds).transposed(),
               scores.slice(h * kinds, kinds));
    }
    shares_ = input.spread(scores);
    if (w.relative) {
      relative_shares_.forward(w, pack, relative_, input.kinds, shares_, training);
    } else {
      const Features counts =
          w.causal ? running_counts(pack, input.kinds) : total_counts(pack, input.kinds);
      for (int h = 0; h < w.heads; ++h)
        share_by_counts(shares_.slice(h * kinds, kinds), counts, w.scale);
    }

    // The output projection is linear, so it too is applied once for each head and kind.
    head_values_ = Features::zeros(values.features, w.heads * kinds);
    for_head_values(w, kinds, [&](int c, int kind, int row) {
      *head_values_.at(c, row) = *values.at(c, kind);
    });
    multiply(head_values_, w.out.kernel.value, outputs_ = Features::like(head_values_));
    const Features y = Features::uninitialized(values.features, pack.rows);
    multiply(shares_, rows_of(outputs_, shares_.features), y, w.out.bias.value.data, residual);
    return y;
  }

  // dx = the gradient of the input's table, plus `base` if there is one.
  void backward(const AttentionWeights& w, const Input& input, Features dy, Features dx,
                Features base) {
    Scratch scratch;
    const int kinds = input.kinds.features;
    if (w.out.bias) add_row_sums(dy, w.out.bias.grad.data);
    const Features d_outputs = Features::zeros_like(outputs_);
    add_outer(shares_, dy, rows_of(d_outputs, shares_.features));
    add_outer(head_values_, d_outputs, w.out.kernel.grad);
    const Features d_head_values = Features::like(outputs_), d_values = Features::zeros_like(keys_);
    multiply(d_outputs, w.out.kernel.value.transposed(), d_head_values);
    for_head_values(w, kinds, [&](int c, int kind, int row) {
      *d_values.at(c, kind) = *d_head_values.at(c, row);
    });

    const Features d_shares = Features::like(shares_);
    multiply(dy, rows_of(outputs_, shares_.features).transposed(), d_shares);
    for (int h = 0; h < w.heads; ++h) {
      centre(shares_.slice(h * kinds, kinds), d_shares.slice(h * kinds, kinds), w.scale);
    }
    if (w.relative) {
      relative_.start_backward();
      relative_shares_.backward(w, relative_, input.kinds, d_shares);
    }
    multiply_entries(d_shares, shares_, d_shares);
    const Features d_scores = input.gather(d_shares);
    const Features d_queries = Features::like(keys_), d_keys = Features::zeros_like(keys_);
    for (int h = 0; h < w.heads; ++h) {
      const Features d_head = d_scores.slice(h * kinds, kinds);
      multiply(d_head, rows_of(w.head(keys_, h), kinds), w.head(d_queries, h));
      add_outer(d_head, w.head(queries_, h), rows_of(w.head(d_keys, h), kinds));
    }
    if (w.relative) relative_.finish_backward(w.relative, d_queries);
    w.projections_backward(input.values, {d_queries, d_keys, d_values}, dx, base);
  }

 private:
  // The first half of a softmax's gradient; times the shares, this is the gradient of the scores.
  static void centre(Features shares, Features grad, float scale) {
    for (int n = 0; n < grad.rows; n += kLanes) {
      Vec mean = {};
      for (int kind = 0; kind < grad.features; ++kind)
        mean += load(shares.at(kind, n)) * load(grad.at(kind, n));
      for (int kind = 0; kind < grad.features; ++kind) {
        store(grad.at(kind, n), (load(grad.at(kind, n)) - mean) * scale);
      }
    }
  }

  // Row h * kinds + kind of `head_values_` is that kind's value, with zeros outside head h.
  template <class Visit>
  static void for_head_values(const AttentionWeights& w, int kinds, Visit&& visit) {
    for (int h = 0; h < w.heads; ++h) {
      for (int c = h * w.head_size; c < (h + 1) * w.head_size; ++c) {
        for (int kind = 0; kind < kinds; ++kind) visit(c, kind, h * kinds + kind);
      }
    }
  }

  Features queries_, keys_;
  Features shares_;  // [head * kinds + kind, rows]
  Features head_values_, outputs_;
  Relative relative_;
  RelativeShares relative_shares_;
};

}  // namespace jflt
