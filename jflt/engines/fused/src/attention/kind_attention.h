// A shortcut for attention over an input that takes only a few values, its kinds (see input.h).
//
// Keys of one kind have the same value vector, so a head's output is a mixture of one vector for
// each kind. A kind's "share" is the sum of the attention weights of all its keys. Everything but
// the shares is computed on tables with a row for each kind. Without relative positions, the shares
// follow from how often each kind occurs, so the time is linear in the length.
//
// The functions that find the shares come first, and `KindAttention` at the end uses them.
#pragma once

#include "attention/weights.h"

namespace jflt {

// Gives [kinds, rows]: how often each kind occurs in the row's string, up to and including the row.
inline Features running_counts(const Pack& pack, Features kinds) {
  const Features counts = Features::like(kinds);
  const int last = pack.rows - kLanes;  // unused rows count as strings of one token
  for (int kind = 0; kind < kinds.features; ++kind)
    store(counts.at(kind, last), load(kinds.at(kind, last)));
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

// Gives the same counts for the row's whole string.
inline Features total_counts(const Pack& pack, Features kinds) {
  const Features counts = running_counts(pack, kinds);
  for (int kind = 0; kind < kinds.features; ++kind) {
    for (const Pack::String string : pack.strings) {
      float* const in_string = counts.at(kind, string.first_row);
      std::fill_n(in_string, string.length - 1, in_string[string.length - 1]);
    }
  }
  return counts;
}

// Turns one head's scores, [kinds, rows], into shares, in place. Keys of one kind all have the same
// score, so the softmax over positions is exactly one over kinds, each weighted by its count.
inline void share_by_counts(Features x, Features counts, float scale) {
  for (int n = 0; n < x.rows; n += kLanes) {
    auto score = [=](int kind) {
      return load(counts.at(kind, n)) > 0.0f ? load(x.at(kind, n)) : splat(-kInfinity);
    };
    Vec top = score(0), total = {};
    for (int kind = 1; kind < x.features; ++kind) top = max(top, score(kind));
    for (int kind = 0; kind < x.features; ++kind) {
      const Vec exps = exp2((score(kind) - top) * (scale * kLog2E)) * load(counts.at(kind, n));
      store(x.at(kind, n), exps);
      total += exps;
    }
    const Vec normalizer = 1.0f / total;
    for (int kind = 0; kind < x.features; ++kind)
      store(x.at(kind, n), load(x.at(kind, n)) * normalizer);
  }
}

// Finds the shares under relative positions. There the score also depends on the lag, so every pair
// is visited, but each costs a product over the kinds rather than over a head's features.
class RelativeShares {
 public:
  // Turns scores, [head * kinds + kind, rows], into shares, in place.
  void forward(const AttentionWeights& w, const Pack& pack, const Relative& relative,
               Features kinds, Features scores, bool training) {
    const int count = kinds.features;
    reach_ = Reach::of_queries(pack, Selection(), w.causal);
    normalizers_ = Features::uninitialized(w.heads, pack.rows);
    Vec* exps = exps_ = take_vectors(training ? w.heads * reach_.total : reach_.lags.count);
    const Features by_lag = Features::uninitialized(count, relative.r.rows);
    for (int h = 0; h < w.heads; ++h) {
      multiply(w.head(relative.r, h),
               rows_of(w.head(relative.distance_queries, h), count).transposed(), by_lag);
      const Features head = scores.slice(h * count, count);
      for (const Window window : reach_.windows) {
        const int row = window.row, lags = window.count;
        dot_each(head, window.row, window.earlier(kinds), window.count, exps, false);
        dot_each(kinds, window.row, window.within(by_lag), window.count, exps, true);
        const Vec normalizer = exponentiate(exps, reach_, window, splat(w.scale));
        store(normalizers_.at(h, row), normalizer);
        mix(exps, window.earlier(kinds), lags, normalizer, head, row);
        if (training) exps += lags;
      }
    }
  }

  // Fills in the gradients of `relative`. `centred` is that of the shares, less its mean, scaled.
  void backward(const AttentionWeights& w, const Relative& relative, Features kinds,
                Features centred) const {
    Scratch scratch;
    const int count = kinds.features;
    const Features d_by_lag = Features::uninitialized(count, relative.r.rows);
    const SumsByLag sums(d_by_lag);
    Vec* const d_scores = take_vectors(reach_.lags.count);
    const Vec* exps = exps_;
    for (int h = 0; h < w.heads; ++h) {
      for (const Window window : reach_.windows) {
        const int row = window.row, lags = window.count;
        dot_each(centred.slice(h * count, count), window.row, window.earlier(kinds), window.count,
                 d_scores, false);
        const Vec normalizer = load(normalizers_.at(h, row));
        for (int lag = 0; lag < lags; ++lag) d_scores[lag] *= exps[lag] * normalizer;
        sums.add(kinds, row, d_scores, window);
        exps += lags;
      }
      sums.drain_into(d_by_lag);
      multiply(d_by_lag, rows_of(w.head(relative.distance_queries, h), count),
               w.head(relative.d_r, h));
      add_outer(d_by_lag, w.head(relative.r, h),
                rows_of(w.head(relative.d_distance_queries, h), count));
    }
  }

 private:
  Reach reach_;
  Features normalizers_;
  Vec* exps_ = nullptr;  // [head][vector of rows][lag], not yet normalised
};

// The attention of one block. It can stand in for PairAttention wherever `beats_pairs` is true.
class KindAttention {
 public:
  // Says whether this shortcut applies, and is faster. The bound on the number of kinds is where
  // the two ways cost about the same for each pair of positions.
  static bool beats_pairs(const AttentionWeights& w, const Input& input) {
    return input.kinds && !input.by_position && w.is_plain() &&
           (!w.relative || input.kinds.features <= 2 * w.head_size + 2);
  }

  // Gives [width, rows], plus `residual` if there is one.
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
