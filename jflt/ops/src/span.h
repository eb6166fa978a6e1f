// Cuts a row of floats into vectors, of which the last may be only partly filled.
#pragma once

#include "simd.h"

#if defined(__AVX__)
#include <immintrin.h>
#endif

namespace jflt {

// `count` floats of a row, from `first` on. There are at most kLanes of them.
struct Span {
  int64_t first;
  int count;

  // Sets the lanes beyond the span to zero.
  JFLT_INLINE Vec only(Vec v) const { return count == kLanes ? v : is_used() ? v : Vec{}; }

  // These two touch no memory beyond the span, and `load` gives zeros in the other lanes.
  JFLT_INLINE Vec load(const float* row) const {
    if (count == kLanes) return jflt::load(row + first);
#if defined(__AVX__) && defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((1 << count) - 1, row + first);
#elif defined(__AVX__)
    return _mm256_maskload_ps(row + first, (__m256i)is_used());
#else
    Vec v = {};
    JFLT_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count) v[lane] = row[first + lane];
    }
    return v;
#endif
  }

  JFLT_INLINE void store(float* row, Vec v) const {
    if (count == kLanes) return jflt::store(row + first, v);
#if defined(__AVX__) && defined(__AVX512F__)
    _mm512_mask_storeu_ps(row + first, (1 << count) - 1, v);
#else
    JFLT_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count) row[first + lane] = v[lane];
    }
#endif
  }

 private:
  JFLT_INLINE IntVec is_used() const { return lane_numbers() < static_cast<float>(count); }
};

// Calls visit(span) for each span of a row of this size. The call for whole vectors is compiled
// apart, so it pays nothing for the test of `count`.
template <class Visit>
JFLT_INLINE void for_spans(int64_t size, Visit&& visit) {
  int64_t first = 0;
  for (; first + kLanes <= size; first += kLanes) visit(Span{first, kLanes});
  if (const int rest = static_cast<int>(size % kLanes)) visit(Span{first, rest});
}

}  // namespace jflt
