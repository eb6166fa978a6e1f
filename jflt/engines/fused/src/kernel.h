// The kernel's interface: the description of a model and of a batch, and the three things that can
// be computed from them. Nothing here depends on XLA, and `bindings.cc` connects the two.
//
// README.md, in the folder above, explains how a step flows through these files and defines their
// terms. The structs point into the caller's buffers. Bad arguments throw std::invalid_argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace jflt {

// The kind of network. All but the first are recurrent.
enum class Family { kTransformer, kLstm, kGru, kElman, kDiagonal };

// How a Transformer learns of positions.
enum class Scheme {
  kAdded,        // A vector is added to each embedding, or nothing is if there is no table.
  kLastFeature,  // The embedding's last feature is replaced by a number for the position.
  kRelative,     // Transformer-XL's terms are added to the scores; see attention/relative.h.
  kRotary,       // Queries and keys are rotated; see attention/rotary.h.
  kAlibi,        // Each score falls linearly with the distance.
  kShaw,         // Keys and values get a vector for the distance; see attention/shaw.h.
};

// A model's sizes and options. `Architecture` in descriptions.py has the same fields.
struct Architecture {
  Family family;
  int vocabulary, columns, width, layers;  // `columns` is the number of logits at a position.
  bool negative_eigenvalues;               // This is an option of the diagonal recurrence.

  // The rest describes a Transformer.
  int heads, ffn_width;
  Scheme scheme;
  int learned_rows;       // The rows of the learned table of positions or distances, if any.
  bool causal;            // A position attends to no later one.
  bool pre_norm;          // Each norm comes before its sublayer, and not after it.
  bool log_length;        // Scores are multiplied by the logarithm of the number of keys.
  bool gelu;              // The feed-forward network uses GELU, and not ReLU.
  bool scales_embedding;  // Embeddings are multiplied by the square root of the width.
  bool roles;             // The attention is tensor-product attention.
  bool released_slopes;   // ALiBi has the slopes of its released code; see attention/weights.h.
  double dropout;         // The probability that a value is dropped in training.
  // If there are any, the readout is tied, and each column uses the embedding of its token here.
  std::vector<int64_t> tied_tokens;
};

// A member's weights: one flat vector of `size` floats, which holds `tensors` tensors. `offsets`
// says where each starts in `values`, in the order that the model reads them, with -1 for one that
// the model lacks.
struct Parameters {
  const float* values;
  size_t size;
  const int64_t* offsets;
  size_t tensors;
};

// Positional encodings that are not trained. `values` is [rows, width], and the scheme decides what
// a row means. For kAdded and kLastFeature, row t mod `rows` is added to the input at position t.
// For kRotary a row belongs to a position, and for kRelative to a distance. Without the causal
// mask, distance 0 is in the middle row, as it is in Shaw's tables.
struct PositionTable {
  const float* values;
  int rows;
  // If positions were drawn at random, this says which row of this table, or of the learned one, is
  // added at each of the batch's [strings, time]. Otherwise it is null.
  const int32_t* drawn;
};

// The other threads that may share a batch's work. `start` runs a task on one, sooner or later.
struct Helpers {
  int count = 0;
  std::function<void(std::function<void()>)> start;
};

// Everything that a call needs apart from the batch.
struct Model {
  Architecture architecture;
  Parameters parameters;
  PositionTable table;
  const uint32_t* dropout_keys = nullptr;  // [1 + 2 layers, 2]: for the input and each sublayer
  Helpers helpers = {};
};

// Strings that are padded to `time` positions. A position's weight is how often it counts in the
// loss, and is 0 where it is not scored.
struct Batch {
  int strings, time;
  const int32_t* tokens;   // [strings, time]
  const int32_t* lengths;  // [strings]
  // The rest is not needed to compute logits.
  const uint8_t* targets = nullptr;  // [strings, time, columns], for sigmoids
  const int32_t* classes = nullptr;  // [strings, time], for a softmax
  const float* weights = nullptr;    // [strings, time]
};

// The first two put a sigmoid on each column. The last puts a softmax over all columns.
enum class Loss { kSquaredError, kCrossEntropy, kSoftmax };

struct Objective {
  Loss loss;
  float smoothing;  // the share of a softmax's target that is spread over all columns
};

// The scores of one string. The first five are the first `ErrorColumn`s of engines/engine.py.
struct Errors {
  float loss;
  float wrong_positions;
  float wrong_strings;  // the greatest weight of a wrong position
  float not_finite;     // the greatest weight of a position with a logit that is not finite
  float wrong_last;     // the strings whose last scored position is wrong
  float was_wrong;      // 1 if the latest scored position was wrong, and otherwise 0

  // Counts the string's next position. Its loss has been multiplied by its weight already.
  void add(float weight, float position_loss, float weight_if_wrong, float weight_if_not_finite) {
    if (weight == 0.0f) return;
    // For the `weight` strings that are scored here, the previous position was not the last.
    wrong_last += weight_if_wrong - was_wrong * weight;
    was_wrong = weight_if_wrong > 0.0f;
    loss += position_loss;
    wrong_positions += weight_if_wrong;
    if (weight_if_wrong > wrong_strings) wrong_strings = weight_if_wrong;
    if (weight_if_not_finite > not_finite) not_finite = weight_if_not_finite;
  }
};

// Writes the logits, [strings, time, columns], with zeros past each string's length.
void compute_logits(const Model& model, const Batch& batch, float* logits);

// Writes one Errors for each string of the batch.
void compute_errors(const Model& model, const Batch& batch, Objective objective, Errors* errors);

// Returns the weighted mean loss over the positions and, for sigmoids, the columns. Writes its
// gradient, which has the size and the layout of the parameters.
float compute_loss_and_gradient(const Model& model, const Batch& batch, Objective objective,
                                float* gradient);

}  // namespace jflt
