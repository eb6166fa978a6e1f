// The Transformer, as a Network for network.h: an embedding, and then blocks of attention and a
// feed-forward network. This also covers the bare form, without norms and residual connections.
//
// A block attends in one of two ways, which compute the same function. pair_attention.h works for
// any input. kind_attention.h is a shortcut for a first layer whose input takes only a few values.
#pragma once

#include "attention/dropout.h"
#include "attention/embedding.h"
#include "attention/kind_attention.h"
#include "attention/pair_attention.h"
#include "core/norm.h"
#include "core/selection.h"

namespace jflt {

// What every layer knows of the pack under way.
struct Pass {
  const Pack& pack;
  const Batch& batch;
  PositionTable table;
  Features places;  // for dropout, if there is any
  bool training;
};

// One layer of the Transformer, with each norm after its sublayer or, under pre-norm, before it.
class Block {
 public:
  Block(ParameterReader& read, const Model& model, int number)
      : weights_(read, model.architecture),
        norm1_(read, model.architecture.width),
        ffn_(read, model.architecture),
        norm2_(read, model.architecture.width),
        pre_norm_(model.architecture.pre_norm),
        dropout1_(model, 2 * number + 1),
        dropout2_(model, 2 * number + 2) {}

  // Gives the selected rows of the output, [width, selected rows].
  Features forward(const Pass& pass, const Input& input, const Selection& selection) {
    const Features skip = has_residuals() ? input.spread(input.values) : Features{};
    // A norm overwrites its input, which under pre-norm the residual connection still needs.
    attended_ = pre_norm_ ? Input{norm1_.forward(copy_of(input.values)), input.kinds} : input;
    const auto attend = [&](Features base) {
      return by_kind()
                 ? kinds_.forward(weights_, pass.pack, attended_, base, pass.table, pass.training)
                 : pairs_.forward(weights_, pass.pack, attended_, base, pass.table, selection,
                                  pass.training);
    };
    Features x = selection.take(dropout1_.around(attend, skip, pass.places, pass.batch));
    if (!pre_norm_) x = norm1_.forward(x);

    const Features fed = pre_norm_ ? norm2_.forward(copy_of(x)) : x;
    x = dropout2_.around([&](Features base) { return ffn_.forward(fed, base); }, if_residual(x),
                         dropout2_ ? selection.take(pass.places) : Features{}, pass.batch);
    return pre_norm_ ? x : norm2_.forward(x);
  }

  // Takes the gradient of that output, which it overwrites, and returns that of the input's values.
  Features backward(const Selection& selection, Features grad) {
    if (pre_norm_) return pre_norm_backward(selection, grad);
    norm2_.backward(grad);
    ffn_.backward(dropout2_.backward(grad), grad, if_residual(grad));
    norm1_.backward(grad);
    grad = selection.put_back(grad);
    const Features dx = attended_.gather(grad);
    attention_backward(grad, dx, if_residual(dx));
    return dx;
  }

 private:
  bool has_residuals() const { return static_cast<bool>(norm1_); }
  Features if_residual(Features x) const { return has_residuals() ? x : Features{}; }
  bool by_kind() const { return KindAttention::beats_pairs(weights_, attended_); }

  Features pre_norm_backward(const Selection& selection, Features grad) {
    const Features through_ffn = Features::like(grad);
    ffn_.backward(dropout2_.backward(grad), through_ffn, {});
    norm2_.backward(through_ffn);
    add(through_ffn, grad);
    grad = selection.put_back(grad);
    const Features dx = attended_.gather(grad), through_attention = Features::like(dx);
    attention_backward(grad, through_attention, {});
    norm1_.backward(through_attention);
    add(through_attention, dx);
    return dx;
  }

  // Sets dx to the gradient of attention's input, plus `base` if there is one.
  void attention_backward(Features grad, Features dx, Features base) {
    const Features dy = dropout1_.backward(grad);
    if (by_kind()) {
      kinds_.backward(weights_, attended_, dy, dx, base);
    } else {
      pairs_.backward(weights_, attended_, dy, dx, base);
    }
  }

  const AttentionWeights weights_;
  Norm norm1_;
  FeedForward ffn_;
  Norm norm2_;
  const bool pre_norm_;
  Dropout dropout1_, dropout2_;
  PairAttention pairs_;
  KindAttention kinds_;
  Input attended_;
};

// The whole network before the readout. network.h says what its functions take and give.
class Transformer {
 public:
  Transformer(ParameterReader& read, const Model& model)
      : blocks_(read_blocks(read, model)),
        embedding_(read, model.architecture, model.table),
        dropout_(model, 0),
        last_norm_(read, model.architecture.width),
        table_(model.table) {}

  static std::vector<Pack> packs_of(const Architecture& shape, const Batch& batch) {
    // Smaller packs suit the cache and several cores, but each has a cost for every weight.
    if (shape.width >= 128) return packs_end_to_end(batch, 512);
    if (kIsAvx) return packs_end_to_end(batch, 400);  // Such processors mostly have less cache.
    return packs_end_to_end(batch, shape.width >= 64 ? 256 : 1024);
  }

  Features forward(const Pack& pack, const Batch& batch, const Selection& selection,
                   bool training) {
    const Pass pass{pack, batch, table_, dropout_ ? Dropout::places_of(pack, batch) : Features{},
                    training};
    Input input = embedded_ = embedding_.forward(pack, batch);
    if (dropout_) {
      const auto embed = [&](Features) { return input.spread(input.values); };
      input = {dropout_.around(embed, {}, pass.places, batch), {}};
    }
    for (Block& block : blocks_)
      input = {block.forward(pass, input, wanted_of(block, selection)), {}};
    return last_norm_.forward(input.values);
  }

  void backward(const Pack& pack, const Batch& batch, const Selection& selection, Features grad) {
    last_norm_.backward(grad);
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      grad = block->backward(wanted_of(*block, selection), grad);
    }
    embedding_.backward(pack, batch, dropout_ ? embedded_.gather(dropout_.backward(grad)) : grad);
  }

 private:
  static std::vector<Block> read_blocks(ParameterReader& read, const Model& model) {
    const Architecture& shape = model.architecture;
    require(shape.heads > 0 && shape.width % shape.heads == 0, "heads must divide the width");
    require(shape.ffn_width > 0 && shape.learned_rows >= 0, "sizes must be positive");
    std::vector<Block> blocks;
    blocks.reserve(shape.layers);
    for (int layer = 0; layer < shape.layers; ++layer) blocks.emplace_back(read, model, layer);
    return blocks;
  }

  // Only the last block can skip rows, since a later one would attend to them.
  const Selection& wanted_of(const Block& block, const Selection& of_last) const {
    return &block == &blocks_.back() ? of_last : everything_;
  }

  const Selection everything_;
  std::vector<Block> blocks_;
  Embedding embedding_;
  Input embedded_;
  Dropout dropout_;
  Norm last_norm_;  // only under pre-norm
  const PositionTable table_;
};

}  // namespace jflt
