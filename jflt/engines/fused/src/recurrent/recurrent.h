// A stack of recurrent layers, as a Network for network.h. lstm.h, cells.h and diagonal.h have the
// layers themselves.
//
// A pack's strings lie in lanes side by side (see `packs_in_lanes`), and one time step advances
// every lane by one position. When a string ends, the next in its lane begins from a zero state.
#pragma once

#include "core/dense.h"
#include "core/selection.h"

namespace jflt {

// Divides a pack's rows into time steps, and knows where in each lane a new string begins.
class Steps {
 public:
  Steps() = default;
  explicit Steps(const Pack& pack)
      : lanes_(pack.step),
        count_(pack.rows / lanes_),
        continues_(Features::zeros(1, pack.rows + lanes_).data) {
    pack.for_positions(0, [this](int row, int t, size_t) { continues_[row] = t > 0; });
  }

  int count() const { return count_; }

  // Gives the view of x at step t, [features, lanes].
  Features operator()(Features x, int t) const { return x.slice_rows(t * lanes_, lanes_); }

  // Masks a state, or its gradient, for the vector of lanes from n on. It keeps `value` in the
  // lanes whose string goes on into step t, and gives 0 in those where a string starts there.
  JFLT_INLINE Vec carried(int t, int n, Vec value) const {
    return load(continues_ + t * lanes_ + n) > 0.0f ? value : Vec{};
  }

  // The rows of the step before t, which mean something only once they are `carried`.
  Features before(Features x, int t) const { return (*this)(x, std::max(t - 1, 0)); }

  // Asks for the memory that these views of one step will have at (c, n) in a later step, or with a
  // `direction` of -1 in an earlier one. A step takes a little from each of many features, which
  // the processor does not foresee. A prefetch never faults, so it may reach past the arrays.
  template <class... Views>
  JFLT_INLINE void prefetch(int direction, int c, int n, const Views&... views) const {
    const int rows = std::max(lanes_, 16);  // A line of the cache holds 16 floats.
    (__builtin_prefetch(views.at(c, n + direction * rows)), ...);
  }

  // to = the state `x` as step t finds it.
  void carry(Features x, int t, Features to) const {
    const Features last = before(x, t);
    to.for_vectors(
        [=, *this](int c, int n) { store(to.at(c, n), carried(t, n, load(last.at(c, n)))); });
  }

 private:
  int lanes_ = 0, count_ = 0;
  float* continues_ = nullptr;  // [rows], and one step of zeros after the last
};

// The first layer reads one-hot tokens, and each later one reads the output of the one before.
//
// A Layer's `forward` gives [width, rows]. Its `backward` adds to its parameters' gradients and, if
// that is wanted, turns the gradient of its output into that of its input, in place. It must not
// read its output, which the gradient may have overwritten.
template <class Layer>
class Recurrent {
 public:
  Recurrent(ParameterReader& read, const Model& model)
      : vocabulary_(model.architecture.vocabulary) {
    const Architecture& shape = model.architecture;
    for (int layer = 0; layer < shape.layers; ++layer) {
      layers_.emplace_back(read, layer ? shape.width : vocabulary_, shape);
    }
  }

  static std::vector<Pack> packs_of(const Architecture&, const Batch& batch) {
    return packs_in_lanes(batch, 32);
  }

  Features forward(const Pack& pack, const Batch& batch, const Selection& selection,
                   bool /*training*/) {
    steps_ = Steps(pack);
    Features x = one_hot(pack, batch, vocabulary_);
    for (Layer& layer : layers_) x = layer.forward(steps_, x);
    return selection.take(x);
  }

  void backward(const Pack&, const Batch&, const Selection& selection, Features grad) const {
    grad = selection.put_back(grad);
    for (size_t layer = layers_.size(); layer-- > 0;)
      layers_[layer].backward(steps_, grad, layer > 0);
  }

 private:
  const int vocabulary_;
  std::vector<Layer> layers_;
  Steps steps_;
};

}  // namespace jflt
