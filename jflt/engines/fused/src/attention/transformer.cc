// Compiles the loop of network.h for the Transformer.
#include "attention/transformer.h"

#include "network.h"

namespace jflt {

double run_transformer(const Model& model, const Batch& batch, float* gradient,
                       const OnLogits& on_logits) {
  return run_network<Transformer>(model, batch, gradient, on_logits);
}

}  // namespace jflt
