// Dropout, with the very masks that Flax draws for [features, strings, time] from the same key. So
// the kernel and XLA drop the same values. `dropout_keys` in draws.py supplies the keys.
#pragma once

#include "core/pack.h"
#include "core/parameters.h"

namespace jflt {

// One place in the model where values are dropped. It does nothing, and converts to false, unless
// the model is training with dropout.
class Dropout {
 public:
  // `site` is 0 for the input, and 2 l + 1 and 2 l + 2 for the two sublayers of layer l.
  Dropout(const Model& model, int site) : rate_(model.architecture.dropout) {
    if (model.dropout_keys) key_ = model.dropout_keys + 2 * site;
  }

  explicit operator bool() const { return key_ != nullptr; }

  // Gives [1, rows], with each row's index in the batch's [strings, time], stored as a float's
  // bits.
  static Features places_of(const Pack& pack, const Batch& batch) {
    const Features places = Features::zeros(1, pack.rows);
    pack.for_positions(batch.time, [=](int row, int, size_t place) {
      const auto bits = static_cast<uint32_t>(place);
      std::memcpy(places.at(0, row), &bits, sizeof bits);
    });
    return places;
  }

  // Gives residual + dropout(sublayer), where `sublayer(base)` adds any `base` to its output.
  template <class Sublayer>
  Features around(Sublayer&& sublayer, Features residual, Features places, const Batch& batch) {
    const Features y = sublayer(key_ ? Features{} : residual);
    if (key_) apply(y, residual, places, batch);
    return y;
  }

  // The gradient of the sublayer's output. `grad` is left as it is, for the residual connection.
  Features backward(Features grad) const {
    if (!key_) return grad;
    const Features kept = Features::like(grad);
    multiply_entries(grad, factors_, kept);
    return kept;
  }

 private:
  // Sets y to residual + dropout(y), and keeps the scaled mask for `backward`. A value's random
  // bits follow from its index in [features, strings, time].
  void apply(Features y, Features residual, Features places, const Batch& batch) {
    const uint32_t each = static_cast<uint32_t>(batch.strings) * batch.time;
    require(uint64_t{each} * y.features >> 32 == 0, "too many values for dropout");
    const Features factors = factors_ = Features::like(y);
    const float keep = static_cast<float>(1 - rate_);
    const uint32_t key[2] = {key_[0], key_[1]};
    y.for_vectors([=](int c, int n) {
      const BitsVec bits = threefry(key, (BitsVec)load(places.at(0, n)) + c * each);
      const Vec uniform = (Vec)(bits >> 9 | 0x3f800000) - 1.0f;  // They fill a mantissa of [1, 2).
      store(factors.at(c, n), uniform < keep ? splat(1.0f / keep) : Vec{});
    });
    multiply_entries(y, factors, y);
    if (residual) add(residual, y);
  }

  // Threefry-2x32 with 20 rounds (Salmon et al. 2011). JAX joins its two words with an xor.
  static JFLT_INLINE BitsVec threefry(const uint32_t (&key)[2], BitsVec counter) {
    constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
    const uint32_t keys[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
    BitsVec a = BitsVec{} + keys[0], b = counter + keys[1];
    JFLT_UNROLL for (uint32_t group = 1; group <= 5; ++group) {
      JFLT_UNROLL for (const int by : kRotations[(group - 1) % 2]) {
        a += b;
        b = (b << by | b >> (32 - by)) ^ a;
      }
      a += keys[group % 3];
      b += keys[(group + 1) % 3] + group;
    }
    return a ^ b;
  }

  const double rate_;
  const uint32_t* key_ = nullptr;
  Features factors_;
};

}  // namespace jflt
