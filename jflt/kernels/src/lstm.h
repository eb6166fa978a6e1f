// The LSTM. Each lane is one string, and a step covers only the strings that have not ended.
#pragma once

#ifndef JFLT_STRINGS
#define JFLT_STRINGS 32
#endif
#include "dense.h"
#include "pack.h"

namespace jflt {

class LstmLayer {
 public:
  LstmLayer(ParameterReader& read, int inputs, int width)
      : input_(read, inputs, 4 * width), hidden_(read, width, 4 * width), width_(width) {
    require(input_.bias && hidden_.bias, "an LSTM layer needs both of its biases");
  }

  Features forward(const Pack& pack, Features x) {
    x_ = x;
    const int d = width_;
    const Features gates = gates_ = Features::uninitialized(4 * d, pack.rows);
    const Features y = Features::uninitialized(d, pack.rows);
    const Features cells = cells_ = Features::like(y), squashed = squashed_ = Features::like(y);
    const Features last_y = last_y_ = Features::like(y);
    const Features none = Features::zeros(d, step(pack, y, 0).rows);

    for (int t = 0; t < pack.longest(); ++t) {
      const Features gate = step(pack, gates, t), cell = step(pack, cells, t);
      const Features tanh_cell = step(pack, squashed, t), out = step(pack, y, t);
      const Features last_cell = t ? step(pack, cells, t - 1) : none;
      const Features from = t ? step(pack, y, t - 1) : none, last = step(pack, last_y, t);
      last.for_vectors([=](int c, int n) { store(last.at(c, n), load(from.at(c, n))); });
      multiply(step(pack, x, t), input_.kernel.value, gate, input_.bias.value.data);
      multiply(last, hidden_.kernel.value, gate, hidden_.bias.value.data, gate);

      // Short loops with little in each let the processor overlap many slow activations.
      apply(gate.slice(0, 2 * d), [](Vec z) { return sigmoid(z); });
      apply(gate.slice(2 * d, d), [](Vec z) { return tanh(z); });
      apply(gate.slice(3 * d, d), [](Vec z) { return sigmoid(z); });
      cell.for_vectors([=](int c, int n) {
        const Gates g(gate, c, n);
        const Vec value = g.keep * load(last_cell.at(c, n)) + g.write * g.candidate;
        const Vec bounded = tanh(value);
        store(cell.at(c, n), value);
        store(tanh_cell.at(c, n), bounded);
        store(out.at(c, n), g.show * bounded);
      });
    }
    return y;
  }

  // Turns the gradient of the output into that of the input, in place, if that is wanted.
  void backward(const Pack& pack, Features grad, bool wants_input_gradient) const {
    Scratch scratch;
    const int d = width_;
    const Features d_cell = Features::zeros(d, step(pack, grad, 0).rows);
    const Features none = Features::zeros_like(d_cell);
    for (int t = pack.longest() - 1; t >= 0; --t) {
      // The gates are overwritten with the gradient of what went into them.
      const Features gate = step(pack, gates_, t), d_out = step(pack, grad, t);
      const Features tanh_cell = step(pack, squashed_, t);
      const Features last_cell = t ? step(pack, cells_, t - 1) : none;
      d_out.for_vectors([=](int c, int n) {
        const Gates g(gate, c, n);
        const Vec dy = load(d_out.at(c, n)), bounded = load(tanh_cell.at(c, n));
        const Vec dc = load(d_cell.at(c, n)) + dy * g.show * (1.0f - bounded * bounded);
        store(gate.at(c, n), dc * g.candidate * g.write * (1.0f - g.write));
        store(gate.at(d + c, n), dc * load(last_cell.at(c, n)) * g.keep * (1.0f - g.keep));
        store(gate.at(2 * d + c, n), dc * g.write * (1.0f - g.candidate * g.candidate));
        store(gate.at(3 * d + c, n), dy * bounded * g.show * (1.0f - g.show));
        store(d_cell.at(c, n), dc * g.keep);
      });
      if (t) {
        const Features d_last = step(pack, grad, t - 1);
        multiply(gate, hidden_.kernel.value.transposed(), d_last, nullptr, d_last);
      }
    }
    hidden_.add_parameter_gradients(last_y_, gates_);
    input_.add_parameter_gradients(x_, gates_);
    if (wants_input_gradient) multiply(gates_, input_.kernel.value.transposed(), grad);
  }

 private:
  struct Gates {
    Vec write, keep, candidate, show;
    JFLT_INLINE Gates(Features gates, int c, int n)
        : write(load(gates.at(c, n))),
          keep(load(gates.at(gates.features / 4 + c, n))),
          candidate(load(gates.at(gates.features / 4 * 2 + c, n))),
          show(load(gates.at(gates.features / 4 * 3 + c, n))) {}
  };

  static Features step(const Pack& pack, Features x, int t) {
    return x.slice_rows(pack.offsets[t], pack.offsets[t + 1] - pack.offsets[t]);
  }

  template <class Function>
  static JFLT_INLINE void apply(Features x, Function&& function) {
    x.for_vectors([=](int c, int n) { store(x.at(c, n), function(load(x.at(c, n)))); });
  }

  const Dense input_, hidden_;
  const int width_;
  Features x_, gates_, cells_, squashed_, last_y_;
};

class Lstm {
 public:
  Lstm(ParameterReader& read, const Model& model) : vocabulary_(model.architecture.vocabulary) {
    const int width = model.architecture.width;
    for (int layer = 0; layer < model.architecture.layers; ++layer) {
      layers_.emplace_back(read, layer ? width : vocabulary_, width);
    }
  }

  static bool is_full(int strings, int) { return strings >= JFLT_STRINGS; }

  Features forward(Pack& pack, const Batch& batch, bool /*training*/) {
    pack.place_side_by_side();
    Features x = one_hot(pack, batch, vocabulary_);
    for (LstmLayer& layer : layers_) x = layer.forward(pack, x);
    return x;
  }

  void backward(const Pack& pack, Features grad) const {
    for (size_t layer = layers_.size(); layer-- > 0;) layers_[layer].backward(pack, grad, layer > 0);
  }

 private:
  const int vocabulary_;
  std::vector<LstmLayer> layers_;
};

}  // namespace jflt
