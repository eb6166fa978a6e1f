// The input of a Transformer block, which may be stored as a small table.
//
// A first block's input often takes only a few values: one for each token, or for each token at
// even and at odd positions. These values are its kinds. Whatever treats each row by itself, such
// as a projection, can then be computed once for each kind.
//
// If every position adds another vector, the input is still the sum of two rows of a small table:
// one for its token and one for its position. A projection can be applied to those rows too. The
// table holds both doubled, and the input is their mean, so that the projection's bias counts once.
#pragma once

#include "core/dense.h"
#include "core/pack.h"

namespace jflt {

// `values` is [width, rows]. If there are `kinds`, it is instead a table, [width, kinds].
struct Input {
  Features values;
  Features kinds;  // one-hot [kinds, rows] if `values` is a table; otherwise absent
  // If this is set, the table goes on with a row for each position, and `kinds` is halved.
  const Pack* by_position = nullptr;

  // Takes something that was computed from `values`, and gives it for each row of the pack.
  Features spread(Features computed) const {
    if (!kinds) return computed;
    const Features rows = Features::uninitialized(computed.features, kinds.rows);
    multiply(kinds, rows_of(computed, kinds.features), rows);
    for_positions(rows.features, [=](int c, int row, int entry, IntVec is_real) {
      add_to(rows.at(c, row), is_real ? 0.5f * load(computed.at(c, entry)) : Vec{});
    });
    return rows;
  }

  // Is the gradient of `spread`: for a table, it sums the rows of each kind.
  Features gather(Features d_rows) const {
    if (!kinds) return d_rows;
    const Features d_table = Features::zeros(d_rows.features, values.rows);
    add_outer(kinds, d_rows, rows_of(d_table, kinds.features));
    for_positions(d_rows.features, [=](int c, int row, int entry, IntVec is_real) {
      add_to(d_table.at(c, entry), is_real ? 0.5f * load(d_rows.at(c, row)) : Vec{});
    });
    return d_table;
  }

 private:
  // Calls visit(c, row, entry, is_real) for each feature of each vector of a string's positions.
  // That begins at `row` in the pack and at `entry` in the table, and may reach past the string.
  template <class Visit>
  JFLT_INLINE void for_positions(int features, Visit&& visit) const {
    if (!by_position) return;
    for (const Pack::String string : by_position->strings) {
      for (int t = 0; t < string.length; t += kLanes) {
        const IntVec is_real = lane_numbers() < static_cast<float>(string.length - t);
        for (int c = 0; c < features; ++c) {
          visit(c, string.first_row + t, kinds.features + t, is_real);
        }
      }
    }
  }
};

}  // namespace jflt
