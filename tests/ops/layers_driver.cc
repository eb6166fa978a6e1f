// Checks the kernel's convolution and norm without Python, as driver.cc checks its recurrence.
#include <array>
#include <functional>

#include "layers.h"
#include "tensors.h"

namespace {

enum Name { kX, kWeights, kBias, kNames };
using Tensors = std::array<Tensor, kNames>;
// Gives an entry of an argument, by its name, its position and its feature, in one string's head.
using Entry = std::function<double(int, int, int)>;

jflt::Layer views(Tensors& x) { return {x[kX].view(), x[kWeights].view(), x[kBias].view()}; }

double convolved(const Entry& at, int t, int i, bool silu) {
  double z = at(kBias, 0, i);
  for (int lag = 0; lag < 4 && lag <= t; ++lag) z += at(kWeights, 3 - lag, i) * at(kX, t - lag, i);
  return silu ? z / (1 + std::exp(-z)) : z;
}

double normalized(const Entry& at, int t, int i, int size, jflt::Norm norm) {
  double mean = 0, square = norm.epsilon;
  for (int j = 0; norm.centred && j < size; ++j) mean += at(kX, t, j) / size;
  for (int j = 0; j < size; ++j) square += std::pow(at(kX, t, j) - mean, 2) / size;
  return at(kWeights, 0, i) * (at(kX, t, i) - mean) / std::sqrt(square) + at(kBias, 0, i);
}

// `option` is the convolution's SiLU, or the norm's centring.
bool is_right(bool is_norm, bool option, int time, int size) {
  const int batch = 2, heads = is_norm ? 3 : 1;
  const auto draw = [&] {
    return Tensors{Tensor(batch, time, heads, size, 2),
                   Tensor(batch, is_norm ? 1 : 4, heads, size, 1),
                   Tensor(batch, 1, heads, size, 1)};
  };
  Tensors x = draw(), direction = draw(), d = draw();
  Tensor y = draw()[kX], dy = draw()[kX];
  const jflt::Norm norm{0.1f, option};
  if (is_norm) {
    jflt::normalize(batch, views(x), norm, y.view());
    jflt::normalize_backward(batch, views(x), norm, dy.view(), views(d));
  } else {
    jflt::convolve(batch, views(x), option, y.view());
    jflt::convolve_backward(batch, views(x), option, dy.view(), views(d));
  }

  // Gives the sum of the outputs, weighted by dy, after moving one argument by this distance.
  const auto loss = [&](int moved, double distance) {
    double total = 0;
    for (int n = 0; n < batch * heads; ++n) {
      const Entry at = [&](int name, int t, int i) {
        const int index = x[name].index(n / heads, t, n, i);
        return x[name].data[index] + (name == moved ? distance * direction[name].data[index] : 0.0);
      };
      for (int t = 0; t < time; ++t) {
        for (int i = 0; i < size; ++i) {
          const double out =
              is_norm ? normalized(at, t, i, size, norm) : convolved(at, t, i, option);
          total += dy.data[dy.index(n / heads, t, n, i)] * out;
        }
      }
    }
    return total;
  };
  bool all_agree = agrees(loss(kNames, 0), {{y, dy}});
  for (int name = 0; name < kNames; ++name) {
    const double slope = (loss(name, 1e-6) - loss(name, -1e-6)) / 2e-6;
    all_agree &= agrees(slope, {{d[name], direction[name]}});
  }
  return all_agree;
}

}  // namespace

int main() {
  bool all_right = true;
  for (const bool is_norm : {false, true}) {
    for (const bool option : {false, true}) {
      all_right &= is_right(is_norm, option, 7, 19) && is_right(is_norm, option, 2, 16) &&
                   is_right(is_norm, option, 5, 3);
    }
  }
  return all_right ? 0 : 1;
}
