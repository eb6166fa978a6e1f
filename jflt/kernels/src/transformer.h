// The Transformer and its bare form, which has no norms and no residual connections.
#pragma once

#include "embedding.h"
#include "kind_attention.h"
#include "norm.h"
#include "pair_attention.h"

namespace jflt {

class Block {
 public:
  Block(ParameterReader& read, const Architecture& shape)
      : weights_(read, shape.width, shape.heads),
        norm1_(read, shape.width),
        ffn_(read, shape.width, shape.ffn_width),
        norm2_(read, shape.width) {}

  bool is_relative() const { return static_cast<bool>(weights_.relative); }

  Features forward(const Pack& pack, const Input& input, PositionTable distances, bool training) {
    input_ = input;
    const Features skip = has_residuals() ? input.spread(input.values) : Features{};
    const Features x = norm1_.forward(
        by_kind() ? kinds_.forward(weights_, pack, input, skip, distances, training)
                  : pairs_.forward(weights_, pack, input, skip, distances, training));
    return norm2_.forward(ffn_.forward(x, has_residuals() ? x : Features{}));
  }

  // Overwrites `grad`, and returns the gradient of the input's values.
  Features backward(const Pack& pack, Features grad) {
    norm2_.backward(grad);
    ffn_.backward(grad, has_residuals());
    norm1_.backward(grad);
    const Features dx = input_.gather(grad), skip = has_residuals() ? dx : Features{};
    if (by_kind()) {
      kinds_.backward(weights_, pack, input_, grad, dx, skip);
    } else {
      pairs_.backward(weights_, pack, input_, grad, dx, skip);
    }
    return dx;
  }

 private:
  bool has_residuals() const { return static_cast<bool>(norm1_); }
  bool by_kind() const { return KindAttention::beats_pairs(weights_, input_); }

  const AttentionWeights weights_;
  Norm norm1_;
  FeedForward ffn_;
  Norm norm2_;
  PairAttention pairs_;
  KindAttention kinds_;
  Input input_;
};

class Transformer {
 public:
  Transformer(ParameterReader& read, const Model& model)
      : blocks_(read_blocks(read, model.architecture)),
        embedding_(read, model.architecture,
                   blocks_[0].is_relative() ? PositionTable{} : model.table),
        table_(model.table) {}

  static bool is_full(int, int positions) { return positions >= 1024; }

  Features forward(Pack& pack, const Batch& batch, bool training) {
    pack.place_end_to_end();
    Input input = embedding_.forward(pack, batch);
    for (Block& block : blocks_) input = {block.forward(pack, input, table_, training), {}};
    return input.values;
  }

  void backward(const Pack& pack, Features grad) {
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      grad = block->backward(pack, grad);
    }
    embedding_.backward(pack, grad);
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

  std::vector<Block> blocks_;
  Embedding embedding_;
  const PositionTable table_;
};

}  // namespace jflt
