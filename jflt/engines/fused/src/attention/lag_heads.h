// The heads of an attention whose scores have learned terms for each lag, which is the distance
// from a query back to its key. The terms are Transformer-XL's (relative.h) or Shaw's (shaw.h).
//
// This has the interface of key_heads.h, but goes through the keys by lag, as lags.h explains.
#pragma once

#include "attention/shaw.h"
#include "attention/weights.h"

namespace jflt {

// Computes softmax(scale (q k + the terms for the lag)) v in each head.
class LagHeads {
 public:
  // Gives each row's mixture of the values, [width, rows]. Only the selected rows are right.
  // `scales` has the factor of each row's scores. In training it keeps what `backward` needs.
  Features forward(const AttentionWeights& w, const Pack& pack, Projections in, const float* scales,
                   PositionTable table, const Selection& selection, bool training) {
    if (w.relative) {
      relative_.forward(w.relative, table, pack, w.causal, in.queries);
      in.queries = relative_.content_queries;
    }
    in_ = in;
    scales_ = scales;
    reach_ = Reach::of_queries(pack, selection, w.causal);
    if (training) keys_reach_ = Reach::of_keys(pack, selection, w.causal);
    if (w.shaw) {
      shaw_keys_ = ClippedTable(w.shaw_keys, reach_.lags, w.causal, training);
      shaw_values_ = ClippedTable(w.shaw_values, reach_.lags, w.causal, training);
    }
    mixed_ = Features::like(in.values);
    normalizers_ = Features::uninitialized(w.heads, pack.rows);
    // Scoring keeps only one vector of rows at a time, so its memory is linear in the length.
    Vec* exps = exps_ = take_vectors(training ? w.heads * reach_.total : reach_.lags.count);

    for (int h = 0; h < w.heads; ++h) {
      const Features queries = w.head(in.queries, h), keys = w.head(in.keys, h);
      const Features values = w.head(in.values, h), mixed = w.head(mixed_, h);
      for (const Window window : reach_.windows) {
        const int row = window.row, lags = window.count;
        dot_each(queries, row, window.earlier(keys), lags, exps, false);
        if (w.relative) {
          dot_each(w.head(relative_.distance_queries, h), row,
                   window.within(w.head(relative_.r, h)), lags, exps, true);
        }
        if (w.shaw) shaw_keys_.add_dots(queries, window, exps);
        const Vec normalizer = exponentiate(exps, reach_, window, load(scales + row));
        store(normalizers_.at(h, row), normalizer);
        mix(exps, window.earlier(values), lags, normalizer, mixed, row);
        if (w.shaw) shaw_values_.add_mixture(exps, window, normalizer, mixed);
        if (training) exps += lags;
      }
    }
    return mixed_;
  }

  // Takes the gradient of the mixtures, and gives those of the projections. It also adds to the
  // gradients of the parameters of the lags' terms.
  Projections backward(const AttentionWeights& w, Features d_mixed) {
    const Gradients d{{Features::like(d_mixed), Features::like(d_mixed), Features::like(d_mixed)},
                      d_mixed,
                      Features::uninitialized(reach_.lags.count, d_mixed.rows),
                      Features::uninitialized(reach_.lags.count, d_mixed.rows),
                      take_vectors(reach_.lags.count)};
    if (w.relative) {
      relative_.start_backward();
      d_r_ = SumsByLag(w.head(relative_.r, 0));
    }
    for (int h = 0; h < w.heads; ++h) {
      backward_by_query(w, h, d);
      backward_by_key(w, h, d);
    }
    if (w.relative) relative_.finish_backward(w.relative, d.queries);
    if (w.shaw) {
      shaw_keys_.finish_backward();
      shaw_values_.finish_backward();
    }
    return d;
  }

 private:
  // The gradients of the projections and of the mixtures, and what the two passes below share.
  struct Gradients : Projections {
    Features mixed;
    Features scores, shares;  // one head's [lag, query]; `shares` are the softmax itself
    Vec* by_lag;              // working space
  };

  // The first pass for head h. It finds the gradients of the scores, the queries and the lags'
  // terms.
  void backward_by_query(const AttentionWeights& w, int h, const Gradients d) const {
    const Features keys = w.head(in_.keys, h), values = w.head(in_.values, h),
                   mixed = w.head(mixed_, h);
    const Features d_mixed = w.head(d.mixed, h), d_queries = w.head(d.queries, h);
    const Vec* exps = exps_ + h * reach_.total;
    for (const Window window : reach_.windows) {
      const int row = window.row, lags = window.count;
      dot_each(d_mixed, window.row, window.earlier(values), window.count, d.by_lag, false);
      if (w.shaw) shaw_values_.add_dots(d_mixed, window, d.by_lag);
      Vec mean = {};
      for (int c = 0; c < mixed.features; ++c)
        mean += load(d_mixed.at(c, row)) * load(mixed.at(c, row));
      const Vec normalizer = load(normalizers_.at(h, row)), scale = load(scales_ + row);
      for (int step = 0; step < lags; step += kPairStep) {
        JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) {
          const int lag = step + i;
          const Vec share = exps[lag] * normalizer;
          const Vec d_score = d.by_lag[lag] = share * (d.by_lag[lag] - mean) * scale;
          store(d.shares.at(window.table_row + lag, row), share);
          store(d.scores.at(window.table_row + lag, row), d_score);
        }
      }
      mix(d.by_lag, window.earlier(keys), lags, splat(1.0f), d_queries, row);
      if (w.relative) {
        mix(d.by_lag, window.within(w.head(relative_.r, h)), lags, splat(1.0f),
            w.head(relative_.d_distance_queries, h), row);
        d_r_.add(w.head(relative_.distance_queries, h), row, d.by_lag, window);
      }
      if (w.shaw) {
        shaw_keys_.add_mixture(d.by_lag, window, splat(1.0f), d_queries);
        shaw_keys_.add_gradient(d.by_lag, window, splat(1.0f), w.head(in_.queries, h));
        shaw_values_.add_gradient(exps, window, normalizer, d_mixed);
      }
      exps += lags;
    }
    if (w.relative) d_r_.drain_into(w.head(relative_.d_r, h));
  }

  // The second pass. It sums what each key and each value receives from the queries that saw it.
  void backward_by_key(const AttentionWeights& w, int h, const Gradients d) const {
    auto pass_back = [&](Features by_query, Features from, Features to) {
      for (const Window window : keys_reach_.windows) {
        gather_by_key(by_query, keys_reach_, window, d.by_lag);
        mix(d.by_lag, window.later(from), window.count, splat(1.0f), to, window.row);
      }
    };
    pass_back(d.scores, w.head(in_.queries, h), w.head(d.keys, h));
    pass_back(d.shares, w.head(d.mixed, h), w.head(d.values, h));
  }

  Projections in_;
  const float* scales_ = nullptr;
  Features mixed_, normalizers_;
  Vec* exps_ = nullptr;  // [head][vector of rows][lag], not yet normalised
  Reach reach_, keys_reach_;
  Relative relative_;
  ClippedTable shaw_keys_, shaw_values_;
  SumsByLag d_r_;
};

}  // namespace jflt
