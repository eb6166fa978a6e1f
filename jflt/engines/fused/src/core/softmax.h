// The loss for tasks in which one column is right: the cross-entropy of a softmax over the columns,
// with label smoothing. It is computed only at the selected rows (see selection.h).
#pragma once

#include <cmath>

#include "core/parameters.h"
#include "core/selection.h"

namespace jflt {

// The logits of one pack, [columns, selected rows], with the target and the weight of each row.
class Softmax {
 public:
  Softmax(const Selection& selection, const Batch& batch, Features logits, float smoothing)
      : selection_(selection),
        logits_(logits),
        classes_(Features::zeros(1, logits.rows).data),
        weights_(Features::zeros(1, logits.rows).data),
        for_each_(smoothing / logits.features),
        for_target_(1.0f - smoothing + for_each_) {
    int row = 0;
    for (const auto [string, place] : selection.positions()) {
      const int32_t target = batch.classes[place];
      require(target >= 0 && target < logits.features, "a target lies outside the columns");
      classes_[row] = static_cast<float>(target);
      weights_[row++] = batch.weights[place];
    }
  }

  // Returns the weighted sum of losses, and turns the logits into `scale` times its gradient.
  float backward(float scale) const {
    Vec total = {};
    for (int n = 0; n < logits_.rows; n += kLanes) {
      const Outcome outcome = exponentiate(n);
      const Vec target = load(classes_ + n), weight = load(weights_ + n);
      const Vec normalizer = 1.0f / outcome.sum;
      total += outcome.loss * weight;
      for (int c = 0; c < logits_.features; ++c) {
        const Vec miss = load(logits_.at(c, n)) * normalizer - wanted(c, target);
        store(logits_.at(c, n), miss * (weight * scale));
      }
    }
    return sum_lanes(total);
  }

  // Adds to errors[i] for each string of the pack, where i is its index in the batch. A position is
  // right if its logits are finite and the target's is the greatest. This overwrites the logits.
  void count_errors(Errors* errors) const {
    float *const losses = Scratch::take(logits_.rows), *const wrong = Scratch::take(logits_.rows);
    float* const not_finite = Scratch::take(logits_.rows);
    for (int n = 0; n < logits_.rows; n += kLanes) {
      const Outcome outcome = exponentiate(n);
      store(losses + n, outcome.loss * load(weights_ + n));
      store(wrong + n, outcome.right ? Vec{} : load(weights_ + n));
      store(not_finite + n, outcome.finite ? Vec{} : load(weights_ + n));
    }
    int row = 0;
    for (const auto [string, place] : selection_.positions()) {
      errors[string].add(weights_[row], losses[row], wrong[row], not_finite[row]);
      ++row;
    }
  }

 private:
  // For a vector of rows: the sum of the exponentials, the loss, and two masks.
  struct Outcome {
    Vec sum, loss;
    IntVec right, finite;
  };

  // Gives the smoothed target's probability for this column.
  JFLT_INLINE Vec wanted(int column, Vec target) const {
    return target == static_cast<float>(column) ? splat(for_target_) : splat(for_each_);
  }

  // Turns the vector of rows at `n` into exponentials, of which the greatest is 1.
  Outcome exponentiate(int n) const {
    Vec top = splat(-kInfinity), chosen = {};
    IntVec finite = ~IntVec{};
    for (int c = 0; c < logits_.features; ++c) {
      const Vec z = load(logits_.at(c, n));
      chosen = z > top ? splat(static_cast<float>(c)) : chosen;  // the first of equals stays
      top = max(z, top);
      finite &= is_finite(z);
    }
    const Vec target = load(classes_ + n);
    Vec sum = {}, loss = {};
    for (int c = 0; c < logits_.features; ++c) {
      const Vec below = load(logits_.at(c, n)) - top, power = exp2(below * kLog2E);
      store(logits_.at(c, n), power);
      sum += power;
      loss -= wanted(c, target) * below;
    }
    for (int lane = 0; lane < kLanes; ++lane) loss[lane] += std::log(sum[lane]);
    return {sum, loss, finite & (chosen == target), finite};
  }

  const Selection& selection_;
  const Features logits_;
  float *const classes_, *const weights_;
  const float for_each_, for_target_;  // the wanted probabilities
};

}  // namespace jflt
