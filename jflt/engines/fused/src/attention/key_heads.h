// The heads of an attention whose scores have no learned terms for the distance. This is the common
// case, and pair_attention.h calls it.
//
// A vector of one string's queries meets one key at a time, whose features are broadcast. That
// needs none of the unaligned loads of lags.h, which cost more than the arithmetic.
#pragma once

#include "attention/weights.h"

namespace jflt {

// Computes softmax(scale q k) v in each head, with the causal mask and ALiBi if the layer has them.
class KeyHeads {
 public:
  // Gives each row's mixture of the values, [width, rows]. Only the selected rows are right.
  // `scales` has the factor of each row's scores. In training it keeps what `backward` needs.
  Features forward(const AttentionWeights& w, const Pack& pack, Projections in, const float* scales,
                   const Selection& selection, bool training) {
    in_ = in;
    scales_ = scales;
    cut_into_blocks(pack, selection, w.causal);
    mixed_ = Features::zeros_like(in.values);
    normalizers_ = Features::zeros(w.heads, pack.rows);
    // Scoring keeps only one block at a time, so its memory is linear in the length.
    Vec* exps = exps_ = take_with_margin(training ? w.heads * total_ : most_);

    for (int h = 0; h < w.heads; ++h) {
      const Features queries = w.head(in.queries, h), keys = w.head(in.keys, h);
      const Features values = w.head(in.values, h), mixed = w.head(mixed_, h);
      const float slope = w.alibi ? w.slope(h) : 0.0f;
      for (const Block block : blocks_) {
        prefetch_next_head(w, h, block.row, in.queries, in.keys, in.values, mixed_);
        dot_each(queries, block.row, block.keys_in(keys), block.count, exps, false);
        if (w.alibi) subtract_lags(block, slope, exps);
        const Vec normalizer = softmax(block, w.causal, exps);
        store(normalizers_.at(h, block.row), normalizer);
        mix(exps, block.keys_in(values), block.count, normalizer, mixed, block.row);
        if (training) exps += block.count;
      }
    }
    return mixed_;
  }

  // Takes the gradient of the mixtures, which it overwrites, and gives those of the projections.
  Projections backward(const AttentionWeights& w, Features d_mixed) const {
    const Projections d{Features::zeros_like(d_mixed), Features::zeros_like(d_mixed),
                        Features::zeros_like(d_mixed)};
    Vec* const d_scores = take_with_margin(most_);
    const Vec* exps = exps_;
    for (int h = 0; h < w.heads; ++h) {
      const Features queries = w.head(in_.queries, h), keys = w.head(in_.keys, h);
      const Features values = w.head(in_.values, h), mixed = w.head(mixed_, h);
      // With the normalisers in the gradient, the exponentials can stand for the softmax.
      const Features dy = w.head(d_mixed, h);
      const float* const normalizers = normalizers_.at(h);
      dy.for_vectors(
          [=](int c, int n) { store(dy.at(c, n), load(dy.at(c, n)) * load(normalizers + n)); });
      for (const Block block : blocks_) {
        const int row = block.row;
        prefetch_next_head(w, h, row, in_.queries, in_.keys, in_.values, mixed_, d_mixed);
        dot_each(dy, row, block.keys_in(values), block.count, d_scores, false);
        Vec mean = {};
        for (int c = 0; c < dy.features; ++c) mean += load(dy.at(c, row)) * load(mixed.at(c, row));
        const Vec scale = load(scales_ + row);
        for (int j = 0; j < block.count; j += kPairStep) {
          JFLT_UNROLL for (int i = j; i < j + kPairStep; ++i) d_scores[i] =
              exps[i] * (d_scores[i] - mean) * scale;
        }
        mix(d_scores, block.keys_in(keys), block.count, splat(1.0f), w.head(d.queries, h), row);
        add_to_keys(block, d_scores, queries, w.head(d.keys, h));
        add_to_keys(block, exps, dy, w.head(d.values, h));
        exps += block.count;
      }
    }
    return d;
  }

 private:
  // A vector of queries, and the keys that any of them sees. Both are counted from the end, so
  // that the part-filled block of a causal string is its first, which has the fewest keys.
  struct Block {
    int row, idle_lanes;  // The first lanes may hold no query. They give zeros.
    // It has `count` keys from the row `first_key` on. The first `idle_keys` only round that up.
    int first_key, count, idle_keys;

    Broadcast keys_in(Features x) const { return {x.slice_rows(first_key, count)}; }
  };

  // Lists the blocks of all selected queries. Later rows come first, so that what a block's idle
  // lanes write is replaced by the block to which those rows belong.
  void cut_into_blocks(const Pack& pack, const Selection& selection, bool causal) {
    blocks_.clear();
    total_ = 0;
    most_ = round_up(pack.longest(), kPairStep);
    for (size_t s = pack.strings.size(); s-- > 0;) {
      const Pack::String string = pack.strings[s];
      const int first_query = selection.first_in(s);
      for (int end = string.length; end > first_query; end -= kLanes) {
        const int keys = causal ? end : string.length, count = round_up(keys, kPairStep);
        blocks_.push_back({string.first_row + end - kLanes, std::max(first_query + kLanes - end, 0),
                           string.first_row + keys - count, count, count - keys});
        total_ += count;
      }
    }
  }

  // `add_to_keys` reads whole squares, which may begin before a block's first key.
  static Vec* take_with_margin(size_t count) { return take_vectors(kLanes + count) + kLanes; }

  // Asks for the same rows of these arrays in the head after h. A wide layer's arrays have left the
  // cache, and the processor does not foresee reads that go backward through many features.
  template <class... Arrays>
  static JFLT_INLINE void prefetch_next_head(const AttentionWeights& w, int h, int row,
                                             const Arrays&... arrays) {
    if (h + 1 == w.heads || w.heads * w.head_size < 32) return;
    for (int c = (h + 1) * w.head_size; c < (h + 2) * w.head_size; ++c) {
      (__builtin_prefetch(arrays.at(c, row)), ...);
    }
  }

  // Applies ALiBi: it takes `slope` times the distance from each score.
  static JFLT_INLINE void subtract_lags(Block block, float slope, Vec* scores) {
    Vec lag = lane_numbers() + static_cast<float>(block.row - block.first_key);
    for (int j = 0; j < block.count; ++j, lag -= 1.0f) scores[j] -= slope * max(lag, -lag);
  }

  // Turns scores into their exponentials, 0 for a key that is not seen. Returns 1 / their sum.
  JFLT_INLINE Vec softmax(Block block, bool causal, Vec* scores) const {
    const Vec never = splat(-kInfinity);
    JFLT_UNROLL for (int j = 0; j < kPairStep - 1; ++j) scores[j] =
        splat(j) < splat(block.idle_keys) ? never : scores[j];
    Vec tops[kPairStep] = {never, never, never, never};
    int j = 0;
    if constexpr (kIsAvx) {  // Masks are costly here, and only the last kLanes keys need one.
      for (; j < block.count - kLanes; j += kPairStep) {
        JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) tops[i] = max(tops[i], scores[j + i]);
      }
    }
    // Key j is the position of lane `key_lane`. Under the causal mask no earlier lane sees it.
    Vec key_lane = causal ? splat(kLanes - block.count + j) : never;
    for (; j < block.count; j += kPairStep, key_lane += kPairStep) {
      JFLT_UNROLL for (int i = 0; i < kPairStep; ++i) {
        scores[j + i] = lane_numbers() - static_cast<float>(i) < key_lane ? never : scores[j + i];
        tops[i] = max(tops[i], scores[j + i]);
      }
    }
    const IntVec is_idle = lane_numbers() < static_cast<float>(block.idle_lanes);
    const Vec top = is_idle ? -never : max(max(tops[0], tops[1]), max(tops[2], tops[3]));
    const Vec scale = is_idle ? splat(1.0f) : load(scales_ + block.row);
    const Vec total = exponentiate(scores, block.count, top, scale);
    return is_idle ? Vec{} : 1.0f / total;
  }

  // y[c][key] += the sum over the block's queries of weights[key] * x[c]. Transposed, a square of
  // the weights has a vector of keys for each query.
  static JFLT_NOINLINE void add_to_keys(const Block& block, const Vec* weights,
                                        const Features& from, const Features& to) {
    const Features x = from.slice_rows(block.row, kLanes),
                   y = to.slice_rows(block.first_key, block.count);
    const int idle_keys = block.idle_keys;
    for (int first = y.rows - kLanes; first + kLanes > idle_keys; first -= kLanes) {
      Vec square[kLanes];
      JFLT_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = weights[first + i];
      transpose(square);
      const IntVec is_key = lane_numbers() >= static_cast<float>(idle_keys - first);
      for (int c = 0; c < x.features; ++c) {
        Vec sums[2] = {};
        JFLT_UNROLL for (int i = 0; i < kLanes; ++i) sums[i % 2] += square[i] * *x.at(c, i);
        add_to(y.at(c, first), is_key ? sums[0] + sums[1] : Vec{});
      }
    }
  }

  Projections in_;
  const float* scales_ = nullptr;
  Features mixed_, normalizers_;
  std::vector<Block> blocks_;
  size_t total_ = 0, most_ = 0;  // the sum of the blocks' counts, and a bound on each
  Vec* exps_ = nullptr;          // [head][block][key], not yet normalised
};

}  // namespace jflt
