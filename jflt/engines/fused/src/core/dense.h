// The dense layer, and the Transformer's feed-forward network.
//
// Here and in the other layers, `forward` gives a new array and keeps what `backward` will need.
// `backward` adds to the gradients of the layer's parameters. `dy` is the gradient of the loss with
// respect to y, and so on.
#pragma once

#include "core/parameters.h"

namespace jflt {

// y = x kernel + bias, where the bias may be absent. It keeps no activations, so the caller passes
// x again on the way back.
struct Dense {
  Tensor kernel, bias;

  Dense() = default;
  Dense(ParameterReader& read, int inputs, int outputs)
      : kernel(read.required(inputs, outputs)), bias(read.optional(1, outputs)) {}

  // Gives x kernel + bias, plus `residual` if there is one.
  Features forward(Features x, Features residual = {}) const {
    const Features y = Features::uninitialized(kernel.value.outputs, x.rows);
    multiply(x, kernel.value, y, bias.value.data, residual);
    return y;
  }

  // Adds to the gradients of the kernel and the bias.
  void add_gradients(Features x, Features dy) const {
    add_outer(x, dy, kernel.grad);
    if (bias) add_row_sums(dy, bias.grad.data);
  }

  // Does that, and also sets dx to the gradient of x, plus `base` if there is one.
  void backward(Features x, Features dy, Features dx, Features base = {}) const {
    add_gradients(x, dy);
    multiply(dy, kernel.value.transposed(), dx, nullptr, base);
  }
};

// Two dense layers with a ReLU or a GELU between them, from [width, rows] to [width, rows].
class FeedForward {
 public:
  FeedForward(ParameterReader& read, const Architecture& shape)
      : expand_(read, shape.width, shape.ffn_width),
        contract_(read, shape.ffn_width, shape.width),
        gelu_(shape.gelu) {}

  // Gives the network's output, plus `residual` if there is one.
  Features forward(Features x, Features residual) {
    x_ = x;
    const Features hidden = hidden_ = expand_.forward(x);
    if (gelu_) {
      apply_gelu(hidden, slopes_ = Features::like(hidden));
    } else {
      hidden.for_vectors(
          [=](int c, int n) { store(hidden.at(c, n), max(Vec{}, load(hidden.at(c, n)))); });
    }
    return contract_.forward(hidden, residual);
  }

  // dx = the gradient of the input, plus `base` if there is one. dx may be dy.
  void backward(Features dy, Features dx, Features base) const {
    Scratch scratch;
    const Features hidden = hidden_, d_hidden = Features::like(hidden);
    contract_.backward(hidden, dy, d_hidden);
    if (gelu_) {
      multiply_entries(d_hidden, slopes_, d_hidden);
    } else {
      hidden.for_vectors([=](int c, int n) {
        store(d_hidden.at(c, n), load(hidden.at(c, n)) > 0.0f ? load(d_hidden.at(c, n)) : Vec{});
      });
    }
    expand_.backward(x_, d_hidden, dx, base);
  }

 private:
  // Applies GELU in place, and writes its derivative to `slopes`. This is the form with tanh, which
  // is computed by a sigmoid, as (1 + tanh u) / 2 is sigmoid(2u).
  static void apply_gelu(Features x, Features slopes) {
    constexpr float kLinear = 1.59576912f, kCubic = kLinear * 0.044715f;  // 2 sqrt(2 / pi)
    x.for_vectors([=](int c, int n) {
      const Vec z = load(x.at(c, n)), square = z * z;
      const Vec open = sigmoid(z * (kLinear + kCubic * square)), y = z * open;
      store(x.at(c, n), y);
      store(slopes.at(c, n), open + y * (1.0f - open) * (kLinear + 3 * kCubic * square));
    });
  }

  const Dense expand_, contract_;
  const bool gelu_;  // otherwise ReLU
  Features x_, hidden_, slopes_;
};

}  // namespace jflt
