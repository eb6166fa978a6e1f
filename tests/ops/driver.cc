// Checks the recurrence's kernel without Python, so that it can run under sanitizers and emulators.
//
// The results are compared with a loop in double precision, and the gradient in each argument with
// a central difference of that loop in a random direction. The exit status is 1 if any differs.
#include <array>

#include "recurrence.h"
#include "tensors.h"

namespace {

enum Name { kQ, kK, kV, kDecay, kA, kB, kRate, kState, kNames };

// `decays` is the number of the decay's features, and `key_heads` that of q's and k's heads.
struct Case {
  int batch, time, heads, key_heads, keys, values, decays;
  bool has_a, has_rate;
};

using Tensors = std::array<Tensor, kNames>;

Tensors draw(const Case& c) {
  const float small = 1 / std::sqrt(static_cast<float>(c.keys));
  Tensors x = {Tensor(c.batch, c.time, c.key_heads, c.keys, small),
               Tensor(c.batch, c.time, c.key_heads, c.keys, small),
               Tensor(c.batch, c.time, c.heads, c.values, 1),
               Tensor(c.batch, c.time, c.heads, c.decays, 1),
               Tensor(c.batch, c.time, c.heads, c.has_a * c.keys, small),
               Tensor(c.batch, c.time, c.heads, c.has_a * c.keys, small),
               Tensor(c.batch, 1, c.heads, c.has_rate * c.keys, 0.5f),
               Tensor(c.batch, 1, c.heads, c.keys * c.values, 1)};
  return x;
}

jflt::Arguments views(Tensors& x) {
  return {x[kQ].view(), x[kK].view(), x[kV].view(),    x[kDecay].view(),
          x[kA].view(), x[kB].view(), x[kRate].view(), x[kState].view()};
}

// Gives the sum of the outputs and the last state, weighted by `weights[kV]` and `weights[kState]`,
// after moving the argument `moved` by `distance` times `direction`.
double loss(const Case& c, const Tensors& x, const Tensors& weights, const Tensors& direction,
            int moved, double distance) {
  double total = 0;
  for (int row = 0; row < c.batch; ++row) {
    for (int head = 0; head < c.heads; ++head) {
      const auto at = [&](int name, int t, int i) {
        const int index = x[name].index(row, t, head, i);
        return x[name].data[index] + (name == moved ? distance * direction[name].data[index] : 0.0);
      };
      const auto weight = [&](int name, int t, int i) {
        return weights[name].data[x[name].index(row, t, head, i)];
      };
      for (int j = 0; j < c.values; ++j) {
        std::vector<double> s(c.keys);
        for (int i = 0; i < c.keys; ++i) s[i] = at(kState, 0, i * c.values + j);
        for (int t = 0; t < c.time; ++t) {
          double reading = 0;
          for (int i = 0; c.has_a && i < c.keys; ++i) reading += at(kA, t, i) * s[i];
          for (int i = 0; i < c.keys; ++i) {
            const double decay = c.decays ? at(kDecay, t, i) : 1;
            s[i] *= c.has_rate ? std::exp(-decay * at(kRate, 0, i)) : decay;
            s[i] += at(kK, t, i) * at(kV, t, j) + (c.has_a ? at(kB, t, i) * reading : 0);
            total += weight(kV, t, j) * at(kQ, t, i) * s[i];
          }
        }
        for (int i = 0; i < c.keys; ++i) total += weight(kState, 0, i * c.values + j) * s[i];
      }
    }
  }
  return total;
}

}  // namespace

int main() {
  const Case cases[] = {{3, 39, 3, 3, 17, 7, 17, true, false},
                        {1, 41, 35, 1, 16, 1, 1, false, true},
                        {5, 9, 2, 1, 5, 18, 1, false, false},
                        {2, 70, 17, 17, 1, 1, 1, false, false},
                        {2, 5, 1, 1, 33, 2, 0, true, false}};
  bool is_right = true;
  for (const Case& c : cases) {
    Tensors x = draw(c), weights = draw(c), direction = draw(c), results = draw(c), d = draw(c);
    jflt::forward(c.batch, views(x), {results[kV].view(), results[kState].view()});
    jflt::backward(c.batch, views(x), {weights[kV].view(), weights[kState].view()}, views(d));
    is_right &= agrees(loss(c, x, weights, direction, kNames, 0),
                       {{results[kV], weights[kV]}, {results[kState], weights[kState]}});
    for (int name = 0; name < kNames; ++name) {
      if (x[name].data.empty()) continue;
      const auto moved = [&](double by) { return loss(c, x, weights, direction, name, by); };
      is_right &= agrees((moved(1e-6) - moved(-1e-6)) / 2e-6, {{d[name], direction[name]}});
    }
  }
  return is_right ? 0 : 1;
}
