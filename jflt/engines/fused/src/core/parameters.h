// Hands out the tensors of the flat parameter vector, each beside its gradient.
//
// Tensors have no names here. Each layer's constructor takes the next few from a ParameterReader,
// so the order in which layers and their fields are declared must match the list in
// descriptions.py.
#pragma once

#include <stdexcept>

#include "core/products.h"
#include "kernel.h"

namespace jflt {

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// A parameter, and the place where its gradient is summed. A vector is a matrix with one input.
// `grad` has no data unless the model is training, and an absent tensor converts to false.
struct Tensor {
  Matrix value, grad;
  explicit operator bool() const { return value.data != nullptr; }
};

// Walks through the offsets of `Parameters`. `gradient` has the layout of the parameters, or is
// null if there is no training.
class ParameterReader {
 public:
  ParameterReader(const Parameters& parameters, float* gradient)
      : parameters_(parameters), gradient_(gradient) {}

  // Gives the next tensor as [inputs, outputs], which is absent if the model lacks it.
  Tensor optional(int inputs, int outputs) {
    require(next_ < parameters_.tensors, "too few parameter offsets");
    const int64_t offset = parameters_.offsets[next_++];
    if (offset < 0) return {};
    require(offset + int64_t{inputs} * outputs <= static_cast<int64_t>(parameters_.size),
            "a tensor lies outside the parameter vector");
    float* value = const_cast<float*>(parameters_.values) + offset;  // never written
    float* grad = gradient_ ? gradient_ + offset : nullptr;
    return {{value, inputs, outputs, outputs, 1}, {grad, inputs, outputs, outputs, 1}};
  }

  // Gives the next tensor, and throws if the model lacks it.
  Tensor required(int inputs, int outputs) {
    const Tensor tensor = optional(inputs, outputs);
    require(static_cast<bool>(tensor), "a required tensor is absent");
    return tensor;
  }

  // Throws unless every tensor has been read.
  void finish() const { require(next_ == parameters_.tensors, "too many parameter offsets"); }

 private:
  const Parameters parameters_;
  float* const gradient_;
  size_t next_ = 0;
};

}  // namespace jflt
