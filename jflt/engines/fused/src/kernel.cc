// Runs a model over a batch, one pack of strings at a time.
#include "kernel.h"

#include <functional>

#include "cells.h"
#include "diagonal.h"
#include "lstm.h"
#include "readout.h"
#include "sigmoids.h"
#include "softmax.h"
#include "transformer.h"

namespace jflt {
namespace {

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

// Takes the logits of each pack's selected rows. In training it must turn them into their gradient.
using OnLogits = std::function<void(const Pack&, const Selection&, Features)>;

template <class Network>
void run_network(const Model& model, const Batch& batch, float* gradient,
                 const OnLogits& on_logits) {
  Scratch scratch;
  ParameterReader read(model.parameters, gradient);
  Network network(read, model);
  const Readout readout(read, model.architecture);
  read.finish();
  for_packs(batch, Network::is_full, [&](Pack& pack) {
    Network::place(pack);
    // A softmax scores answers, and the input before them has no weight.
    const Selection selection = batch.classes ? Selection(pack, batch) : Selection();
    if (selection.is_empty()) return;
    const Features x = network.forward(pack, batch, selection, gradient != nullptr);
    const Features logits = readout.forward(x);
    on_logits(pack, selection, logits);
    if (gradient) {
      readout.backward(x, logits, x);  // x is not needed again, so it takes its own gradient
      network.backward(pack, batch, selection, x);
    }
  });
  if (gradient) readout.finish_backward();
}

auto runner_for(Family family) {
  switch (family) {
    case Family::kTransformer: return run_network<Transformer>;
    case Family::kLstm: return run_network<Recurrent<LstmLayer>>;
    case Family::kGru: return run_network<Recurrent<CellLayer<GruCell>>>;
    case Family::kElman: return run_network<Recurrent<CellLayer<ElmanCell>>>;
    case Family::kDiagonal: return run_network<Recurrent<DiagonalLayer>>;
  }
  throw std::invalid_argument("an unknown family of models");
}

void run(const Model& model, const Batch& batch, float* gradient, const OnLogits& on_logits) {
  [[maybe_unused]] FlushDenormals flush;
  runner_for(model.architecture.family)(model, batch, gradient, on_logits);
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
  });
}

float compute_loss_and_gradient(const Model& model, const Batch& batch, Objective objective,
                                float* gradient) {
  check(model.architecture, batch);
  std::fill_n(gradient, model.parameters.size, 0.0f);
  double weight = 0, total = 0;
  for (int s = 0; s < batch.strings; ++s) {
    const float* weights = batch.weights + static_cast<size_t>(s) * batch.time;
    weight += std::accumulate(weights, weights + batch.lengths[s], 0.0f);
  }
  const bool is_softmax = objective.loss == Loss::kSoftmax;
  const int terms = is_softmax ? 1 : model.architecture.columns;
  const float scale = static_cast<float>(1.0 / (weight * terms));
  run(model, batch, gradient, [&](const Pack& pack, const Selection& selection, Features logits) {
    Scratch scratch;
    total += is_softmax
                 ? Softmax(selection, batch, logits, objective.smoothing).backward(scale)
                 : Sigmoids(pack, batch, logits.features, objective.loss).backward(logits, scale);
  });
  return static_cast<float>(total * scale);
}

}  // namespace jflt
