// The random arrays and the comparison that both drivers of this folder use.
#pragma once

#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "array.h"

inline std::mt19937 generator;

struct Tensor {
  Tensor(int batch, int time, int heads, int features, float scale)
      : time(time), heads(heads), features(features), data(batch * time * heads * features) {
    for (float& x : data) x = std::uniform_real_distribution<float>(-scale, scale)(generator);
  }
  jflt::Array view() { return {data.empty() ? nullptr : data.data(), time, heads, features}; }
  int index(int row, int t, int head, int i) const {
    return ((row * time + t) * heads + head % heads) * features + i % features;
  }
  int time, heads, features;
  std::vector<float> data;
};

// Says whether the dot product of each pair, summed over the pairs, is close to `expected`.
inline bool agrees(double expected,
                   std::initializer_list<std::pair<const Tensor&, const Tensor&>> pairs) {
  double sum = 0, squares = 0;
  for (const auto& [x, y] : pairs) {
    for (size_t i = 0; i < x.data.size(); ++i) {
      const double term = double{x.data[i]} * y.data[i];
      sum += term;
      squares += term * term;
    }
  }
  std::printf("%.6g against %.6g\n", sum, expected);
  return std::abs(sum - expected) <= 1e-4 * std::sqrt(squares);
}
