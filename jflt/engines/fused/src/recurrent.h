// A stack of recurrent layers. Each lane is one string, and a step covers only the strings that
// have not ended.
#pragma once

#include "dense.h"
#include "selection.h"

namespace jflt {

// The rows of position t in all strings.
inline Features step(const Pack& pack, Features x, int t) {
  return x.slice_rows(pack.offsets[t], pack.offsets[t + 1] - pack.offsets[t]);
}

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

  static bool is_full(int strings, int) { return strings >= 32; }
  static void place(Pack& pack) { pack.place_side_by_side(); }

  Features forward(const Pack& pack, const Batch& batch, const Selection& selection,
                   bool /*training*/) {
    Features x = one_hot(pack, batch, vocabulary_);
    for (Layer& layer : layers_) x = layer.forward(pack, x);
    return selection.take(x);
  }

  void backward(const Pack& pack, const Batch&, const Selection& selection, Features grad) const {
    grad = selection.put_back(grad);
    for (size_t layer = layers_.size(); layer-- > 0;)
      layers_[layer].backward(pack, grad, layer > 0);
  }

 private:
  const int vocabulary_;
  std::vector<Layer> layers_;
};

}  // namespace jflt
