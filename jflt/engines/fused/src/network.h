// The kernel's main loop. It cuts a batch into packs (see core/pack.h), and takes each pack through
// the network, the readout and the loss, and in training back again. A pack is finished before the
// next begins, so its activations stay in the cache.
#pragma once

#include "core/readout.h"
#include "core/selection.h"
#include "core/team.h"

namespace jflt {

// Receives the logits of a pack's selected rows, [columns, rows], and returns their summed loss. In
// training it must overwrite them with their gradient. Several threads may call it at once.
using OnLogits = std::function<float(const Pack&, const Selection&, Features)>;

// These are `run_network` for each family. They are compiled apart, so that the build is parallel.
double run_transformer(const Model&, const Batch&, float* gradient, const OnLogits&);
double run_recurrent(const Model&, const Batch&, float* gradient, const OnLogits&);

// Runs a model over a batch, and calls `on_logits` for each pack. If `gradient` is not null, it
// also adds the gradient of the parameters to it, and returns the sum of the packs' losses.
//
// A Network is `Transformer` or `Recurrent`. It is built from a ParameterReader and the Model, and
// it has these functions:
//   packs_of(architecture, batch)              cuts the batch into packs
//   forward(pack, batch, selection, training)  gives the last layer's [width, selected rows]
//   backward(pack, batch, selection, grad)     takes their gradient, and adds to the parameters'
template <class Network>
double run_network(const Model& model, const Batch& batch, float* gradient,
                   const OnLogits& on_logits) {
  const std::vector<Pack> packs = Network::packs_of(model.architecture, batch);
  double total = 0;
  Team::run(static_cast<int>(packs.size()), model.helpers, [&](Team& team) {
    [[maybe_unused]] FlushDenormals flush;
    Scratch scratch;
    // Each pack's gradient is summed by itself, so it is the same whichever thread has the pack.
    // A lone pack needs no buffer for that, and adds straight to `gradient`.
    const size_t buffered = gradient && packs.size() > 1 ? model.parameters.size : 0;
    float* const pack_gradient = buffered ? Scratch::take(buffered) : gradient;
    std::fill_n(pack_gradient, buffered, 0.0f);
    ParameterReader read(model.parameters, pack_gradient);
    Network network(read, model);
    const Readout readout(read, model.architecture);
    read.finish();

    const auto loss_of = [&](const Pack& pack) {
      Scratch pack_scratch;
      // A softmax scores answers, and the input before them has no weight.
      const Selection selection = batch.classes ? Selection(pack, batch) : Selection();
      if (selection.is_empty()) return 0.0f;
      const Features x = network.forward(pack, batch, selection, gradient != nullptr);
      const Features logits = readout.forward(x);
      const float loss = on_logits(pack, selection, logits);
      if (gradient) {
        readout.backward(x, logits, x);  // x is not needed again, so its gradient replaces it
        network.backward(pack, batch, selection, x);
        readout.finish_backward();
      }
      return loss;
    };
    while (const auto job = team.take_job()) {
      const float loss = loss_of(packs[*job]);
      if (!gradient) continue;
      team.in_turn(*job, [&] {
        total += loss;
        for (size_t i = 0; i < buffered; ++i) gradient[i] += std::exchange(pack_gradient[i], 0.0f);
      });
    }
  });
  return total;
}

}  // namespace jflt
