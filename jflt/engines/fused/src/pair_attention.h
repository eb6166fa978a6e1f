// Multi-head attention between every pair of positions in a string.
#pragma once

#include "attention.h"
#include "rotary.h"
#include "shaw.h"

namespace jflt {

class PairAttention {
 public:
  // Only the selected rows of the output are right.
  Features forward(const AttentionWeights& w, const Pack& pack, const Input& input,
                   Features residual, PositionTable table, const Selection& selection,
                   bool training) {
    queries_ = input.spread(w.query.forward(input.values));
    keys_ = input.spread(w.key.forward(input.values));
    values_ = input.spread(w.value.forward(input.values));
    if (w.relative) {
      relative_.forward(w.relative, table, pack, w.causal, queries_);
      queries_ = relative_.content_queries;
    }
    if (w.rotary) {
      rotation_ = Rotation(table, pack, w.heads, w.head_size);
      rotation_.forward(queries_);
      rotation_.forward(keys_);
    }
    reach_ = Reach::of_queries(pack, selection, w.causal);
    if (training) keys_reach_ = Reach::of_keys(pack, selection, w.causal);
    if (w.shaw) {
      shaw_keys_ = ClippedTable(w.shaw_keys, reach_.lags, w.causal, training);
      shaw_values_ = ClippedTable(w.shaw_values, reach_.lags, w.causal, training);
    }
    if (w.log_length) scales_ = log_length_scales(pack, reach_, w.scale);
    mixed_ = Features::like(values_);
    normalizers_ = Features::uninitialized(w.heads, pack.rows);
    // Scoring keeps only one vector of rows at a time, so its memory is linear in the length.
    Vec* exps = exps_ = take_vectors(training ? w.heads * reach_.total : reach_.lags.count);

    for (int h = 0; h < w.heads; ++h) {
      const Features queries = w.head(queries_, h), keys = w.head(keys_, h);
      const Features values = w.head(values_, h), mixed = w.head(mixed_, h);
      const float slope = w.alibi ? w.slope(h) : 0.0f;
      for (const Window window : reach_.windows) {
        const int row = window.row, lags = window.count;
        dot_by_lag(queries, window.earlier(keys), window, exps, false);
        if (w.relative) {
          dot_by_lag(w.head(relative_.distance_queries, h), window.within(w.head(relative_.r, h)),
                     window, exps, true);
        }
        if (w.shaw) shaw_keys_.add_dots(queries, window, exps);
        if (w.alibi) {
          for (int lag = 0; lag < lags; ++lag) exps[lag] -= slope * std::abs(window.first + lag);
        }
        const Vec normalizer = exponentiate(exps, reach_, window, scale_at(w, row));
        store(normalizers_.at(h, row), normalizer);
        mix_by_lag(exps, window.earlier(values), lags, normalizer, mixed, row);
        if (w.shaw) shaw_values_.add_mixture(exps, window, normalizer, mixed);
        if (training) exps += lags;
      }
    }
    read_ = mixed_;
    if (w.role) {
      roles_ = input.spread(w.role->forward(input.values));
      multiply_entries(mixed_, roles_, read_ = Features::like(mixed_));
    }
    return w.out.forward(read_, residual);
  }

  // dx = the gradient of the input's values, plus `base` if there is one. dx may be dy.
  void backward(const AttentionWeights& w, const Pack& pack, const Input& input, Features dy,
                Features dx, Features base) {
    Scratch scratch;
    const Gradients d{Features::like(dy),
                      Features::like(dy),
                      Features::like(dy),
                      Features::like(dy),
                      Features::uninitialized(reach_.lags.count, pack.rows),
                      Features::uninitialized(reach_.lags.count, pack.rows),
                      take_vectors(reach_.lags.count)};
    w.out.backward(read_, dy, d.mixed);
    Features d_roles;
    if (w.role) {
      multiply_entries(d.mixed, mixed_, d_roles = Features::like(dy));
      multiply_entries(d.mixed, roles_, d.mixed);
    }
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
    if (w.rotary) {
      rotation_.backward(d.queries);
      rotation_.backward(d.keys);
    }
    w.projections_backward(input.values, input.gather(d.queries), input.gather(d.keys),
                           input.gather(d.values), dx, base);
    if (w.role) w.role->backward(input.values, input.gather(d_roles), dx, dx);
  }

 private:
  struct Gradients {
    Features mixed, queries, keys, values;
    Features scores, shares;  // one head's [lag, query]; `shares` are the softmax itself
    Vec* by_lag;              // working space
  };

  // For each row, `scale` times the log of the number of keys that it sees. A lone key gets all the
  // weight at any scale, and log 1 = 0 would turn the mask into NaN, so such rows keep `scale`.
  static Features log_length_scales(const Pack& pack, const Reach& reach, float scale) {
    std::vector<float> by_others(pack.longest(), scale);
    for (int others = 1; others < pack.longest(); ++others)
      by_others[others] *= std::log(others + 1.0f);
    const Features scales = Features::uninitialized(1, pack.rows);
    for (int row = 0; row < pack.rows; ++row) {
      *scales.at(0, row) = by_others[static_cast<int>(reach.greatest[row] - reach.least[row])];
    }
    return scales;
  }

  Vec scale_at(const AttentionWeights& w, int row) const {
    return w.log_length ? load(scales_.at(0, row)) : splat(w.scale);
  }

  void backward_by_query(const AttentionWeights& w, int h, const Gradients d) const {
    const Features keys = w.head(keys_, h), values = w.head(values_, h), mixed = w.head(mixed_, h);
    const Features d_mixed = w.head(d.mixed, h), d_queries = w.head(d.queries, h);
    const Vec* exps = exps_ + h * reach_.total;
    for (const Window window : reach_.windows) {
      const int row = window.row, lags = window.count;
      dot_by_lag(d_mixed, window.earlier(values), window, d.by_lag, false);
      if (w.shaw) shaw_values_.add_dots(d_mixed, window, d.by_lag);
      Vec mean = {};
      for (int c = 0; c < mixed.features; ++c)
        mean += load(d_mixed.at(c, row)) * load(mixed.at(c, row));
      const Vec normalizer = load(normalizers_.at(h, row)), scale = scale_at(w, row);
      for (int step = 0; step < lags; step += kLagStep) {
        JFLT_UNROLL for (int i = 0; i < kLagStep; ++i) {
          const int lag = step + i;
          const Vec share = exps[lag] * normalizer;
          const Vec d_score = d.by_lag[lag] = share * (d.by_lag[lag] - mean) * scale;
          store(d.shares.at(window.table_row + lag, row), share);
          store(d.scores.at(window.table_row + lag, row), d_score);
        }
      }
      mix_by_lag(d.by_lag, window.earlier(keys), lags, splat(1.0f), d_queries, row);
      if (w.relative) {
        mix_by_lag(d.by_lag, window.within(w.head(relative_.r, h)), lags, splat(1.0f),
                   w.head(relative_.d_distance_queries, h), row);
        d_r_.add(w.head(relative_.distance_queries, h), row, d.by_lag, window);
      }
      if (w.shaw) {
        shaw_keys_.add_mixture(d.by_lag, window, splat(1.0f), d_queries);
        shaw_keys_.add_gradient(d.by_lag, window, splat(1.0f), w.head(queries_, h));
        shaw_values_.add_gradient(exps, window, normalizer, d_mixed);
      }
      exps += lags;
    }
    if (w.relative) d_r_.drain_into(w.head(relative_.d_r, h));
  }

  void backward_by_key(const AttentionWeights& w, int h, const Gradients d) const {
    auto pass_back = [&](Features by_query, Features from, Features to) {
      for (const Window window : keys_reach_.windows) {
        gather_by_key(by_query, keys_reach_, window, d.by_lag);
        mix_by_lag(d.by_lag, window.later(from), window.count, splat(1.0f), to, window.row);
      }
    };
    pass_back(d.scores, w.head(queries_, h), w.head(d.keys, h));
    pass_back(d.shares, w.head(d.mixed, h), w.head(d.values, h));
  }

  Features queries_, keys_, values_, mixed_, normalizers_, scales_, roles_;
  Features read_;        // `mixed_`, times the roles if there are any
  Vec* exps_ = nullptr;  // [head][vector of rows][lag], not yet normalised
  Reach reach_, keys_reach_;
  Relative relative_;
  Rotation rotation_;
  ClippedTable shaw_keys_, shaw_values_;
  SumsByLag d_r_;
};

}  // namespace jflt
