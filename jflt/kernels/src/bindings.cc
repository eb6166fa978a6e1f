// Offers the kernel to XLA, after checking that every buffer has the shape it is read with.
#include <algorithm>
#include <exception>
#include <initializer_list>
#include <stdexcept>
#include <string>

#include "kernel.h"
#include "xla/ffi/api/ffi.h"

namespace jflt {
namespace {

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;
using Ints = ffi::Buffer<ffi::S32>;
using Bytes = ffi::Buffer<ffi::U8>;
using Numbers = ffi::Span<const int64_t>;

constexpr int64_t kAny = -1;

template <class Buffer>
void require_shape(const char* name, const Buffer& buffer, std::initializer_list<int64_t> shape) {
  const auto given = buffer.dimensions();
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kAny || size == wanted; };
  if (!std::equal(given.begin(), given.end(), shape.begin(), shape.end(), fits)) {
    throw std::invalid_argument(std::string("wrong shape for ") + name);
  }
}

Architecture read_architecture(Numbers sizes) {
  if (sizes.size() != 14) throw std::invalid_argument("an architecture has 14 sizes");
  const int64_t* next = sizes.begin();  // a braced list is evaluated from left to right
  const auto size = [&] { return static_cast<int>(*next++); };
  const auto flag = [&] { return size() != 0; };
  return {Family{size()}, size(),         size(), size(), size(), flag(), size(),
          size(),         Scheme{size()}, size(), flag(), flag(), flag(), flag()};
}

Model read_model(Floats parameters, Floats table, Numbers sizes, Numbers offsets) {
  const Architecture shape = read_architecture(sizes);
  require_shape("parameters", parameters, {kAny});
  require_shape("the table of positions", table, {kAny, shape.width});
  return {shape,
          {parameters.typed_data(), parameters.element_count(), offsets.begin(), offsets.size()},
          {table.typed_data(), static_cast<int>(table.dimensions()[0])}};
}

Batch read_inputs(Ints tokens, Ints lengths) {
  require_shape("tokens", tokens, {kAny, kAny});
  const int strings = static_cast<int>(tokens.dimensions()[0]);
  require_shape("lengths", lengths, {strings});
  const int time = static_cast<int>(tokens.dimensions()[1]);
  return {strings, time, tokens.typed_data(), lengths.typed_data(), nullptr, nullptr};
}

Batch read_batch(const Model& model, Ints tokens, Ints lengths, Bytes targets, Floats weights) {
  Batch batch = read_inputs(tokens, lengths);
  require_shape("targets", targets, {batch.strings, batch.time, model.architecture.columns});
  require_shape("weights", weights, {batch.strings, batch.time});
  batch.targets = targets.typed_data();
  batch.weights = weights.typed_data();
  return batch;
}

Loss read_loss(bool cross_entropy) {
  return cross_entropy ? Loss::kCrossEntropy : Loss::kSquaredError;
}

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

ffi::Error logits(Floats parameters, Floats table, Numbers sizes, Numbers offsets, Ints tokens,
                  Ints lengths, ffi::Result<Floats> out) {
  return guarded([&] {
    const Model model = read_model(parameters, table, sizes, offsets);
    const Batch batch = read_inputs(tokens, lengths);
    require_shape("logits", *out, {batch.strings, batch.time, model.architecture.columns});
    compute_logits(model, batch, out->typed_data());
  });
}

ffi::Error errors(Floats parameters, Floats table, Numbers sizes, Numbers offsets, Ints tokens,
                  Ints lengths, Bytes targets, Floats weights, bool cross_entropy,
                  ffi::Result<Floats> out) {
  return guarded([&] {
    const Model model = read_model(parameters, table, sizes, offsets);
    const Batch batch = read_batch(model, tokens, lengths, targets, weights);
    require_shape("errors", *out, {batch.strings, sizeof(Errors) / sizeof(float)});
    compute_errors(model, batch, read_loss(cross_entropy),
                   reinterpret_cast<Errors*>(out->typed_data()));
  });
}

ffi::Error loss_and_gradient(Floats parameters, Floats table, Numbers sizes, Numbers offsets,
                             Ints tokens, Ints lengths, Bytes targets, Floats weights,
                             bool cross_entropy, ffi::Result<Floats> loss,
                             ffi::Result<Floats> gradient) {
  return guarded([&] {
    const Model model = read_model(parameters, table, sizes, offsets);
    const Batch batch = read_batch(model, tokens, lengths, targets, weights);
    require_shape("the loss", *loss, {});
    require_shape("the gradient", *gradient, {parameters.dimensions()[0]});
    *loss->typed_data() =
        compute_loss_and_gradient(model, batch, read_loss(cross_entropy), gradient->typed_data());
  });
}

auto bind_inputs() {
  return ffi::Ffi::Bind()
      .Arg<Floats>()
      .Arg<Floats>()
      .Attr<Numbers>("sizes")
      .Attr<Numbers>("offsets")
      .Arg<Ints>()
      .Arg<Ints>();
}

auto bind_batch() { return bind_inputs().Arg<Bytes>().Arg<Floats>().Attr<bool>("cross_entropy"); }

}  // namespace
}  // namespace jflt

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_logits, jflt::logits, jflt::bind_inputs().Ret<jflt::Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_errors, jflt::errors, jflt::bind_batch().Ret<jflt::Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_loss_and_gradient, jflt::loss_and_gradient,
                              jflt::bind_batch().Ret<jflt::Floats>().Ret<jflt::Floats>());
#pragma GCC visibility pop
