// The short convolution and the norm. Here a vector holds neighbouring features of one position.
//
// Both are cheap enough that their backward passes compute the forward values again, so each pass
// reads its arrays once and keeps nothing.
#include "layers.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "span.h"

namespace jflt {
namespace {

// Some features of one string in a convolution, with their weights.
class Filter {
 public:
  Filter(const Layer& layer, int64_t string, Span span)
      : x_(layer.x), string_(string), span_(span) {
    if (layer.bias) bias_ = span.load(layer.bias.at(string));
    JFLT_UNROLL for (int i = 0; i < kTaps; ++i) weights[i] = span.load(layer.weights.at(string, i));
  }

  // Gives x at this position, which is zero before the string begins.
  JFLT_INLINE Vec input(int64_t t) const { return t < 0 ? Vec{} : span_.load(x_.at(string_, t)); }

  // Gives the output before the SiLU. The window holds the inputs, with the oldest first.
  JFLT_INLINE Vec apply(const Vec (&window)[kTaps]) const {
    Vec sum = bias_;
    JFLT_UNROLL for (int i = 0; i < kTaps; ++i) sum += weights[i] * window[i];
    return sum;
  }

  Vec weights[kTaps];

 private:
  const Array x_;
  const int64_t string_;
  const Span span_;
  Vec bias_ = {};
};

// These two put a vector at one end of a window, and drop the one at the other end.
JFLT_INLINE void push_back(Vec (&window)[kTaps], Vec newest) {
  JFLT_UNROLL for (int i = 1; i < kTaps; ++i) window[i - 1] = window[i];
  window[kTaps - 1] = newest;
}

JFLT_INLINE void push_front(Vec (&window)[kTaps], Vec oldest) {
  JFLT_UNROLL for (int i = kTaps - 1; i > 0; --i) window[i] = window[i - 1];
  window[0] = oldest;
}

// Gives the mean of one head's features if the norm subtracts it, and otherwise 0.
JFLT_INLINE float centre(Norm norm, const float* x, int64_t size) {
  if (!norm.centred) return 0;
  Vec sum = {};
  for_spans(size, [&](Span span) JFLT_INLINE_LAMBDA { sum += span.load(x); });
  return sum_lanes(sum) / static_cast<float>(size);
}

}  // namespace

void convolve(int64_t batch, const Layer& layer, bool silu, const Array& outputs) {
  const Array y = outputs;
  for (int64_t string = 0; string < batch; ++string) {
    for_spans(y.features, [&](Span span) JFLT_INLINE_LAMBDA {
      const Filter filter(layer, string, span);
      Vec window[kTaps] = {};
      for (int64_t t = 0; t < y.time; ++t) {
        push_back(window, filter.input(t));
        const Vec z = filter.apply(window);
        span.store(y.at(string, t), silu ? z * sigmoid(z) : z);
      }
    });
  }
}

void convolve_backward(int64_t batch, const Layer& layer, bool silu, const Array& dy,
                       const Layer& d) {
  for (int64_t string = 0; string < batch; ++string) {
    for_spans(dy.features, [&](Span span) JFLT_INLINE_LAMBDA {
      const Filter filter(layer, string, span);
      // `later` holds the gradients in z from this position on, with the latest first.
      Vec window[kTaps] = {}, later[kTaps] = {}, d_weights[kTaps] = {}, d_bias = {};
      JFLT_UNROLL for (int i = 1; i < kTaps; ++i) push_front(window, filter.input(dy.time - i));
      for (int64_t t = dy.time - 1; t >= 0; --t) {
        push_front(window, filter.input(t + 1 - kTaps));
        Vec dz = span.load(dy.at(string, t));
        if (silu) {
          const Vec z = filter.apply(window), open = sigmoid(z);
          dz *= open + z * open * (1.0f - open);
        }
        push_back(later, dz);
        Vec dx = {};
        JFLT_UNROLL for (int i = 0; i < kTaps; ++i) {
          dx += filter.weights[i] * later[i];
          d_weights[i] += dz * window[i];
        }
        d_bias += dz;
        span.store(d.x.at(string, t), dx);
      }
      JFLT_UNROLL for (int i = 0; i < kTaps; ++i) span.store(d.weights.at(string, i), d_weights[i]);
      if (d.bias) span.store(d.bias.at(string), d_bias);
    });
  }
}

void normalize(int64_t batch, const Layer& layer, Norm norm, const Array& outputs) {
  const int64_t size = layer.x.features, width = layer.x.heads * size;
  const float per_feature = 1.0f / static_cast<float>(size);
  const float* x = layer.x.data;
  float* y = outputs.data;
  for (int64_t string = 0; string < batch; ++string) {
    const float* const gains = layer.weights ? layer.weights.at(string) : nullptr;
    const float* const biases = layer.bias ? layer.bias.at(string) : nullptr;
    for (int64_t t = 0; t < layer.x.time; ++t) {
      for (int64_t head = 0; head < width; head += size, x += size, y += size) {
        const float mean = centre(norm, x, size);
        Vec squares = {};
        for_spans(size, [&](Span span) JFLT_INLINE_LAMBDA {
          const Vec centred = span.only(span.load(x) - mean);
          squares += centred * centred;
        });
        const float factor = 1 / std::sqrt(sum_lanes(squares) * per_feature + norm.epsilon);
        for_spans(size, [&](Span span) JFLT_INLINE_LAMBDA {
          Vec result = (span.load(x) - mean) * factor;
          if (gains) result *= span.load(gains + head);
          if (biases) result += span.load(biases + head);
          span.store(y, result);
        });
      }
    }
  }
}

void normalize_backward(int64_t batch, const Layer& layer, Norm norm, const Array& result_gradient,
                        const Layer& d) {
  const int64_t size = layer.x.features, width = layer.x.heads * size;
  const float per_feature = 1.0f / static_cast<float>(size);
  const float *x = layer.x.data, *dy = result_gradient.data;
  float* dx = d.x.data;
  // The gradients in one string's weights are summed here, with a whole vector for each span.
  struct Sums {
    Vec gain, bias;
  };
  std::vector<Sums> all_sums(layer.x.heads * ((size + kLanes - 1) / kLanes));
  for (int64_t string = 0; string < batch; ++string) {
    const float* const gains = layer.weights ? layer.weights.at(string) : nullptr;
    std::fill(all_sums.begin(), all_sums.end(), Sums{});
    for (int64_t t = 0; t < layer.x.time; ++t) {
      Sums* sums = all_sums.data();
      for (int64_t head = 0; head < width; head += size, x += size, dy += size, dx += size) {
        const auto before_gain = [&](Span span) JFLT_INLINE_LAMBDA {
          return gains ? span.load(dy) * span.load(gains + head) : span.load(dy);
        };
        const float mean = centre(norm, x, size);
        Vec squares = {}, along_x = {}, total = {};
        for_spans(size, [&](Span span) JFLT_INLINE_LAMBDA {
          const Vec centred = span.only(span.load(x) - mean), g = before_gain(span);
          squares += centred * centred;
          along_x += g * centred;
          total += g;
        });
        const Quad means = sum_lanes_of_each(squares, along_x, total, total) * per_feature;
        const float factor = 1 / std::sqrt(means[0] + norm.epsilon);
        const float slope = means[1] * factor, shift = norm.centred ? means[2] : 0;
        for_spans(size, [&](Span span) JFLT_INLINE_LAMBDA {
          const Vec standard = (span.load(x) - mean) * factor;
          sums->gain += span.load(dy) * standard;
          (sums++)->bias += span.load(dy);
          span.store(dx, (before_gain(span) - shift - standard * slope) * factor);
        });
      }
    }
    const Sums* sums = all_sums.data();
    for (int64_t head = 0; head < width; head += size) {
      for_spans(size, [&](Span span) {
        if (d.weights) span.store(d.weights.at(string) + head, sums->gain);
        if (d.bias) span.store(d.bias.at(string) + head, sums->bias);
        ++sums;
      });
    }
  }
}

}  // namespace jflt
