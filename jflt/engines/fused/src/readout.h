// The last dense layer. Its kernel may be tied to rows of the embedding.
#pragma once

#include "dense.h"

namespace jflt {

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
