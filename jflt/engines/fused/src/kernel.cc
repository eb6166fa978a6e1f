// The three entry points of kernel.h. Each checks the batch and runs the network over it. They
// differ only in the function that receives each pack's logits, which copies them out, counts
// errors, or turns them into the gradient of the loss.
#include "kernel.h"

#include <numeric>

#include "core/sigmoids.h"
#include "core/softmax.h"
#include "network.h"

namespace jflt {
namespace {

// Throws unless the lengths and the tokens are in range, since the layers index memory with them.
void check(const Architecture& shape, const Batch& batch) {
  require(std::min({shape.vocabulary, shape.columns, shape.width, shape.layers}) > 0,
          "sizes must be positive");
  for (int s = 0; s < batch.strings; ++s) {
    const int length = batch.lengths[s];
    require(length >= 0 && length <= batch.time, "a length lies outside the padded batch");
    const int32_t* tokens = batch.tokens + static_cast<size_t>(s) * batch.time;
    uint32_t greatest = 0;
    for (int t = 0; t < length; ++t)
      greatest = std::max(greatest, static_cast<uint32_t>(tokens[t]));
    require(greatest < static_cast<uint32_t>(shape.vocabulary),
            "a token lies outside the vocabulary");
  }
}

// Runs the network of the model's family. See `run_network` for the arguments.
double run(const Model& model, const Batch& batch, float* gradient, const OnLogits& on_logits) {
  const bool attends = model.architecture.family == Family::kTransformer;
  return (attends ? run_transformer : run_recurrent)(model, batch, gradient, on_logits);
}

}  // namespace

void compute_logits(const Model& model, const Batch& batch, float* out) {
  check(model.architecture, batch);
  const int columns = model.architecture.columns;
  std::fill_n(out, static_cast<size_t>(batch.strings) * batch.time * columns, 0.0f);
  run(model, batch, nullptr, [&](const Pack& pack, const Selection&, Features logits) {
    pack.for_positions(batch.time, [&](int row, int, size_t place) {
      for (int c = 0; c < columns; ++c) out[place * columns + c] = *logits.at(c, row);
    });
    return 0.0f;
  });
}

void compute_errors(const Model& model, const Batch& batch, Objective objective, Errors* errors) {
  check(model.architecture, batch);
  std::fill_n(errors, batch.strings, Errors{});
  run(model, batch, nullptr, [&](const Pack& pack, const Selection& selection, Features logits) {
    if (objective.loss == Loss::kSoftmax) {
      Softmax(selection, batch, logits, objective.smoothing).count_errors(errors);
    } else {
      Sigmoids(pack, batch, logits.features, objective.loss).count_errors(pack, logits, errors);
    }
    return 0.0f;
  });
}

float compute_loss_and_gradient(const Model& model, const Batch& batch, Objective objective,
                                float* gradient) {
  check(model.architecture, batch);
  std::fill_n(gradient, model.parameters.size, 0.0f);
  double weight = 0;
  for (int s = 0; s < batch.strings; ++s) {
    const float* weights = batch.weights + static_cast<size_t>(s) * batch.time;
    weight += std::accumulate(weights, weights + batch.lengths[s], 0.0f);
  }
  const bool is_softmax = objective.loss == Loss::kSoftmax;
  const int terms = is_softmax ? 1 : model.architecture.columns;
  const float scale = static_cast<float>(1.0 / (weight * terms));
  const auto on_logits = [&](const Pack& pack, const Selection& selection, Features logits) {
    Scratch scratch;
    return is_softmax
               ? Softmax(selection, batch, logits, objective.smoothing).backward(scale)
               : Sigmoids(pack, batch, logits.features, objective.loss).backward(logits, scale);
  };
  return static_cast<float>(run(model, batch, gradient, on_logits) * scale);
}

}  // namespace jflt
