// The LSTM layer.
#pragma once

#include "recurrent.h"

namespace jflt {

class LstmLayer {
 public:
  LstmLayer(ParameterReader& read, int inputs, const Architecture& shape)
      : input_(read, inputs, 4 * shape.width),
        hidden_(read, shape.width, 4 * shape.width),
        width_(shape.width),
        // Stacked, the two kernels and the two biases take one product in each step.
        kernel_(input_.kernel.value, hidden_.kernel.value),
        back_(hidden_.kernel.grad.data ? hidden_.kernel.value.transposed() : Matrix{}),
        bias_(Scratch::take(4 * width_)) {
    require(input_.bias && hidden_.bias, "an LSTM layer needs both of its biases");
    for (int c = 0; c < 4 * width_; ++c)
      bias_[c] = input_.bias.value.data[c] + hidden_.bias.value.data[c];
  }

  Features forward(const Steps step, Features x) {
    const int d = width_;
    const Features gates = gates_ = Features::uninitialized(4 * d, x.rows);
    const Features y = Features::uninitialized(d, x.rows);
    const Features cells = cells_ = Features::like(y), squashed = squashed_ = Features::like(y);
    const Features seen = seen_ = Features::uninitialized(x.features + d, x.rows);
    copy(x, seen.slice(0, x.features));

    for (int t = 0; t < step.count(); ++t) {
      const Features gate = step(gates, t), cell = step(cells, t),
                     last_cell = step.before(cells, t);
      const Features tanh_cell = step(squashed, t), out = step(y, t);
      step.carry(y, t, step(seen, t).slice(x.features, d));
      multiply(step(seen, t), kernel_, gate, bias_);

      // Short loops with little in each let the processor overlap many slow activations.
      apply(gate.slice(0, 2 * d), [](Vec z) { return sigmoid(z); });
      apply(gate.slice(2 * d, d), [](Vec z) { return tanh(z); });
      apply(gate.slice(3 * d, d), [](Vec z) { return sigmoid(z); });
      cell.for_vectors([=](int c, int n) {
        const Gates g(gate, c, n);
        const Vec value =
            g.keep * step.carried(t, n, load(last_cell.at(c, n))) + g.write * g.candidate;
        const Vec bounded = tanh(value);
        store(cell.at(c, n), value);
        store(tanh_cell.at(c, n), bounded);
        store(out.at(c, n), g.show * bounded);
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
      const Features tanh_cell = step(squashed_, t), last_cell = step.before(cells_, t);
      d_out.for_vectors([=](int c, int n) {
        const Gates g(gate, c, n);
        const Vec dy = load(d_out.at(c, n)) + step.carried(t + 1, n, load(d_state.at(c, n)));
        const Vec bounded = load(tanh_cell.at(c, n)),
                  last = step.carried(t, n, load(last_cell.at(c, n)));
        const Vec dc = load(d_cell.at(c, n)) + dy * g.show * (1.0f - bounded * bounded);
        store(gate.at(c, n), dc * g.candidate * g.write * (1.0f - g.write));
        store(gate.at(d + c, n), dc * last * g.keep * (1.0f - g.keep));
        store(gate.at(2 * d + c, n), dc * g.write * (1.0f - g.candidate * g.candidate));
        store(gate.at(3 * d + c, n), dy * bounded * g.show * (1.0f - g.show));
        store(d_cell.at(c, n), step.carried(t, n, dc * g.keep));
      });
      if (t) multiply(gate, back_, d_state);
    }
    const int inputs = seen_.features - d;
    add_outer(seen_.slice(0, inputs), gates_, input_.kernel.grad);
    add_outer(seen_.slice(inputs, d), gates_, hidden_.kernel.grad);
    add_row_sums(gates_, input_.bias.grad.data);
    std::copy_n(input_.bias.grad.data, 4 * d, hidden_.bias.grad.data);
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

  template <class Function>
  static JFLT_INLINE void apply(Features x, Function&& function) {
    x.for_vectors([=](int c, int n) { store(x.at(c, n), function(load(x.at(c, n)))); });
  }

  const Dense input_, hidden_;
  const int width_;
  const Panels kernel_, back_;  // The second is the hidden kernel, transposed.
  float* const bias_;
  Features seen_;  // the input, then the output of the step before
  Features gates_, cells_, squashed_;
};

}  // namespace jflt
