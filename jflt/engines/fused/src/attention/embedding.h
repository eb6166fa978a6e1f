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
// input.h).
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
      return {add_positions(pack, looked_up_.spread(table)), {}};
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
    } else if (learned_) {
      const Features sums = Features::zeros(width_, pack.longest());
      for_runs(pack, [=](int c, int row, int t) { *sums.at(c, t) += *grad.at(c, row); });
      for (int t = 0; t < pack.longest(); ++t) {
        for (int c = 0; c < width_; ++c) learned_.grad.at(t, c) += *sums.at(c, t);
      }
    }
    Features d_table = tabulated_ ? grad : looked_up_.gather(grad);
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

  // Adds row t of the table, repeating, at each position t. It works in place and returns x.
  Features add_positions(const Pack& pack, Features x) const {
    if (!positions_.inputs) return x;
    const Features added = Features::uninitialized(width_, pack.longest());
    for (int t = 0; t < pack.longest(); ++t) {
      const float* position = &positions_.at(t % period_, 0);
      for (int c = 0; c < width_; ++c) *added.at(c, t) = position[c];
    }
    for_runs(pack, [=](int c, int row, int t) { *x.at(c, row) += *added.at(c, t); });
    return x;
  }

  // Does the same with the row that was drawn for each position.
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

  // Calls visit(c, row, t) for each feature and position, in an order that runs along memory.
  template <class Visit>
  void for_runs(const Pack& pack, Visit&& visit) const {
    for (const Pack::String string : pack.strings) {
      for (int c = 0; c < width_; ++c) {
        for (int t = 0; t < string.length; ++t) visit(c, string.first_row + t, t);
      }
    }
  }

  const Tensor tokens_, projection_, learned_;
  const Matrix positions_;  // [positions, width], learned or fixed; it may be empty
  const int vocabulary_, width_;
  const int token_features_;  // a feature after these holds the position alone
  const float scale_;
  const int period_;  // the added positions repeat after this many
  const int32_t* const drawn_;
  const bool tabulated_;
  Features scaled_;  // [width, kinds], before the projection
  Input looked_up_;  // the table after it, with the kind of each row
};

}  // namespace jflt
