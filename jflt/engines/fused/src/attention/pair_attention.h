// Multi-head attention between every pair of positions in a string, which works for any input.
//
// This file does what lies around the heads: the projections, rotary positions, and the roles of
// tensor-product attention. The heads themselves are in key_heads.h, or in lag_heads.h if the
// scores have learned terms for each distance.
#pragma once

#include "attention/key_heads.h"
#include "attention/lag_heads.h"
#include "attention/rotary.h"

namespace jflt {

// The attention of one block. It keeps the activations from `forward` for `backward`.
class PairAttention {
 public:
  // Gives [width, rows], plus `residual` if there is one. Only the selected rows are right.
  Features forward(const AttentionWeights& w, const Pack& pack, const Input& input,
                   Features residual, PositionTable table, const Selection& selection,
                   bool training) {
    const auto project = [&](const Dense& dense) {
      return input.spread(dense.forward(input.values));
    };
    const Projections in{project(w.query), project(w.key), project(w.value)};
    if (w.rotary) {
      rotation_ = Rotation(table, pack, w.heads, w.head_size);
      rotation_.forward(in.queries);
      rotation_.forward(in.keys);
    }
    const float* const scales = scales_of_scores(w, pack);
    read_ = mixed_ = w.has_terms_by_lag()
                         ? by_lag_.forward(w, pack, in, scales, table, selection, training)
                         : by_key_.forward(w, pack, in, scales, selection, training);
    if (w.role) multiply_entries(mixed_, roles_ = project(*w.role), read_ = Features::like(mixed_));
    return w.out.forward(read_, residual);
  }

  // dx = the gradient of the input's values, plus `base` if there is one. dx may be dy.
  void backward(const AttentionWeights& w, const Input& input, Features dy, Features dx,
                Features base) {
    Scratch scratch;
    const Features d_mixed = Features::like(dy);
    w.out.backward(read_, dy, d_mixed);
    Features d_roles;
    if (w.role) {
      multiply_entries(d_mixed, mixed_, d_roles = Features::like(dy));
      multiply_entries(d_mixed, roles_, d_mixed);
    }
    const Projections d =
        w.has_terms_by_lag() ? by_lag_.backward(w, d_mixed) : by_key_.backward(w, d_mixed);
    if (w.rotary) {
      rotation_.backward(d.queries);
      rotation_.backward(d.keys);
    }
    w.projections_backward(input.values,
                           {input.gather(d.queries), input.gather(d.keys), input.gather(d.values)},
                           dx, base);
    if (w.role) w.role->backward(input.values, input.gather(d_roles), dx, dx);
  }

 private:
  // Gives the factor of each row's scores. Under `log_length` it grows with the number of keys that
  // the row sees. A lone key gets all the weight at any scale, so it keeps the plain factor: log 1
  // = 0 would turn the mask into NaN.
  static const float* scales_of_scores(const AttentionWeights& w, const Pack& pack) {
    float* const scales = Features::uninitialized(1, pack.rows).data;
    std::fill_n(scales, pack.rows, w.scale);
    if (!w.log_length) return scales;
    std::vector<float> by_others(pack.longest(), w.scale);
    for (int others = 1; others < pack.longest(); ++others)
      by_others[others] *= std::log(others + 1.0f);
    for (const Pack::String string : pack.strings) {
      for (int t = 0; t < string.length; ++t)
        scales[string.first_row + t] = by_others[w.causal ? t : string.length - 1];
    }
    return scales;
  }

  Features mixed_, roles_;
  Features read_;  // `mixed_`, times the roles if there are any
  Rotation rotation_;
  KeyHeads by_key_;
  LagHeads by_lag_;
};

}  // namespace jflt
