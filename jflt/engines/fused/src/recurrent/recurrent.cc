// Compiles the loop of network.h for each recurrent family, and chooses among them.
#include "network.h"
#include "recurrent/cells.h"
#include "recurrent/diagonal.h"
#include "recurrent/lstm.h"

namespace jflt {
namespace {

auto runner_for(Family family) {
  switch (family) {
    case Family::kLstm: return run_network<Recurrent<LstmLayer>>;
    case Family::kGru: return run_network<Recurrent<CellLayer<GruCell>>>;
    case Family::kElman: return run_network<Recurrent<CellLayer<ElmanCell>>>;
    case Family::kDiagonal: return run_network<Recurrent<DiagonalLayer>>;
    default: throw std::invalid_argument("not a recurrent family");
  }
}

}  // namespace

double run_recurrent(const Model& model, const Batch& batch, float* gradient,
                     const OnLogits& on_logits) {
  return runner_for(model.architecture.family)(model, batch, gradient, on_logits);
}

}  // namespace jflt
