// The input of a Transformer block, which may be stored as a small table.
//
// A first block's input often takes only a few values: one for each token, or for each token at
// even and at odd positions. These values are its kinds. Whatever treats each row by itself, such
// as a projection, can then be computed once for each kind.
#pragma once

#include "core/dense.h"

namespace jflt {

// `values` is [width, rows]. If there are `kinds`, it is instead a table, [width, kinds].
struct Input {
  Features values;
  Features kinds;  // one-hot [kinds, rows] if `values` is a table; otherwise absent

  // Takes something that was computed from `values`, and gives it for each row of the pack.
  Features spread(Features computed) const {
    if (!kinds) return computed;
    const Features rows = Features::uninitialized(computed.features, kinds.rows);
    multiply(kinds, rows_of(computed, kinds.features), rows);
    return rows;
  }

  // Is the gradient of `spread`: for a table, it sums the rows of each kind.
  Features gather(Features d_rows) const {
    if (!kinds) return d_rows;
    const Features d_table = Features::zeros(d_rows.features, kinds.features);
    add_outer(kinds, d_rows, rows_of(d_table, kinds.features));
    return d_table;
  }
};

}  // namespace jflt
