// The inner loops of attention, for one vector of rows and `count` partners of each row.
//
// With queries as the rows and keys as the partners, `dot_each` gives the scores, `exponentiate`
// does the softmax, and `mix` sums the values. The backward pass uses the same two products.
//
// `other(c, j)` gives feature c of each lane's partner j. That is `Broadcast` if all lanes have the
// same partner, and `Earlier` or `Later` of lags.h if each has the one at a certain distance.
#pragma once

#include "core/activations.h"

namespace jflt {

constexpr int kPairStep = 4;  // Loops over partners go in steps of this; the excess is masked.

// Partner j is row j of `x`, the same in every lane.
struct Broadcast {
  Features x;
  JFLT_INLINE Vec operator()(int c, int j) const { return splat(*x.at(c, j)); }
};

// Takes room for this many vectors from the innermost Scratch.
inline Vec* take_vectors(size_t count) {
  return reinterpret_cast<Vec*>(Scratch::take(count * kLanes));
}

// For the vector of rows at `row`: dots[j] = the sum over c of x[c] * other(c, j). If `add` is
// true, that is added to what is there.
template <class Other>
JFLT_NOINLINE void dot_each(const Features& x, int row, const Other& other, int count, Vec* dots,
                            bool add) {
  for_tiles<8>(x.features, [=](auto size, int first) {
    constexpr int kSize = decltype(size)::value;
    Vec xs[kSize];
    JFLT_UNROLL for (int c = 0; c < kSize; ++c) xs[c] = load(x.at(first + c, row));
    const bool carry = add || first > 0;
    for (int j = 0; j < count; j += kPairStep) {
      Vec sums[kPairStep];
      JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) sums[i] = carry ? dots[j + i] : Vec{};
      JFLT_UNROLL for (int c = 0; c < kSize; ++c) {
        JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) sums[i] += xs[c] * other(first + c, j + i);
      }
      JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) dots[j + i] = sums[i];
    }
  });
}

// For the vector of rows at `row`: y[c] = scale * the sum over j of weights[j] * other(c, j).
template <class Other>
JFLT_NOINLINE void mix(const Vec* weights, const Other& other, int count, Vec scale,
                       const Features& y, int row) {
  for_tiles<8>(y.features, [=](auto size, int first) {
    constexpr int kSize = decltype(size)::value;
    constexpr int kChains = std::min(8 / kSize, kPairStep);  // enough to hide an FMA's latency
    Vec sums[kSize][kChains] = {};
    for (int j = 0; j < count; j += kPairStep) {
      JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) {
        const Vec weight = in_register(weights[j + i]);
        JFLT_UNROLL for (int c = 0; c < kSize; ++c) {
          sums[c][i % kChains] += weight * other(first + c, j + i);
        }
      }
    }
    JFLT_UNROLL for (int c = 0; c < kSize; ++c) {
      JFLT_UNROLL for (int i = 1; i < kChains; ++i) sums[c][0] += sums[c][i];
      store(y.at(first + c, row), sums[c][0] * scale);
    }
  });
}

// Turns masked scores into exp(scale (score - top)) in place, and returns their sum. `top` is each
// lane's greatest score.
JFLT_INLINE Vec exponentiate(Vec* scores, int count, Vec top, Vec scale) {
  Vec total = {};
  for (int j = 0; j < count; j += kPairStep) {
    Vec exps[kPairStep];
    JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) {
      scores[j + i] = exps[i] = exp2((scores[j + i] - top) * (scale * kLog2E));
    }
    total += (exps[0] + exps[1]) + (exps[2] + exps[3]);
  }
  return total;
}

}  // namespace jflt
