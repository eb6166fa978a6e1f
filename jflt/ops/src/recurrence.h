// The two functions of the kernel behind `jflt.ops.linear_recurrence`, and what they take.
//
// In each head of each string, the state S is a matrix [keys, values], and position t computes
//
//   S = decay[t][:, None] * S + outer(b[t], a[t] @ S) + outer(k[t], v[t]);   out[t] = q[t] @ S
#pragma once

#include "array.h"

namespace jflt {

// The arguments of the recurrence, or the gradients in them. `decay` has one feature or as many as
// `k`, `v` has all the heads, and `state` is S before the first position. If there is a `rate`,
// which has one position and all the heads, then `decay` holds Mamba's step, and the decay is
// exp(-step * rate). If an array has one head, all heads share it. A state has one position, whose
// features are the entries of S.
struct Arguments {
  Array q, k, v, decay, a, b, rate, state;
};

// The results of the recurrence, or the gradients in them. `state` is S after the last position.
struct Results {
  Array out, state;
};

// Fills in the results.
void forward(int64_t batch, const Arguments& arguments, const Results& results);

// Fills in the gradients in the arguments, from those in the results.
void backward(int64_t batch, const Arguments& arguments, const Results& result_gradients,
              const Arguments& gradients);

}  // namespace jflt
