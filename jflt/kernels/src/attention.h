// The weights of one attention layer, which pair_attention.h and kind_attention.h apply.
#pragma once

#include <cmath>

#include "input.h"
#include "relative.h"

namespace jflt {

struct AttentionWeights {
  Dense query, key, value, out;
  RelativeWeights relative;
  int heads, head_size;
  float scale;

  AttentionWeights(ParameterReader& read, int width, int heads)
      : query(read, width, width),
        key(read, width, width),
        value(read, width, width),
        out(read, width, width),
        relative(read, width),
        heads(heads),
        head_size(width / heads),
        scale(1.0f / std::sqrt(static_cast<float>(head_size))) {}

  Features head(Features x, int h) const { return x.slice(h * head_size, head_size); }

  // dx = the gradient of x through the three projections, plus `base` if there is one.
  void projections_backward(Features x, Features d_queries, Features d_keys, Features d_values,
                            Features dx, Features base) const {
    query.backward(x, d_queries, dx, base);
    key.backward(x, d_keys, dx, dx);
    value.backward(x, d_values, dx, dx);
  }
};

}  // namespace jflt
