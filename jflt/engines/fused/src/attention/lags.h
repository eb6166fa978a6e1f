// What attention needs in order to go through the keys by lag. A key's lag is the distance from the
// query back to it, and is negative for a later key. Relative positions add a term for each lag,
// which in this order is the same for a whole vector of queries.
//
// With strings laid end to end, the keys at one lag from a vector of queries are again a vector,
// loaded `lag` rows earlier. So no product needs a sum across lanes or a transpose. A lane whose
// load reaches outside its string is masked.
#pragma once

#include "attention/pairs.h"
#include "core/selection.h"

namespace jflt {

// A range of `count` lags from `first` on, in whole steps of kPairStep. A table "by lag" has a row
// for each of the lags that occur in a pack.
struct Lags {
  int first = 0, count = 0;

  Lags() = default;
  // `ahead` and `back` are the farthest that any row looks in each direction.
  Lags(int ahead, int back)
      : first(-round_up(ahead, kPairStep)), count(round_up(back + 1, kPairStep) - first) {}
  Lags(const Pack& pack, bool causal) : Lags(causal ? 0 : pack.longest() - 1, pack.longest() - 1) {}
};

// Partners for the products of pairs.h: the rows of x that lie `lag` before the vector at `row`.
struct Earlier {
  Features x;
  int row;
  JFLT_INLINE Vec operator()(int c, int lag) const { return load(x.at(c, row) - lag); }
};
// Likewise, the rows that lie `lag` after it.
struct Later {
  Features x;
  int row;
  JFLT_INLINE Vec operator()(int c, int lag) const { return load(x.at(c, row) + lag); }
};

// The lags that one vector of rows goes through. Arrays for a window start at its first lag, and
// the products below count lags from there.
struct Window : Lags {
  int row;
  int table_row;  // of its first lag, in a table by lag

  // These give the window's partners: earlier rows of x, later ones, or rows of a table by lag.
  Earlier earlier(Features x) const { return {x, row - first}; }
  Later later(Features x) const { return {x, row + first}; }
  Broadcast within(Features table) const { return {table.slice_rows(table_row, count)}; }
};

// Which lags each row of a pack can see: those from its least to its greatest, at which the other
// end is still in its string. It has a window for each vector of rows. A query before its string's
// selected rows sees only itself, and no key counts it.
struct Reach {
  Lags lags;
  float *least = nullptr, *greatest = nullptr;
  std::vector<Window> windows;
  size_t total = 0;  // of the windows' counts

  // From each query to the keys that it sees.
  static Reach of_queries(const Pack& pack, const Selection& selection, bool causal) {
    return Reach(pack, selection, causal, false);
  }
  // From each key to the queries that see it. The backward pass needs this.
  static Reach of_keys(const Pack& pack, const Selection& selection, bool causal) {
    return Reach(pack, selection, causal, true);
  }

  Reach() = default;

  // Calls visit(step, i, mask) for each lag of a window, whose index there is step + i. The mask
  // has the rows that reach that lag.
  template <class Visit>
  JFLT_INLINE void for_masks(Window window, Visit&& visit) const {
    from_zero_ ? visit_masks<true>(window, visit) : visit_masks<false>(window, visit);
  }

 private:
  template <bool FromZero, class Visit>
  JFLT_INLINE void visit_masks(Window window, Visit&& visit) const {
    Vec from = load(least + window.row) - static_cast<float>(window.first);
    Vec to = load(greatest + window.row) - static_cast<float>(window.first);
    for (int step = 0; step < window.count; step += kPairStep, from -= kPairStep, to -= kPairStep) {
      JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) {
        const float lag = static_cast<float>(i);
        visit(step, i, FromZero ? to >= lag : (from <= lag) & (to >= lag));
      }
    }
  }

  Reach(const Pack& pack, const Selection& selection, bool causal, bool of_keys)
      : lags(pack, causal),
        least(Features::zeros(1, pack.rows).data),
        greatest(Features::zeros(1, pack.rows).data),
        from_zero_(causal && selection.is_everything()) {
    for (size_t s = 0; s < pack.strings.size(); ++s) {
      const Pack::String string = pack.strings[s];
      const int first_query = selection.first_in(s);
      for (int t = of_keys ? 0 : first_query; t < string.length; ++t) {
        const int after = string.length - 1 - t, unmasked = of_keys ? first_query - t : -after;
        least[string.first_row + t] = static_cast<float>(causal ? std::max(unmasked, 0) : unmasked);
        greatest[string.first_row + t] = static_cast<float>(of_keys ? after : t);
      }
    }
    windows.reserve(pack.rows / kLanes);
    for (int n = 0; n < pack.rows; n += kLanes) {
      const Lags seen(
          from_zero_ ? 0 : -static_cast<int>(*std::min_element(least + n, least + n + kLanes)),
          static_cast<int>(*std::max_element(greatest + n, greatest + n + kLanes)));
      windows.push_back({seen, n, seen.first - lags.first});
      total += seen.count;
    }
  }

  bool from_zero_ = false;  // every row's least lag is 0, which saves a comparison
};

// Turns scores into their exponentials, 0 beyond each row's reach. Returns 1 / their sum.
JFLT_NOINLINE Vec exponentiate(Vec* scores, const Reach& reach, Window window, Vec scale) {
  Vec greatest[2] = {scores[-window.first], scores[-window.first]};  // every row sees itself
  reach.for_masks(window, [&](int step, int i, IntVec seen) JFLT_INLINE_LAMBDA {
    scores[step + i] = seen ? scores[step + i] : splat(-kInfinity);
    greatest[i % 2] = max(greatest[i % 2], scores[step + i]);
  });
  return 1.0f / exponentiate(scores, window.count, max(greatest[0], greatest[1]), scale);
}

// Reorders a [lag, query] matrix for a window of keys. by_key[i] becomes the entry of the query
// that sees each key at the window's lag i, or 0 if there is none.
JFLT_INLINE void gather_by_key(Features by_query, const Reach& reach, Window window, Vec* by_key) {
  const float* const diagonal = by_query.at(window.table_row, window.row + window.first);
  reach.for_masks(window, [=](int step, int i, IntVec seen) JFLT_INLINE_LAMBDA {
    const Vec entry = load(diagonal + (step + i) * (by_query.stride + 1));
    by_key[step + i] = seen ? entry : Vec{};
  });
}

// Accumulates the gradient of a table by lag, which is the sum over all rows of x[c] *
// weights[lag].
class SumsByLag {
 public:
  SumsByLag() = default;
  explicit SumsByLag(Features like) : lanes_(Features::zeros(like.features, like.rows * kLanes)) {}

  // Adds the terms of the vector of rows at `row`. `weights` has a vector for each lag of `window`.
  JFLT_NOINLINE void add(Features x, int row, const Vec* weights, Window window) const {
    const int lags = window.count;
    const Features lanes = lanes_.slice_rows(window.table_row * kLanes, lags * kLanes);
    for_tiles<4>(x.features, [=](auto size, int first) {
      constexpr int kSize = decltype(size)::value;
      Vec xs[kSize];
      JFLT_UNROLL for (int c = 0; c < kSize; ++c) xs[c] = load(x.at(first + c, row));
      for (int lag = 0; lag < lags; ++lag) {
        const Vec weight = in_register(weights[lag]);
        JFLT_UNROLL for (int c = 0; c < kSize; ++c)
            add_to(lanes.at(first + c, lag * kLanes), xs[c] * weight);
      }
    });
  }

  // Writes the sums out, and starts again from zero.
  void drain_into(Features table) const {
    lanes_.for_vectors([&](int c, int n) {
      *table.at(c, n / kLanes) = sum_lanes(load(lanes_.at(c, n)));
      store(lanes_.at(c, n), Vec{});
    });
  }

 private:
  Features lanes_;  // each lane's share is kept apart until the end
};

}  // namespace jflt
