// The matrix products of products.h. Each is cut into tiles: blocks of the result that are small
// enough for their sums to stay in the vector registers while the inputs stream past.
#include "core/products.h"

namespace jflt {
namespace {

// A tile of three vectors by so many scalars takes three quarters of the registers.
constexpr int kTileOutputs = kRegisters / 4;
// A panel has this many outputs.
constexpr int kPanel = kRegisters == 32 ? 16 : 12;
constexpr int kPrefetched = 512;        // The next floats of a panel are asked for this far ahead.
constexpr int kSecondCache = 64 << 10;  // The L2 cache holds this many floats with room to spare.

// Is like `for_tiles`, with tiles of three. A tile of one has too little work to hide latency, so
// the last four are done as two and two.
template <class Visit>
JFLT_INLINE void for_tiles_of_three(int count, Visit&& visit) {
  int first = 0;
  for (; count - first >= 3 && count - first != 4; first += 3) {
    visit(std::integral_constant<int, 3>(), first);
  }
  for_tiles<2>(count, visit, first);
}

// Computes one tile of y = x w + bias + base: `Vectors` vectors of rows from `row` on, by `Outputs`
// outputs from `output` on. `InOrder` says that w is read in the order of its memory, and so can be
// prefetched.
template <int Vectors, int Outputs, bool InOrder = false>
JFLT_INLINE void multiply_tile(Features x, Matrix w, Features y, const float* bias, Features base,
                               int row, int output) {
  Vec sums[Outputs][Vectors];
  JFLT_UNROLL for (int o = 0; o < Outputs; ++o) {
    JFLT_UNROLL for (int v = 0; v < Vectors; ++v) sums[o][v] =
        bias ? splat(bias[output + o]) : Vec{};
  }
  const float* weights = &w.at(0, output);
  const float* inputs = x.at(0, row);
  int left = w.inputs;
  do {
    Vec in[Vectors];
    JFLT_UNROLL for (int v = 0; v < Vectors; ++v) in[v] = in_register(load(inputs + v * kLanes));
    JFLT_UNROLL for (int o = 0; o < Outputs; ++o) {
      JFLT_UNROLL for (int v = 0; v < Vectors; ++v) sums[o][v] +=
          in[v] * weights[o * w.output_stride];
    }
    if (InOrder) __builtin_prefetch(weights + kPrefetched);
    weights += w.input_stride;
    inputs += x.stride;
  } while (--left);
  if (base) {
    JFLT_UNROLL for (int o = 0; o < Outputs; ++o) {
      const float* from = base.at(output + o, row);
      JFLT_UNROLL for (int v = 0; v < Vectors; ++v) sums[o][v] += load(from + v * kLanes);
    }
  }
  JFLT_UNROLL for (int o = 0; o < Outputs; ++o) {
    float* to = y.at(output + o, row);
    JFLT_UNROLL for (int v = 0; v < Vectors; ++v) store(to + v * kLanes, sums[o][v]);
  }
}

// Computes one tile of dw += x^T dy: `Inputs` inputs from `input` on, by at most four outputs from
// `output` on.
template <int Inputs, int Outputs>
JFLT_INLINE void add_outer_tile(Features x, Features dy, Matrix dw, int input, int output) {
  Vec sums[Inputs][4] = {};
  for (int n = 0; n < x.rows; n += kLanes) {
    Vec in[Inputs];
    JFLT_UNROLL for (int i = 0; i < Inputs; ++i) in[i] = in_register(load(x.at(input + i, n)));
    JFLT_UNROLL for (int o = 0; o < Outputs; ++o) {
      const Vec out = in_register(load(dy.at(output + o, n)));
      JFLT_UNROLL for (int i = 0; i < Inputs; ++i) {
        sums[i][o] += in[i] * out;
        // The tile needs all of 16 registers, and GCC would otherwise keep one sum in memory.
        if constexpr (kRegisters == 16) sums[i][o] = in_register(sums[i][o]);
      }
    }
  }
  JFLT_UNROLL for (int i = 0; i < Inputs; ++i) {
    Quad totals = sum_lanes_of_each(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
    float* const to = &dw.at(input + i, output);
    if (Outputs == 4 && dw.output_stride == 1) {
      totals += Quad{to[0], to[1], to[2], to[3]};
      std::memcpy(to, &totals, sizeof totals);
    } else {
      JFLT_UNROLL for (int o = 0; o < Outputs; ++o) to[o * dw.output_stride] += totals[o];
    }
  }
}

// Asks for what the next three vectors of rows will need in `count` features from `first` on. The
// processor does not foresee these accesses, as they jump from one feature to the next. A prefetch
// never faults, so it may reach past the end of either array.
JFLT_INLINE void prefetch_next_rows(Features x, Features y, int row, int first, int count) {
  JFLT_UNROLL for (int c = first; c < first + count; ++c) {
    for (const int n : {row + 4 * kLanes, row + 6 * kLanes - 1}) {
      __builtin_prefetch(x.at(c, n));
      __builtin_prefetch(y.at(c, n), 1);
    }
  }
}

// Asks for a piece of the three inputs from `input` on, and for their gradients at this output.
JFLT_INLINE void prefetch_inputs(Features x, Matrix dw, int input, int output) {
  JFLT_UNROLL for (int i = input; i < input + 3; ++i) {
    __builtin_prefetch(&dw.at(i, output), 1);
    if (4 * output < x.rows) __builtin_prefetch(x.at(i, 4 * output));
  }
}

// Gives the panel that begins at this output, which is a multiple of kPanel.
Matrix panel_at(Panels w, int output) {
  return {w.data + static_cast<size_t>(output) * w.inputs, w.inputs,
          std::min(kPanel, w.outputs - output), kPanel, 1};
}

}  // namespace

void multiply(Features x, Matrix w, Features y, const float* bias, Features base) {
  for_tiles_of_three(x.rows / kLanes, [&](auto vectors, int first) JFLT_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    constexpr int kOutputs = kVectors == 1 ? 8 : kTileOutputs;
    for_tiles<kOutputs>(w.outputs, [&](auto outputs, int output) JFLT_INLINE_LAMBDA {
      if (kIsAvx && kVectors == 3 && w.inputs >= 32) {  // Narrower layers stay in the cache.
        prefetch_next_rows(x, y, first * kLanes, output, outputs);
      }
      multiply_tile<kVectors, decltype(outputs)::value>(x, w, y, bias, base, first * kLanes,
                                                        output);
    });
  });
}

Panels::Panels(Matrix above, Matrix below)
    : inputs(above.inputs + below.inputs),
      outputs(above.outputs),
      data(Scratch::take(static_cast<size_t>(inputs) * round_up(outputs, kPanel) + kPrefetched)) {
  // Where a matrix's rows are contiguous, a few of them are read from end to end before the next.
  const int together = above.output_stride == 1 ? 8 : inputs;
  for (int input = 0; input < inputs; input += together) {
    for (int first = 0; first < outputs; first += kPanel) {
      const Matrix panel = panel_at(*this, first);
      for (int i = input; i < std::min(input + together, inputs); ++i) {
        const Matrix& from = i < above.inputs ? above : below;
        const float* const row = &from.at(i < above.inputs ? i : i - above.inputs, first);
        float* const to = &panel.at(i, 0);
        if (panel.outputs < kPanel) {
          for (int o = 0; o < panel.outputs; ++o) to[o] = row[o * from.output_stride];
        } else if (from.output_stride == 1) {
          std::memcpy(to, row, kPanel * sizeof(float));
        } else {
          JFLT_UNROLL for (int o = 0; o < kPanel; ++o) to[o] = row[o * from.output_stride];
        }
      }
    }
  }
}

void multiply(Features rows, Panels w, Features y, const float* bias) {
  // In a large pack, each feature of these few rows lies on another page, so they are copied.
  Scratch scratch;
  const Features x{Scratch::take(static_cast<size_t>(rows.features) * rows.rows), rows.features,
                   rows.rows, rows.rows};
  copy(rows, x);
  for (int first = 0; first < w.outputs; first += kPanel) {
    const Matrix panel = panel_at(w, first);
    const Features y_panel = y.slice(first, panel.outputs);
    const float* const panel_bias = bias ? bias + first : nullptr;
    if (panel.outputs < kPanel) return multiply(x, panel, y_panel, panel_bias);
    y_panel.for_vectors([=](int c, int n) { __builtin_prefetch(y_panel.at(c, n), 1); });
    for_tiles<2>(x.rows / kLanes, [&](auto vectors, int n) JFLT_INLINE_LAMBDA {
      constexpr int kVectors = decltype(vectors)::value, kOutputs = kPanel / kVectors;
      for (int output = 0; output < kPanel; output += kOutputs) {
        multiply_tile<kVectors, kOutputs, true>(x, panel, y_panel, panel_bias, {}, n * kLanes,
                                                output);
      }
    });
  }
}

void add_outer(Features x, Features dy, Matrix dw) {
  const int most = round_up(kSecondCache / std::max(x.rows, 1) + 1, 4);
  for (int first = 0; first < dw.outputs; first += most) {
    const int last = std::min(first + most, dw.outputs);
    // A tile's inputs stay in the first cache while these outputs stream past from the second.
    for_tiles<kRegisters == 32 ? 6 : 3>(dw.inputs, [=](auto inputs, int input) JFLT_INLINE_LAMBDA {
      const auto add = [=](auto outputs, int output) JFLT_INLINE_LAMBDA {
        if (kIsAvx && input + 6 <= dw.inputs) prefetch_inputs(x, dw, input + 3, output);
        add_outer_tile<decltype(inputs)::value, decltype(outputs)::value>(x, dy, dw, input, output);
      };
      for_tiles<4>(last, add, first);
    });
  }
}

}  // namespace jflt
