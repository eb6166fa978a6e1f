// What the kernel computes, free of XLA. Bad arguments throw std::invalid_argument.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace jflt {

enum class Family { kTransformer, kLstm, kGru, kElman, kDiagonal };
enum class Scheme { kAdded, kLastFeature, kRelative, kRotary, kAlibi, kShaw };

struct Architecture {
  Family family;
  int vocabulary, columns, width, layers;
  bool negative_eigenvalues;  // of the diagonal recurrence; the rest is a Transformer's
  int heads, ffn_width;
  Scheme scheme;
  int learned_rows;  // of the learned table of positions or distances, if there is one
  bool causal, pre_norm, log_length, gelu;
  bool scales_embedding;  // by the root of the width
  bool roles;             // tensor-product attention
  bool released_slopes;   // of ALiBi
  double dropout;
  std::vector<int64_t> tied_tokens;  // if there are any, their embeddings are the readout's columns
};

// Where each tensor starts in `values`, in the order that the model reads them; -1 if absent.
struct Parameters {
  const float* values;
  size_t size;
  const int64_t* offsets;
  size_t tensors;
};

// [rows, width], not trained: what is added to the input at each position, repeating; or what
// relative or rotary attention needs for each distance or position. Without the causal mask,
// distance 0 is in the middle row, as it is in Shaw's tables.
struct PositionTable {
  const float* values;
  int rows;
  const int32_t*
      drawn;  // [strings, time] or null: which row, of this or the learned table, is added
};

// Other threads that may share a batch's packs. `start` runs a task on one, sooner or later.
struct Helpers {
  int count = 0;
  std::function<void(std::function<void()>)> start;
};

struct Model {
  Architecture architecture;
  Parameters parameters;
  PositionTable table;
  const uint32_t* dropout_keys = nullptr;  // [1 + 2 layers, 2]: for the input and each sublayer
  Helpers helpers = {};
};

struct Batch {
  int strings, time;
  const int32_t* tokens;   // [strings, time]
  const int32_t* lengths;  // [strings]
  // Logits need none of the rest.
  const uint8_t* targets = nullptr;  // [strings, time, columns], for sigmoids
  const int32_t* classes = nullptr;  // [strings, time], for a softmax
  const float* weights = nullptr;    // [strings, time]
};

// The first two are of a sigmoid in each column.
enum class Loss { kSquaredError, kCrossEntropy, kSoftmax };

struct Objective {
  Loss loss;
  float smoothing;  // the share of a softmax's target that is spread over all columns
};

// Sums over one string's positions, each counted by its weight.
struct Errors {
  float loss;
  float wrong_positions;
  float wrong_strings;  // the greatest weight of a wrong position
  float not_finite;     // the greatest weight of a position with a logit that is not finite

  void add(float position_loss, float weight_if_wrong, float weight_if_not_finite) {
    loss += position_loss;
    wrong_positions += weight_if_wrong;
    if (weight_if_wrong > wrong_strings) wrong_strings = weight_if_wrong;
    if (weight_if_not_finite > not_finite) not_finite = weight_if_not_finite;
  }
};

// [strings, time, columns], with zeros past each length.
void compute_logits(const Model& model, const Batch& batch, float* logits);

// One Errors for each string.
void compute_errors(const Model& model, const Batch& batch, Objective objective, Errors* errors);

// The weighted mean loss over positions and, for sigmoids, columns.
float compute_loss_and_gradient(const Model& model, const Batch& batch, Objective objective,
                                float* gradient);

}  // namespace jflt
