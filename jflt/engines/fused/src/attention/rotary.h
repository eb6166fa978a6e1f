// Rotary positions (RoPE). Each pair of neighbouring features in a head's queries and keys is
// rotated by an angle that is proportional to the row's position.
#pragma once

#include "core/pack.h"
#include "core/parameters.h"

namespace jflt {

// The sines and cosines for each row of one pack. If a head's size is odd, its last feature stays.
class Rotation {
 public:
  Rotation() = default;

  // Row t of `table` starts with the sine and the cosine of each pair's angle.
  Rotation(PositionTable table, const Pack& pack, int heads, int head_size)
      : waves_(Features::zeros(head_size / 2 * 2, pack.rows)), head_size_(head_size) {
    require(pack.longest() <= table.rows, "a string is longer than the table of angles");
    const size_t width = static_cast<size_t>(heads) * head_size;
    for (int c = 0; c < waves_.features; ++c) {
      float* const wave = waves_.at(c);
      pack.for_positions(0,
                         [=](int row, int t, size_t) { wave[row] = table.values[t * width + c]; });
    }
  }

  // Both work in place. A rotation's gradient is the rotation back.
  void forward(Features x) const { turn(x, 1.0f); }
  void backward(Features grad) const { turn(grad, -1.0f); }

 private:
  void turn(Features x, float direction) const {
    for (int head = 0; head < x.features; head += head_size_) {
      for (int c = 0; c < waves_.features; c += 2) {
        float *const evens = x.at(head + c), *const odds = x.at(head + c + 1);
        for (int n = 0; n < x.rows; n += kLanes) {
          const Vec sine = direction * load(waves_.at(c, n)), cosine = load(waves_.at(c + 1, n));
          const Vec even = load(evens + n), odd = load(odds + n);
          store(evens + n, even * cosine - odd * sine);
          store(odds + n, even * sine + odd * cosine);
        }
      }
    }
  }

  Features waves_;
  int head_size_ = 0;
};

}  // namespace jflt
