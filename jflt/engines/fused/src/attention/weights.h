// The parameters and the options of one attention layer. pair_attention.h and kind_attention.h are
// the two ways to apply them.
#pragma once

#include <cmath>
#include <optional>

#include "attention/input.h"
#include "attention/relative.h"

namespace jflt {

// Each is [width, rows], with the features of one head after another.
struct Projections {
  Features queries, keys, values;
};

// The constructor reads the tensors in the order in which they are declared here.
struct AttentionWeights {
  Dense query, key, value, out;
  RelativeWeights relative;
  Tensor shaw_keys, shaw_values;
  std::optional<Dense> role;  // what the heads read is multiplied by this projection of the input
  int heads, head_size;
  float scale;
  bool causal, shaw, rotary, alibi, log_length;
  int regular_heads;  // these have ALiBi's geometric slopes, and any others lie between them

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

  // Says whether the scores have learned terms for the distance from a query to its key.
  bool has_terms_by_lag() const { return relative || shaw; }
  // Says whether the layer has none of the options that kind_attention.h lacks.
  bool is_plain() const { return !(role || shaw || rotary || alibi || log_length); }

  // Gives what ALiBi takes from head h's score, before it is scaled, for each step of distance.
  float slope(int h) const {
    const float step = h < regular_heads ? h + 1 : h - regular_heads + 0.5f;
    return std::exp2(-8.0f * step / regular_heads) / scale;
  }

  // Gives the view of head h's features in x, [head_size, rows].
  Features head(Features x, int h) const { return x.slice(h * head_size, head_size); }

  // dx = the gradient of x through the three projections, plus `base` if there is one.
  void projections_backward(Features x, Projections d, Features dx, Features base) const {
    query.backward(x, d.queries, dx, base);
    key.backward(x, d.keys, dx, dx);
    value.backward(x, d.values, dx, dx);
  }
};

}  // namespace jflt
