// A stack of recurrent layers. A step advances every lane of a pack by one position.
#pragma once

#include "dense.h"
#include "selection.h"

namespace jflt {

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

  // The rows of step t.
  Features operator()(Features x, int t) const { return x.slice_rows(t * lanes_, lanes_); }

  // `value` in the lanes from n on whose string goes on into step t; 0 where one starts there.
  JFLT_INLINE Vec carried(int t, int n, Vec value) const {
    return load(continues_ + t * lanes_ + n) > 0.0f ? value : Vec{};
  }

  // The rows of the step before t, which mean something only once they are `carried`.
  Features before(Features x, int t) const { return (*this)(x, std::max(t - 1, 0)); }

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

// A Layer's `backward` turns the gradient of its output into that of its input, in place, if that
// is wanted. It must not read its own output, which the gradient may have overwritten.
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
