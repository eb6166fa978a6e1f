// The Transformer and its bare form, which has no norms and no residual connections.
#pragma once

#include "embedding.h"
#include "kind_attention.h"
#include "norm.h"
#include "pair_attention.h"
#include "selection.h"

namespace jflt {

class Block {
 public:
  Block(ParameterReader& read, const Architecture& shape)
      : weights_(read, shape),
        norm1_(read, shape.width),
        ffn_(read, shape),
        norm2_(read, shape.width),
        pre_norm_(shape.pre_norm) {}

  // Gives the selected rows of the output.
  Features forward(const Pack& pack, const Input& input, PositionTable table,
                   const Selection& selection, bool training) {
    const Features skip = has_residuals() ? input.spread(input.values) : Features{};
    // A norm overwrites its input, which under pre-norm the residual connection still needs.
    attended_ = pre_norm_ ? Input{norm1_.forward(copy_of(input.values)), input.kinds} : input;
    Features x = by_kind()
                     ? kinds_.forward(weights_, pack, attended_, skip, table, training)
                     : pairs_.forward(weights_, pack, attended_, skip, table, selection, training);
    x = selection.take(x);
    if (pre_norm_) return ffn_.forward(norm2_.forward(copy_of(x)), x);
    x = norm1_.forward(x);
    return norm2_.forward(ffn_.forward(x, has_residuals() ? x : Features{}));
  }

  // Overwrites `grad`, and returns the gradient of the input's values.
  Features backward(const Pack& pack, const Selection& selection, Features grad) {
    if (pre_norm_) return pre_norm_backward(pack, selection, grad);
    norm2_.backward(grad);
    ffn_.backward(grad, has_residuals());
    norm1_.backward(grad);
    grad = selection.put_back(grad);
    const Features dx = attended_.gather(grad);
    attention_backward(pack, grad, dx, has_residuals() ? dx : Features{});
    return dx;
  }

 private:
  bool has_residuals() const { return static_cast<bool>(norm1_); }
  bool by_kind() const { return KindAttention::beats_pairs(weights_, attended_); }

  Features pre_norm_backward(const Pack& pack, const Selection& selection, Features grad) {
    const Features through_ffn = copy_of(grad);
    ffn_.backward(through_ffn, false);
    norm2_.backward(through_ffn);
    add(through_ffn, grad);
    grad = selection.put_back(grad);
    const Features dx = attended_.gather(grad), through_attention = Features::like(dx);
    attention_backward(pack, grad, through_attention, {});
    norm1_.backward(through_attention);
    add(through_attention, dx);
    return dx;
  }

  void attention_backward(const Pack& pack, Features dy, Features dx, Features base) {
    if (by_kind()) {
      kinds_.backward(weights_, attended_, dy, dx, base);
    } else {
      pairs_.backward(weights_, pack, attended_, dy, dx, base);
    }
  }

  const AttentionWeights weights_;
  Norm norm1_;
  FeedForward ffn_;
  Norm norm2_;
  const bool pre_norm_;
  PairAttention pairs_;
  KindAttention kinds_;
  Input attended_;
};

class Transformer {
 public:
  Transformer(ParameterReader& read, const Model& model)
      : blocks_(read_blocks(read, model.architecture)),
        embedding_(read, model.architecture, model.table),
        last_norm_(read, model.architecture.width),
        table_(model.table) {}

  static bool is_full(int, int positions) { return positions >= 1024; }
  static void place(Pack& pack) { pack.place_end_to_end(); }

  Features forward(const Pack& pack, const Batch& batch, const Selection& selection,
                   bool training) {
    Input input = embedding_.forward(pack, batch);
    for (Block& block : blocks_) {
      input = {block.forward(pack, input, table_, wanted_of(block, selection), training), {}};
    }
    return last_norm_.forward(input.values);
  }

  void backward(const Pack& pack, const Batch& batch, const Selection& selection, Features grad) {
    last_norm_.backward(grad);
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      grad = block->backward(pack, wanted_of(*block, selection), grad);
    }
    embedding_.backward(pack, batch, grad);
  }

 private:
  static std::vector<Block> read_blocks(ParameterReader& read, const Architecture& shape) {
    require(shape.heads > 0 && shape.width % shape.heads == 0, "heads must divide the width");
    require(shape.ffn_width > 0 && shape.learned_rows >= 0, "sizes must be positive");
    std::vector<Block> blocks;
    blocks.reserve(shape.layers);
    for (int layer = 0; layer < shape.layers; ++layer) blocks.emplace_back(read, shape);
    return blocks;
  }

  const Selection& wanted_of(const Block& block, const Selection& of_last) const {
    return &block == &blocks_.back() ? of_last : everything_;
  }

  const Selection everything_;
  std::vector<Block> blocks_;
  Embedding embedding_;
  Norm last_norm_;  // only under pre-norm
  const PositionTable table_;
};

}  // namespace jflt
