// Lays the positions of several strings out as rows, with next to no padding.
#pragma once

#include <vector>

#include "activations.h"
#include "kernel.h"

namespace jflt {

// Position t of a string lies in row `string.first_row + t * step`. Rows that no string uses hold
// token 0 and weight 0, so they stay finite and add nothing to a gradient.
struct Pack {
  struct String {
    int index;  // in the batch
    int length;
    int first_row;
  };

  std::vector<String> strings;  // longest first
  int step = 1;
  int rows = 0;

  int longest() const { return strings.front().length; }

  // Calls visit(row, t, place), where `place` indexes the batch's [strings, time] arrays.
  template <class Visit>
  JFLT_INLINE void for_positions(String string, int time, Visit&& visit) const {
    const size_t first_place = static_cast<size_t>(string.index) * time;
    if (const int apart = step; apart == 1) {  // This loop can be vectorised.
      for (int t = 0; t < string.length; ++t) visit(string.first_row + t, t, first_place + t);
    } else {
      for (int t = 0; t < string.length; ++t)
        visit(string.first_row + t * apart, t, first_place + t);
    }
  }

  template <class Visit>
  JFLT_INLINE void for_positions(int time, Visit&& visit) const {
    for (const String& string : strings) for_positions(string, time, visit);
  }
};

// The two ways to split a batch's non-empty strings into packs, which the cache can hold.

// For attention: one string after another, in packs of about equal size.
std::vector<Pack> packs_end_to_end(const Batch& batch, int most_rows);

// For recurrence: `step` lanes side by side, each with one string after another.
std::vector<Pack> packs_in_lanes(const Batch& batch, int most_lanes);

// [vocabulary * period, rows]: 1 at token + vocabulary * (t mod period). The period is 1 or 2.
Features one_hot(const Pack& pack, const Batch& batch, int vocabulary, int period = 1);

}  // namespace jflt
