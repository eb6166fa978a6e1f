// The last dense layer of every model, which turns [width, rows] into logits, [columns, rows].
#pragma once

#include "core/dense.h"

namespace jflt {

// A Dense whose kernel may be tied to the embedding, so that each column uses the embedding of one
// token. A tied kernel is a copy of those embeddings, with a gradient that is passed on to them.
class Readout : public Dense {
 public:
  Readout(ParameterReader& read, const Architecture& shape) : tokens_(shape.tied_tokens) {
    if (tokens_.empty()) {
      kernel = read.required(shape.width, shape.columns);
    } else {
      require(tokens_.size() == static_cast<size_t>(shape.columns),
              "each tied column needs a token");
      for (const int64_t token : tokens_) {
        require(token >= 0 && token < shape.vocabulary, "a tied token lies outside the vocabulary");
      }
      embedding_ = read.required(shape.vocabulary, shape.width);
      kernel = {zeros(shape.width, shape.columns), zeros(shape.width, shape.columns)};
      for_tied([&](int c, int column, int token) {
        kernel.value.at(c, column) = embedding_.value.at(token, c);
      });
    }
    bias = read.optional(1, shape.columns);
  }

  // Passes a tied kernel's gradient on to the embedding, after a pack.
  void finish_backward() const {
    for_tied([&](int c, int column, int token) {
      embedding_.grad.at(token, c) += std::exchange(kernel.grad.at(c, column), 0.0f);
    });
  }

 private:
  static Matrix zeros(int inputs, int outputs) {
    return rows_of(Features::zeros(outputs, inputs), inputs);
  }

  // Calls visit(c, column, token) for each entry of a tied kernel, and does nothing if not tied.
  template <class Visit>
  void for_tied(Visit&& visit) const {
    for (size_t column = 0; column < tokens_.size(); ++column) {
      for (int c = 0; c < kernel.value.inputs; ++c) visit(c, column, tokens_[column]);
    }
  }

  const std::vector<int64_t>& tokens_;
  Tensor embedding_;
};

}  // namespace jflt
