// The Transformer's input: the embeddings of the tokens, and the positions that are added to them.
#pragma once

#include <cmath>

#include "attention/input.h"
#include "core/pack.h"

namespace jflt {

// Scales the embeddings, projects them if the model has a projection, and adds any positions. These
// come from a learned table or a fixed one, by each row's position or by a drawn one.
//
// If the added positions repeat after one or two, and the vocabulary is small, the result takes
// only a few values. It is then "tabulated": it stays a table with a row for each kind (see
// input.h). Other positions get rows of their own in that table, unless they are drawn.
class Embedding {
 public:
  Embedding(ParameterReader& read, const Architecture& shape, PositionTable table)
      : tokens_(read.required(shape.vocabulary, shape.width)),
        projection_(read.optional(shape.width, shape.width)),
        learned_(read.optional(shape.learned_rows, shape.width)),
        positions_(learned_ ? learned_.value : added_by(shape, table)),
        vocabulary_(shape.vocabulary),
        width_(shape.width),
        token_features_(shape.scheme == Scheme::kLastFeature ? width_ - 1 : width_),
        scale_(shape.scales_embedding ? std::sqrt(static_cast<float>(shape.width)) : 1.0f),
        period_(std::max(positions_.inputs, 1)),
        drawn_(table.drawn),
        pre_norm_(shape.pre_norm),
        tabulated_(!learned_ && !drawn_ && period_ <= 2 && vocabulary_ * period_ <= kMostKinds) {}

  // Gives the first block's input for this pack.
  Input forward(const Pack& pack, const Batch& batch) {
    const int period = tabulated_ ? period_ : 1, kinds = vocabulary_ * period;
    Features table = scaled_ = Features::zeros(width_, kinds);
    for_table(kinds, token_features_, [&](int c, int kind, int token) {
      *table.at(c, kind) = scale_ * tokens_.value.at(token, c);
    });
    if (projection_) multiply(scaled_, projection_.value, table = Features::like(scaled_));
    looked_up_ = {table, one_hot(pack, batch, vocabulary_, period)};

    if (drawn_) return {add_drawn_positions(pack, batch, looked_up_.spread(table)), {}};
    if (!tabulated_) {
      require(!learned_ || pack.longest() <= period_, "a string is longer than the learned table");
      if (positions_.inputs) looked_up_ = with_positions(pack, looked_up_);
      return stays_a_table() ? looked_up_ : Input{looked_up_.spread(looked_up_.values), {}};
    }
    if (positions_.inputs) {
      for_table(kinds, width_, [&](int c, int kind, int) {
        *table.at(c, kind) += positions_.at(kind / vocabulary_, c);
      });
    }
    return looked_up_;
  }

  // Takes the gradient of the `values` that `forward` gave.
  void backward(const Pack& pack, const Batch& batch, Features grad) const {
    if (learned_ && drawn_) {
      pack.for_positions(batch.time, [&](int row, int, size_t place) {
        float* const d_position = &learned_.grad.at(drawn_[place], 0);
        for (int c = 0; c < width_; ++c) d_position[c] += *grad.at(c, row);
      });
    }
    Features d_table = stays_a_table() ? grad : looked_up_.gather(grad);
    if (looked_up_.by_position) d_table = with_positions_backward(pack, d_table);
    if (projection_) {
      add_outer(scaled_, d_table, projection_.grad);
      const Features d_projected = d_table;
      multiply(d_projected, projection_.value.transposed(), d_table = Features::like(scaled_));
    }
    for_table(looked_up_.kinds.features, token_features_, [&](int c, int kind, int token) {
      tokens_.grad.at(token, c) += scale_ * *d_table.at(c, kind);
    });
  }

 private:
  static constexpr int kMostKinds = 16;  // beyond this, a table costs more than it saves

  // Gives the fixed table of what is added to the input. It has no rows if the table is
  // attention's.
  static Matrix added_by(const Architecture& shape, PositionTable table) {
    if (shape.scheme != Scheme::kAdded && shape.scheme != Scheme::kLastFeature) return {};
    return {const_cast<float*>(table.values), table.rows, shape.width, shape.width, 1};
  }

  // Says whether the first block gets the table, rather than its rows. A table of positions is of
  // no use under pre-norm, as a norm is not linear, or if a lookup costs more than a projection.
  bool stays_a_table() const {
    return tabulated_ || (looked_up_.by_position && !pre_norm_ && width_ > vocabulary_ + 8);
  }

  // Extends a table of tokens by a row for each position, as input.h describes.
  Input with_positions(const Pack& pack, const Input& tokens) const {
    const Features table = doubled_tokens(tokens.values, vocabulary_ + pack.longest());
    for (int t = 0; t < pack.longest(); ++t) {
      const float* position = &positions_.at(t % period_, 0);
      for (int c = 0; c < width_; ++c) *table.at(c, vocabulary_ + t) = 2 * position[c];
    }
    const Features hot = tokens.kinds;
    hot.for_vectors([=](int c, int n) { store(hot.at(c, n), 0.5f * load(hot.at(c, n))); });
    return {table, hot, &pack};
  }

  // Takes the gradient of that table, and returns the one of the table of tokens.
  Features with_positions_backward(const Pack& pack, Features d_table) const {
    for (int t = 0; learned_ && t < pack.longest(); ++t) {
      for (int c = 0; c < width_; ++c)
        learned_.grad.at(t, c) += 2 * *d_table.at(c, vocabulary_ + t);
    }
    return doubled_tokens(d_table, vocabulary_);
  }

  // Gives a table of this many rows, which begins with twice the tokens' rows of `from`.
  Features doubled_tokens(Features from, int rows) const {
    const Features table = Features::zeros(width_, rows);
    for (int c = 0; c < width_; ++c) {
      for (int token = 0; token < vocabulary_; ++token)
        *table.at(c, token) = 2 * *from.at(c, token);
    }
    return table;
  }

  // Adds the row of positions that was drawn for each position. It works in place and returns x.
  Features add_drawn_positions(const Pack& pack, const Batch& batch, Features x) const {
    pack.for_positions(batch.time, [&](int row, int, size_t place) {
      require(drawn_[place] >= 0 && drawn_[place] < positions_.inputs,
              "a drawn position lies outside its table");
      const float* position = &positions_.at(drawn_[place], 0);
      for (int c = 0; c < width_; ++c) *x.at(c, row) += position[c];
    });
    return x;
  }

  // Calls visit(c, kind, token) for the first `features` features of each kind.
  template <class Visit>
  void for_table(int kinds, int features, Visit&& visit) const {
    for (int kind = 0; kind < kinds; ++kind) {
      const int token = kind % vocabulary_;
      for (int c = 0; c < features; ++c) visit(c, kind, token);
    }
  }

  const Tensor tokens_, projection_, learned_;
  const Matrix positions_;  // [positions, width], learned or fixed; it may be empty
  const int vocabulary_, width_;
  const int token_features_;  // a feature after these holds the position alone
  const float scale_;
  const int period_;  // the added positions repeat after this many
  const int32_t* const drawn_;
  const bool pre_norm_, tabulated_;
  Features scaled_;  // [width, kinds], before the projection
  Input looked_up_;  // the table after it, with the kind of each row
};

}  // namespace jflt
