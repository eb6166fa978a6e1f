// The rows of a pack whose outputs are wanted. Past the last layer that mixes positions, the other
// rows need not be computed.
#pragma once

#include "pack.h"

namespace jflt {

class Selection {
 public:
  // Selects every row, which costs nothing.
  Selection() = default;

  // Selects the positions that have a weight, in the order of their rows.
  Selection(const Pack& pack, const Batch& batch) : pack_rows_(pack.rows) {
    std::vector<Position> by_row(pack.rows, Position{-1, 0});
    for (const Pack::String string : pack.strings) {
      int& first = firsts_.emplace_back(string.length);
      pack.for_positions(string, batch.time, [&](int row, int t, size_t place) {
        if (batch.weights[place] == 0.0f) return;
        by_row[row] = {string.index, place};
        first = std::min(first, t);
      });
    }
    for (int row = 0; row < pack.rows; ++row) {
      if (by_row[row].string < 0) continue;
      if (row == 0 || by_row[row - 1].string < 0) runs_.push_back({row, size(), 0});
      ++runs_.back().count;
      positions_.push_back(by_row[row]);
    }
  }

  struct Position {
    int string;    // in the batch
    size_t place;  // in its [strings, time] arrays
  };

  bool is_everything() const { return pack_rows_ == 0; }
  bool is_empty() const { return !is_everything() && positions_.empty(); }
  const std::vector<Position>& positions() const { return positions_; }

  // No position before this one is selected in the pack's string with this number.
  int first_in(size_t string) const { return is_everything() ? 0 : firsts_[string]; }

  // The selected rows of x, one after another.
  Features take(Features x) const {
    if (is_everything()) return x;
    const Features taken = Features::zeros(x.features, size());
    for (int c = 0; c < x.features; ++c) {
      for (const Run run : runs_) std::copy_n(x.at(c, run.from), run.count, taken.at(c, run.to));
    }
    return taken;
  }

  // The gradient of `take`.
  Features put_back(Features taken) const {
    if (is_everything()) return taken;
    const Features x = Features::zeros(taken.features, pack_rows_);
    for (int c = 0; c < x.features; ++c) {
      for (const Run run : runs_) std::copy_n(taken.at(c, run.to), run.count, x.at(c, run.from));
    }
    return x;
  }

 private:
  struct Run {
    int from, to, count;
  };

  int size() const { return static_cast<int>(positions_.size()); }

  int pack_rows_ = 0;
  std::vector<int> firsts_;
  std::vector<Run> runs_;
  std::vector<Position> positions_;
};

}  // namespace jflt
