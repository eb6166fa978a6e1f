// The weights of one attention layer, which pair_attention.h and kind_attention.h apply.
#pragma once

#include <cmath>
#include <optional>

#include "input.h"
#include "relative.h"

namespace jflt {

struct Projections {
  Features queries, keys, values;
};

struct AttentionWeights {
  Dense query, key, value, out;
  RelativeWeights relative;
  Tensor shaw_keys, shaw_values;
  std::optional<Dense> role;  // what the heads read is multiplied by this projection of the input
  int heads, head_size;
  float scale;
  bool causal, shaw, rotary, alibi, log_length;
  int regular_heads;  // ALiBi gives any others the slopes half way between theirs

  AttentionWeights(ParameterReader& read, const Architecture& shape)
      : query(read, shape.width, shape.width),
        key(read, shape.width, shape.width),
        value(read, shape.width, shape.width),
        out(read, shape.width, shape.width),
        relative(read, shape.width),
        heads(shape.heads),
        head_size(shape.width / heads),
        scale(1.0f / std::sqrt(static_cast<float>(head_size))),
        causal(shape.causal),
        shaw(shape.scheme == Scheme::kShaw),
        rotary(shape.scheme == Scheme::kRotary),
        alibi(shape.scheme == Scheme::kAlibi),
        log_length(shape.log_length),
        regular_heads(shape.released_slopes ? 1 << std::ilogb(heads) : heads) {
    if (shaw) {
      require(shape.learned_rows > 0, "Shaw's tables have no rows");
      shaw_keys = read.required(shape.learned_rows, head_size);
      shaw_values = read.required(shape.learned_rows, head_size);
    }
    if (shape.roles) role.emplace(read, shape.width, shape.width);
  }

  bool has_terms_by_lag() const { return relative || shaw; }
  bool is_plain() const { return !(role || shaw || rotary || alibi || log_length); }

  // What ALiBi takes from a score, before it is scaled, for each step of lag.
  float slope(int h) const {
    const float step = h < regular_heads ? h + 1 : h - regular_heads + 0.5f;
    return std::exp2(-8.0f * step / regular_heads) / scale;
  }

  Features head(Features x, int h) const { return x.slice(h * head_size, head_size); }

  // dx = the gradient of x through the three projections, plus `base` if there is one.
  void projections_backward(Features x, Projections d, Features dx, Features base) const {
    query.backward(x, d.queries, dx, base);
    key.backward(x, d.keys, dx, dx);
    value.backward(x, d.values, dx, dx);
  }
};

}  // namespace jflt
