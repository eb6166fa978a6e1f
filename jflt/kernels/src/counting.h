// Attention in linear time, for an input that takes only a few values (see input.h).
//
// Keys of one kind all get the same score, so the softmax over positions is a softmax over kinds,
// each weighted by how often it has occurred so far. This is exact, not an approximation.
#pragma once

#include "attention.h"

namespace jflt {

class CountingAttention {
 public:
  Features forward(const AttentionWeights& w, const Pack& pack, const Input& input, Features residual) {
    const int kinds = input.kinds.features;
    queries_ = w.query.forward(input.values);
    keys_ = w.key.forward(input.values);
    const Features values = w.value.forward(input.values);

    const Features scores = Features::uninitialized(w.heads * kinds, kinds);
    for (int h = 0; h < w.heads; ++h) {
      multiply(w.head(queries_, h), rows_of(w.head(keys_, h), kinds).transposed(),
               scores.slice(h * kinds, kinds));
    }
    shares_ = input.spread(scores);
    const Features counts = running_counts(pack, input.kinds);
    for (int h = 0; h < w.heads; ++h) softmax(shares_.slice(h * kinds, kinds), counts, w.scale);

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
                Features base) const {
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
      softmax_backward(shares_.slice(h * kinds, kinds), d_shares.slice(h * kinds, kinds), w.scale);
    }
    const Features d_scores = input.gather(d_shares);
    const Features d_queries = Features::like(keys_), d_keys = Features::zeros_like(keys_);
    for (int h = 0; h < w.heads; ++h) {
      const Features d_head = d_scores.slice(h * kinds, kinds);
      multiply(d_head, rows_of(w.head(keys_, h), kinds), w.head(d_queries, h));
      add_outer(d_head, w.head(queries_, h), rows_of(w.head(d_keys, h), kinds));
    }
    w.projections_backward(input.values, d_queries, d_keys, d_values, dx, base);
  }

 private:
  static Features running_counts(const Pack& pack, Features kinds) {
    const Features counts = Features::like(kinds);
    const int last = pack.rows - kLanes;  // unused rows count as strings of one token
    for (int kind = 0; kind < kinds.features; ++kind) store(counts.at(kind, last), load(kinds.at(kind, last)));
    for_tiles<4>(kinds.features, [&](auto size, int first) {
      constexpr int kSize = decltype(size)::value;
      for (const Pack::String string : pack.strings) {
        float seen[kSize] = {};
        for (int row = string.first_row; row < string.first_row + string.length; ++row) {
          JFLT_UNROLL for (int i = 0; i < kSize; ++i) {
            *counts.at(first + i, row) = seen[i] += *kinds.at(first + i, row);
          }
        }
      }
    });
    return counts;
  }

  // Turns scores into shares, in place.
  static void softmax(Features x, Features counts, float scale) {
    for (int n = 0; n < x.rows; n += kLanes) {
      auto score = [=](int kind) {
        return load(counts.at(kind, n)) > 0.0f ? load(x.at(kind, n)) : splat(-kInfinity);
      };
      Vec top = score(0), total = {};
      for (int kind = 1; kind < x.features; ++kind) top = max(top, score(kind));
      for (int kind = 0; kind < x.features; ++kind) {
        const Vec odds = exp2((score(kind) - top) * (scale * kLog2E)) * load(counts.at(kind, n));
        store(x.at(kind, n), odds);
        total += odds;
      }
      const Vec normalizer = 1.0f / total;
      for (int kind = 0; kind < x.features; ++kind) store(x.at(kind, n), load(x.at(kind, n)) * normalizer);
    }
  }

  // Turns the gradient of the shares into that of the scores, in place.
  static void softmax_backward(Features shares, Features grad, float scale) {
    for (int n = 0; n < grad.rows; n += kLanes) {
      Vec mean = {};
      for (int kind = 0; kind < grad.features; ++kind) mean += load(shares.at(kind, n)) * load(grad.at(kind, n));
      for (int kind = 0; kind < grad.features; ++kind) {
        store(grad.at(kind, n), load(shares.at(kind, n)) * (load(grad.at(kind, n)) - mean) * scale);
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
};

}  // namespace jflt
