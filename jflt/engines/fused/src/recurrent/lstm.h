// The LSTM, as a Layer for recurrent.h. At each step,
//
//   cell = forget * last cell + input * candidate,    y = output * tanh(cell).
//
// The candidate is a tanh, and the other three gates are sigmoids, of a linear function of the
// layer's input and the last y.
#pragma once

#include "recurrent/recurrent.h"

namespace jflt {

// Maps [inputs, rows] to [width, rows].
class LstmLayer {
 public:
  LstmLayer(ParameterReader& read, int inputs, const Architecture& shape)
      : input_(read, inputs, 4 * shape.width),
        hidden_(read, shape.width, 4 * shape.width),
        width_(shape.width),
        // Stacked, the two kernels and the two biases take one product in each step.
        kernel_(input_.kernel.value, hidden_.kernel.value),
        transposed_(hidden_.kernel.grad.data ? hidden_.kernel.value.transposed() : Matrix{}),
        bias_(Scratch::take(4 * width_)) {
    require(input_.bias && hidden_.bias, "an LSTM layer needs both of its biases");
    for (int c = 0; c < 4 * width_; ++c)
      bias_[c] = input_.bias.value.data[c] + hidden_.bias.value.data[c];
  }

  Features forward(const Steps step, Features x) {
    const int d = width_;
    const Features gates = gates_ = Features::uninitialized(4 * d, x.rows);
    const Features y = Features::uninitialized(d, x.rows);
    const Features cells = cells_ = Features::like(y), tanh_cells = tanh_cells_ = Features::like(y);
    const Features stacked = stacked_ = Features::uninitialized(x.features + d, x.rows);
    copy(x, stacked.slice(0, x.features));

    for (int t = 0; t < step.count(); ++t) {
      const Features gate = step(gates, t), cell = step(cells, t),
                     last_cell = step.before(cells, t);
      const Features tanh_cell = step(tanh_cells, t), out = step(y, t);
      step.carry(y, t, step(stacked, t).slice(x.features, d));
      multiply(step(stacked, t), kernel_, gate, bias_);

      // Short loops with little in each let the processor overlap many slow activations.
      apply(gate.slice(0, 2 * d), [](Vec z) { return sigmoid(z); });
      apply(gate.slice(2 * d, d), [](Vec z) { return tanh(z); });
      apply(gate.slice(3 * d, d), [](Vec z) { return sigmoid(z); });
      cell.for_vectors([=](int c, int n) JFLT_INLINE_LAMBDA {
        step.prefetch(1, c, n, cell, tanh_cell, out);
        const Gates g(gate, c, n);
        const Vec value =
            g.forget * step.carried(t, n, load(last_cell.at(c, n))) + g.input * g.candidate;
        const Vec bounded = tanh(value);
        store(cell.at(c, n), value);
        store(tanh_cell.at(c, n), bounded);
        store(out.at(c, n), g.output * bounded);
      });
    }
    return y;
  }

  void backward(const Steps step, Features grad, bool wants_input_gradient) const {
    Scratch scratch;
    const int d = width_;
    // These two come from the step after.
    const Features d_cell = Features::zeros_like(step(grad, 0)),
                   d_state = Features::zeros_like(d_cell);
    for (int t = step.count() - 1; t >= 0; --t) {
      // The gates are overwritten with the gradient of what went into them.
      const Features gate = step(gates_, t), d_out = step(grad, t);
      const Features tanh_cell = step(tanh_cells_, t), last_cell = step.before(cells_, t);
      d_out.for_vectors([=](int c, int n) JFLT_INLINE_LAMBDA {
        JFLT_UNROLL for (int i = 0; i < 4; ++i) step.prefetch(-1, i * d + c, n, gate);
        step.prefetch(-1, c, n, d_out, tanh_cell, last_cell);
        const Gates g(gate, c, n);
        const Vec dy = load(d_out.at(c, n)) + step.carried(t + 1, n, load(d_state.at(c, n)));
        const Vec bounded = load(tanh_cell.at(c, n)),
                  last = step.carried(t, n, load(last_cell.at(c, n)));
        const Vec dc = load(d_cell.at(c, n)) + dy * g.output * (1.0f - bounded * bounded);
        store(gate.at(c, n), dc * g.candidate * g.input * (1.0f - g.input));
        store(gate.at(d + c, n), dc * last * g.forget * (1.0f - g.forget));
        store(gate.at(2 * d + c, n), dc * g.input * (1.0f - g.candidate * g.candidate));
        store(gate.at(3 * d + c, n), dy * bounded * g.output * (1.0f - g.output));
        store(d_cell.at(c, n), step.carried(t, n, dc * g.forget));
      });
      if (t) multiply(gate, transposed_, d_state);
    }
    const int inputs = stacked_.features - d;
    add_outer(stacked_.slice(0, inputs), gates_, input_.kernel.grad);
    add_outer(stacked_.slice(inputs, d), gates_, hidden_.kernel.grad);
    add_row_sums(gates_, input_.bias.grad.data);
    std::copy_n(input_.bias.grad.data, 4 * d, hidden_.bias.grad.data);
    if (wants_input_gradient) multiply(gates_, input_.kernel.value.transposed(), grad);
  }

 private:
  // One feature of each gate. In an array they are four blocks of `width` features.
  struct Gates {
    Vec input, forget, candidate, output;
    JFLT_INLINE Gates(Features gates, int c, int n)
        : input(load(gates.at(c, n))),
          forget(load(gates.at(gates.features / 4 + c, n))),
          candidate(load(gates.at(gates.features / 4 * 2 + c, n))),
          output(load(gates.at(gates.features / 4 * 3 + c, n))) {}
  };

  template <class Function>
  static JFLT_INLINE void apply(Features x, Function&& function) {
    x.for_vectors([=](int c, int n)
                      JFLT_INLINE_LAMBDA { store(x.at(c, n), function(load(x.at(c, n)))); });
  }

  const Dense input_, hidden_;
  const int width_;
  const Panels kernel_, transposed_;  // both kernels stacked, and the hidden one transposed
  float* const bias_;
  Features stacked_;  // the input, then the output of the step before
  Features gates_, cells_, tanh_cells_;
};

}  // namespace jflt
