// The rows of a pack whose outputs are wanted.
//
// In a transduction only the answer is scored, and the input before it is not. Past the last layer
// that mixes positions, the rows that are not scored need not be computed.
#pragma once

#include "core/pack.h"

namespace jflt {

// A subset of a pack's rows. `take` moves them together, and `put_back` moves them apart again.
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

  // Where a selected row comes from.
  struct Position {
    int string;    // in the batch
    size_t place;  // in its [strings, time] arrays
  };

  bool is_everything() const { return pack_rows_ == 0; }
  bool is_empty() const { return !is_everything() && positions_.empty(); }
  const std::vector<Position>& positions() const { return positions_; }

  // Gives the first selected position of the pack's string with this index.
  int first_in(size_t string) const { return is_everything() ? 0 : firsts_[string]; }

  // Gives the selected rows of x, one after another.
  Features take(Features x) const {
    if (is_everything()) return x;
    const Features taken = Features::zeros(x.features, size());
    for (int c = 0; c < x.features; ++c) {
      for (const Run run : runs_) std::copy_n(x.at(c, run.from), run.count, taken.at(c, run.to));
    }
    return taken;
  }

  // Is the gradient of `take`: it returns each row to its place in the pack, with zeros between.
  Features put_back(Features taken) const {
    if (is_everything()) return taken;
    const Features x = Features::zeros(taken.features, pack_rows_);
    for (int c = 0; c < x.features; ++c) {
      for (const Run run : runs_) std::copy_n(taken.at(c, run.to), run.count, x.at(c, run.from));
    }
    return x;
  }

 private:
  // `count` neighbouring selected rows, which start at `from` in the pack and at `to` once taken.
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
