// `Array`, the view in which every function of this kernel takes the caller's memory.
#pragma once

#include <cstdint>

namespace jflt {

// An array [batch, time, heads, features] that belongs to the caller. One that is left out has no
// data.
struct Array {
  float* data = nullptr;
  int64_t time = 0, heads = 0, features = 0;

  explicit operator bool() const { return data != nullptr; }

  // Gives the place where the features of this string's position begin, in its first head.
  float* at(int64_t string, int64_t t = 0) const {
    return data + (string * time + t) * heads * features;
  }
};

}  // namespace jflt
