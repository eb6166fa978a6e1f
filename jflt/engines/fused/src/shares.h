// How a row's attention divides between the kinds of key, given its score for each kind.
#pragma once

#include "attention.h"

namespace jflt {

// [kinds, rows]: how often each kind has occurred in the row's string, up to and including it.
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

// Likewise for the whole string.
inline Features total_counts(const Pack& pack, Features kinds) {
  const Features counts = running_counts(pack, kinds);
  for (int kind = 0; kind < kinds.features; ++kind) {
    for (const Pack::String string : pack.strings) {
      float* const own = counts.at(kind, string.first_row);
      std::fill_n(own, string.length - 1, own[string.length - 1]);
    }
  }
  return counts;
}

// Turns scores into shares, in place. Keys of one kind all have the same score, so the softmax
// over positions is one over kinds, each weighted by its count: linear in the length, and exact.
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

// With relative positions the score also depends on the lag, so every pair is visited; but each
// costs a product over the kinds rather than over a head's features.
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

}  // namespace jflt
