// The loss for tasks that ask a yes or a no of each column, such as which symbols may come next.
// Each logit goes through a sigmoid, and is compared by squared error or by cross-entropy.
#pragma once

#include "core/pack.h"

namespace jflt {

// The targets and the weights of one pack, laid out like its logits, [columns, rows].
class Sigmoids {
 public:
  Sigmoids(const Pack& pack, const Batch& batch, int columns, Loss loss)
      : loss_(loss),
        targets_(Features::uninitialized(columns, pack.rows)),
        weights_(Features::zeros(1, pack.rows).data) {
    float* const weights = weights_;
    const float* const given_weights = batch.weights;
    pack.for_positions(batch.time,
                       [=](int row, int, size_t place) { weights[row] = given_weights[place]; });
    // Up to four columns travel as one word, and are taken apart a vector at a time.
    for_tiles<4>(columns, [&](auto size, int first) {
      constexpr int kSize = decltype(size)::value;
      const Features targets = targets_.slice(first, kSize);
      float* const words = Features::zeros(1, pack.rows).data;
      const uint8_t* const given = batch.targets + first;
      pack.for_positions(batch.time, [=](int row, int, size_t place) {
        std::memcpy(words + row, given + place * columns, kSize);
      });
      targets.for_vectors([=](int c, int n) {
        const IntVec bytes = ((IntVec)load(words + n) >> (8 * c)) & 0xff;  // little-endian
        store(targets.at(c, n), __builtin_convertvector(bytes, Vec));
      });
    });
  }

  // Returns the weighted sum of losses, and turns the logits into `scale` times its gradient.
  float backward(Features logits, float scale) const {
    Vec total = {};
    logits.for_vectors([&](int c, int n) JFLT_INLINE_LAMBDA {
      const Term term = compare(if_scored(logits, c, n), load(targets_.at(c, n)));
      total += term.loss * load(weights_ + n);
      store(logits.at(c, n), term.slope * load(weights_ + n) * scale);
    });
    return sum_lanes(total);
  }

  // Writes errors[i] for each string of the pack, where i is its index in the batch. A position is
  // right if every logit is finite and lies on its target's side of 0.
  void count_errors(const Pack& pack, Features logits, Errors* errors) const {
    float *const losses = Scratch::take(pack.rows), *const wrong = Scratch::take(pack.rows);
    float* const not_finite = Scratch::take(pack.rows);
    for (int n = 0; n < pack.rows; n += kLanes) {
      Vec loss = {};
      IntVec right = ~IntVec{}, finite = ~IntVec{};
      for (int c = 0; c < logits.features; ++c) {
        const Vec z = if_scored(logits, c, n), target = load(targets_.at(c, n));
        loss += compare(z, target).loss;
        right &= target > 0.0f ? z >= 0.0f : z < 0.0f;
        finite &= is_finite(z);
      }
      store(losses + n, loss * load(weights_ + n));
      store(wrong + n, (right & finite) ? Vec{} : load(weights_ + n));
      store(not_finite + n, finite ? Vec{} : load(weights_ + n));
    }
    for (const Pack::String string : pack.strings) {
      Errors sums = {};
      pack.for_positions(string, 0, [&](int row, int, size_t) {
        sums.add(weights_[row], losses[row], wrong[row], not_finite[row]);
      });
      errors[string.index] = sums;
    }
  }

 private:
  // One column's loss, and its derivative with respect to the logit.
  struct Term {
    Vec loss, slope;
  };

  // A weight of 0 does not remove a NaN from a product, so such a position's logit is replaced.
  JFLT_INLINE Vec if_scored(Features logits, int c, int n) const {
    return load(weights_ + n) > 0.0f ? load(logits.at(c, n)) : Vec{};
  }

  // Compares logits z with targets of 0 or 1.
  JFLT_INLINE Term compare(Vec z, Vec target) const {
    const Vec p = sigmoid(z), miss = p - target;
    if (loss_ == Loss::kSquaredError) return {miss * miss, 2.0f * miss * p * (1.0f - p)};
    return {max(Vec{}, z) - z * target + log_one_plus(exp2(max(z, -z) * -kLog2E)), miss};
  }

  // Gives log(1 + x) for x in [0, 1], by the series of 2 atanh(s) with s = x / (2 + x) <= 1/3.
  static JFLT_INLINE Vec log_one_plus(Vec x) {
    const Vec s = x / (2.0f + x), square = s * s;
    Vec series = {};
    JFLT_UNROLL for (int power = 13; power >= 1; power -= 2) series =
        series * square + 2.0f / power;
    return series * s;
  }

  const Loss loss_;
  const Features targets_;
  float* const weights_;
};

}  // namespace jflt
