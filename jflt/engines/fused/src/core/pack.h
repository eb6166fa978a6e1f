// Cuts a batch into packs: sets of strings whose activations the cache can hold.
//
// A pack gives each position of its strings a row of the activations, and leaves out the batch's
// padding. All the layers work on rows, and only the pack knows which position a row stands for.
#pragma once

#include <vector>

#include "core/activations.h"
#include "kernel.h"

namespace jflt {

// Some of a batch's strings, and the rows that they occupy. Position t of a string lies in row
// `string.first_row + t * step`. Rows that no string uses hold token 0 and weight 0, so they stay
// finite and add nothing to a gradient.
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

  // Calls visit(row, t, place) for each position t of a string. `place` is its index in the batch's
  // [strings, time] arrays. A caller that needs no place passes 0 as the time.
  template <class Visit>
  JFLT_INLINE void for_positions(String string, int time, Visit&& visit) const {
    const size_t first_place = static_cast<size_t>(string.index) * time;
    if (const int stride = step; stride == 1) {  // This loop can be vectorised.
      for (int t = 0; t < string.length; ++t) visit(string.first_row + t, t, first_place + t);
    } else {
      for (int t = 0; t < string.length; ++t)
        visit(string.first_row + t * stride, t, first_place + t);
    }
  }

  // Does the same for every string of the pack.
  template <class Visit>
  JFLT_INLINE void for_positions(int time, Visit&& visit) const {
    for (const String& string : strings) for_positions(string, time, visit);
  }
};

// There are two ways to cut a batch into packs. Both leave out empty strings.

// For attention. The strings lie one after another, in packs of about equal size, each of which has
// roughly `most_rows` rows or fewer.
std::vector<Pack> packs_end_to_end(const Batch& batch, int most_rows);

// For recurrence. About `most_lanes` lanes or fewer lie side by side, and each has one string after
// another. `step` is the number of lanes, so the rows of one time step are neighbours.
std::vector<Pack> packs_in_lanes(const Batch& batch, int most_lanes);

// Gives [vocabulary * period, rows], with a 1 in the feature token + vocabulary * (t mod period).
// The period is 1, or 2 to tell even positions from odd ones.
Features one_hot(const Pack& pack, const Batch& batch, int vocabulary, int period = 1);

}  // namespace jflt
