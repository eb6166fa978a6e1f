// Shaw's relative positions: a learned vector for each lag is added to the key, and another to the
// value. Lags beyond a limit are clipped to it. lag_heads.h uses one ClippedTable for each of the
// two.
#pragma once

#include "attention/lags.h"
#include "core/parameters.h"

namespace jflt {

// One of the two tables, which all heads share, copied out to a row for every lag of a pack. Each
// product below is for the rows of one window (see lags.h).
class ClippedTable {
 public:
  ClippedTable() = default;

  ClippedTable(Tensor table, Lags lags, bool causal, bool training)
      : table_(table),
        first_(lags.first + (causal ? 0 : table.value.inputs / 2)),
        by_lag_(Features::zeros(table.value.outputs, lags.count)),
        part_(Features::uninitialized(by_lag_.features, kLanes)),
        sums_(training ? SumsByLag(by_lag_) : SumsByLag()) {
    for_entries(
        [&](int c, int lag, int clipped) { *by_lag_.at(c, lag) = table.value.at(clipped, c); });
  }

  // dots[lag] += x . table[lag]
  JFLT_INLINE void add_dots(Features x, Window window, Vec* dots) const {
    dot_each(x, window.row, window.within(by_lag_), window.count, dots, true);
  }

  // y += scale * the sum over lags of weights[lag] * table[lag]
  JFLT_INLINE void add_mixture(const Vec* weights, Window window, Vec scale, Features y) const {
    mix(weights, window.within(by_lag_), window.count, scale, part_, 0);
    add(part_, y.slice_rows(window.row, kLanes));
  }

  // The gradient of table[lag] gains scale * weights[lag] * x.
  JFLT_INLINE void add_gradient(const Vec* weights, Window window, Vec scale, Features x) const {
    for (int c = 0; c < x.features; ++c) store(part_.at(c), scale * load(x.at(c, window.row)));
    sums_.add(part_, 0, weights, window);
  }

  // Passes the gradient of each lag on to the table's row for the clipped lag.
  void finish_backward() const {
    const Features d_by_lag = Features::like(by_lag_);
    sums_.drain_into(d_by_lag);
    for_entries(
        [&](int c, int lag, int clipped) { table_.grad.at(clipped, c) += *d_by_lag.at(c, lag); });
  }

 private:
  // Calls visit(c, lag, clipped), where `lag` is a row of `by_lag_`, and `clipped` one of `table_`.
  template <class Visit>
  void for_entries(Visit&& visit) const {
    for (int c = 0; c < by_lag_.features; ++c) {
      for (int lag = 0; lag < by_lag_.rows; ++lag)
        visit(c, lag, std::clamp(first_ + lag, 0, table_.value.inputs - 1));
    }
  }

  Tensor table_;
  int first_ = 0;  // the row of `table_` for the first lag, before clipping
  Features by_lag_;
  Features part_;  // working space
  SumsByLag sums_;
};

}  // namespace jflt
