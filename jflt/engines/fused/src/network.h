// Runs a network and its readout over a batch, one pack of strings at a time.
#pragma once

#include "readout.h"
#include "selection.h"
#include "team.h"

namespace jflt {

// Takes the logits of a pack's selected rows, and gives their loss. In training it must turn them
// into their gradient. Several threads may call it at once.
using OnLogits = std::function<float(const Pack&, const Selection&, Features)>;

// With a `gradient`, each adds to it and gives the sum of the losses.
double run_transformer(const Model&, const Batch&, float* gradient, const OnLogits&);
double run_recurrent(const Model&, const Batch&, float* gradient, const OnLogits&);

template <class Network>
double run_network(const Model& model, const Batch& batch, float* gradient,
                   const OnLogits& on_logits) {
  const std::vector<Pack> packs = Network::packs_of(model.architecture, batch);
  double total = 0;
  Team::run(static_cast<int>(packs.size()), model.helpers, [&](Team& team) {
    [[maybe_unused]] FlushDenormals flush;
    Scratch scratch;
    // Each pack's gradient is summed by itself, so it is the same whichever thread has the pack.
    const size_t apart = gradient && packs.size() > 1 ? model.parameters.size : 0;
    float* const own = apart ? Scratch::take(apart) : gradient;
    std::fill_n(own, apart, 0.0f);
    ParameterReader read(model.parameters, own);
    Network network(read, model);
    const Readout readout(read, model.architecture);
    read.finish();

    const auto loss_of = [&](const Pack& pack) {
      Scratch of_pack;
      // A softmax scores answers, and the input before them has no weight.
      const Selection selection = batch.classes ? Selection(pack, batch) : Selection();
      if (selection.is_empty()) return 0.0f;
      const Features x = network.forward(pack, batch, selection, gradient != nullptr);
      const Features logits = readout.forward(x);
      const float loss = on_logits(pack, selection, logits);
      if (gradient) {
        readout.backward(x, logits, x);  // x is not needed again, so it takes its own gradient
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
        for (size_t i = 0; i < apart; ++i) gradient[i] += std::exchange(own[i], 0.0f);
      });
    }
  });
  return total;
}

}  // namespace jflt
