// Offers the functions of kernel.h to XLA, through its foreign function interface (FFI).
//
// `FusedEngine._call` in engine.py is the other side. Arrays arrive as buffers, and everything that
// is fixed at compile time arrives as named attributes. This file reads them into the structs of
// kernel.h, after checking that every buffer has the shape that it will be read with.
#include <algorithm>
#include <exception>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "kernel.h"
#include "xla/ffi/api/ffi.h"

namespace jflt {
namespace {

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;
using Ints = ffi::Buffer<ffi::S32>;
using Keys = ffi::Buffer<ffi::U32>;
using Targets = ffi::AnyBuffer;  // their type depends on the objective
using Numbers = ffi::Span<const int64_t>;

constexpr int64_t kAny = -1;

// Throws unless the buffer has this shape, in which kAny matches any size.
template <class Buffer>
void require_shape(const char* name, const Buffer& buffer, std::initializer_list<int64_t> shape) {
  const auto given = buffer.dimensions();
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kAny || size == wanted; };
  if (!std::equal(given.begin(), given.end(), shape.begin(), shape.end(), fits)) {
    throw std::invalid_argument(std::string("wrong shape for ") + name);
  }
}

// Gives the attribute with this name, and throws if it is missing or has another type.
template <class Value>
Value read_field(const ffi::Dictionary& fields, const char* name) {
  const auto value = fields.get<Value>(name);
  if (!value.has_value()) throw std::invalid_argument(std::string("no valid value for ") + name);
  return *value;
}

// Gives the value that is listed under this name, and throws if there is none.
template <class Enum>
Enum named(std::string_view name, std::initializer_list<std::pair<std::string_view, Enum>> values) {
  for (const auto& [known, value] : values) {
    if (known == name) return value;
  }
  throw std::invalid_argument("an unknown name: " + std::string(name));
}

Family read_family(std::string_view name) {
  return named<Family>(name, {{"transformer", Family::kTransformer},
                              {"lstm", Family::kLstm},
                              {"gru", Family::kGru},
                              {"elman", Family::kElman},
                              {"diagonal", Family::kDiagonal}});
}

Scheme read_scheme(std::string_view name) {
  return named<Scheme>(name, {{"added", Scheme::kAdded},
                              {"last_feature", Scheme::kLastFeature},
                              {"relative", Scheme::kRelative},
                              {"rotary", Scheme::kRotary},
                              {"alibi", Scheme::kAlibi},
                              {"shaw", Scheme::kShaw}});
}

Objective read_objective(const ffi::Dictionary& attributes) {
  const auto fields = read_field<ffi::Dictionary>(attributes, "objective");
  const Loss loss = named<Loss>(read_field<std::string_view>(fields, "loss"),
                                {{"squared_error", Loss::kSquaredError},
                                 {"cross_entropy", Loss::kCrossEntropy},
                                 {"softmax", Loss::kSoftmax}});
  return {loss, static_cast<float>(read_field<double>(fields, "smoothing"))};
}

Architecture read_architecture(const ffi::Dictionary& attributes) {
  const auto fields = read_field<ffi::Dictionary>(attributes, "architecture");
  const auto text = [&](const char* name) { return read_field<std::string_view>(fields, name); };
  const auto flag = [&](const char* name) { return read_field<bool>(fields, name); };
  const auto size = [&](const char* name) {
    return static_cast<int>(read_field<int64_t>(fields, name));
  };
  Architecture shape;
  shape.family = read_family(text("family"));
  shape.vocabulary = size("vocabulary");
  shape.columns = size("columns");
  shape.width = size("width");
  shape.layers = size("layers");
  shape.negative_eigenvalues = flag("negative_eigenvalues");
  shape.heads = size("heads");
  shape.ffn_width = size("ffn_width");
  shape.scheme = read_scheme(text("scheme"));
  shape.learned_rows = size("learned_rows");
  shape.causal = flag("causal");
  shape.pre_norm = flag("pre_norm");
  shape.log_length = flag("log_length");
  shape.gelu = flag("gelu");
  shape.scales_embedding = flag("scales_embedding");
  shape.roles = flag("roles");
  shape.released_slopes = flag("released_slopes");
  shape.dropout = read_field<double>(fields, "dropout");
  const auto tied_tokens = read_field<Numbers>(attributes, "tied_tokens");
  shape.tied_tokens.assign(tied_tokens.begin(), tied_tokens.end());
  return shape;
}

// The helpers are threads of XLA's pool. The calling thread counts as one of the "cores".
Helpers read_helpers(ffi::ThreadPool pool, const ffi::Dictionary& attributes) {
  const int64_t cores = std::min(read_field<int64_t>(attributes, "cores"), pool.num_threads());
  return {static_cast<int>(cores - 1),
          [pool](std::function<void()> task) mutable { pool.Schedule(std::move(task)); }};
}

// An empty `drawn` or `keys` means that no positions were drawn, or that there is no dropout.
Model read_model(ffi::ThreadPool pool, Floats parameters, Floats table, Ints drawn, Keys keys,
                 ffi::Dictionary attributes, Ints tokens) {
  const Architecture shape = read_architecture(attributes);
  const auto offsets = read_field<Numbers>(attributes, "offsets");
  require_shape("parameters", parameters, {kAny});
  require_shape("the table of positions", table, {kAny, shape.width});
  const bool is_drawn = drawn.element_count() > 0;
  if (is_drawn && drawn.element_count() != tokens.element_count()) {
    throw std::invalid_argument("the drawn positions do not fit the batch");
  }
  const bool drops = keys.element_count() > 0;
  if (drops) require_shape("the keys of dropout", keys, {1 + 2 * int64_t{shape.layers}, 2});
  return {shape,
          {parameters.typed_data(), parameters.element_count(), offsets.begin(), offsets.size()},
          {table.typed_data(), static_cast<int>(table.dimensions()[0]),
           is_drawn ? drawn.typed_data() : nullptr},
          drops ? keys.typed_data() : nullptr,
          read_helpers(pool, attributes)};
}

// Gives a batch without targets and weights, which is enough for logits.
Batch read_inputs(Ints tokens, Ints lengths) {
  require_shape("tokens", tokens, {kAny, kAny});
  const int strings = static_cast<int>(tokens.dimensions()[0]);
  require_shape("lengths", lengths, {strings});
  const int time = static_cast<int>(tokens.dimensions()[1]);
  return {strings, time, tokens.typed_data(), lengths.typed_data()};
}

// Gives a whole batch. A softmax's target is a column's number, and sigmoids have a byte each.
Batch read_batch(const Model& model, Loss loss, Ints tokens, Ints lengths, Targets targets,
                 Floats weights) {
  Batch batch = read_inputs(tokens, lengths);
  const bool is_softmax = loss == Loss::kSoftmax;
  if (targets.element_type() != (is_softmax ? ffi::S32 : ffi::U8)) {
    throw std::invalid_argument("wrong type for targets");
  }
  const int columns = is_softmax ? 1 : model.architecture.columns;
  require_shape("targets", targets, {batch.strings, batch.time, columns});
  require_shape("weights", weights, {batch.strings, batch.time});
  if (is_softmax) {
    batch.classes = targets.typed_data<int32_t>();
  } else {
    batch.targets = targets.typed_data<uint8_t>();
  }
  batch.weights = weights.typed_data();
  return batch;
}

// Calls `work`, and turns what it throws into an error that JAX raises in Python.
template <class Work>
ffi::Error guarded(Work&& work) {
  try {
    work();
    return ffi::Error::Success();
  } catch (const std::invalid_argument& error) {
    return ffi::Error::InvalidArgument(std::string("jflt kernel: ") + error.what());
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "jflt kernel: out of memory");
  }
}

// The three handlers follow. Their arguments are in the order that `bind_inputs` declares.
ffi::Error logits(ffi::ThreadPool pool, Floats parameters, Floats table, Ints drawn, Keys keys,
                  ffi::Dictionary attributes, Ints tokens, Ints lengths, ffi::Result<Floats> out) {
  return guarded([&] {
    const Model model = read_model(pool, parameters, table, drawn, keys, attributes, tokens);
    const Batch batch = read_inputs(tokens, lengths);
    require_shape("logits", *out, {batch.strings, batch.time, model.architecture.columns});
    compute_logits(model, batch, out->typed_data());
  });
}

ffi::Error errors(ffi::ThreadPool pool, Floats parameters, Floats table, Ints drawn, Keys keys,
                  ffi::Dictionary attributes, Ints tokens, Ints lengths, Targets targets,
                  Floats weights, ffi::Result<Floats> out) {
  return guarded([&] {
    const Model model = read_model(pool, parameters, table, drawn, keys, attributes, tokens);
    const Objective objective = read_objective(attributes);
    const Batch batch = read_batch(model, objective.loss, tokens, lengths, targets, weights);
    require_shape("errors", *out, {batch.strings, sizeof(Errors) / sizeof(float)});
    compute_errors(model, batch, objective, reinterpret_cast<Errors*>(out->typed_data()));
  });
}

ffi::Error loss_and_gradient(ffi::ThreadPool pool, Floats parameters, Floats table, Ints drawn,
                             Keys keys, ffi::Dictionary attributes, Ints tokens, Ints lengths,
                             Targets targets, Floats weights, ffi::Result<Floats> loss,
                             ffi::Result<Floats> gradient) {
  return guarded([&] {
    const Model model = read_model(pool, parameters, table, drawn, keys, attributes, tokens);
    const Objective objective = read_objective(attributes);
    const Batch batch = read_batch(model, objective.loss, tokens, lengths, targets, weights);
    require_shape("the loss", *loss, {});
    require_shape("the gradient", *gradient, {parameters.dimensions()[0]});
    *loss->typed_data() =
        compute_loss_and_gradient(model, batch, objective, gradient->typed_data());
  });
}

// Declares the arguments that all handlers take: XLA's threads, the parameters, the table of
// positions, the drawn positions, dropout's keys, the attributes, the tokens and the lengths.
auto bind_inputs() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::ThreadPool>()
      .Arg<Floats>()
      .Arg<Floats>()
      .Arg<Ints>()
      .Arg<Keys>()
      .Attrs()
      .Arg<Ints>()
      .Arg<Ints>();
}

// Adds the targets and the weights.
auto bind_batch() { return bind_inputs().Arg<Targets>().Arg<Floats>(); }

}  // namespace
}  // namespace jflt

// These are the only symbols that the library exports. engine.py looks them up by name.
#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_logits, jflt::logits, jflt::bind_inputs().Ret<jflt::Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_errors, jflt::errors, jflt::bind_batch().Ret<jflt::Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_loss_and_gradient, jflt::loss_and_gradient,
                              jflt::bind_batch().Ret<jflt::Floats>().Ret<jflt::Floats>());
#pragma GCC visibility pop
