// Offers the functions of recurrence.h and layers.h to XLA, through its foreign function interface.
//
// kernel.py is the other side. Every buffer has four axes, and one that is empty stands for an
// array that was left out. The Python side has checked that the shapes fit each other.
#include <new>

#include "layers.h"
#include "recurrence.h"
#include "xla/ffi/api/ffi.h"

namespace jflt {
namespace {

namespace ffi = xla::ffi;
using In = ffi::BufferR4<ffi::F32>;
using Out = ffi::Result<In>;

// Reads a buffer [batch, time, heads, features].
Array sequence(const In& buffer) {
  if (buffer.element_count() == 0) return {};
  const auto shape = buffer.dimensions();
  return {buffer.typed_data(), shape[1], shape[2], shape[3]};
}

// Reads a buffer [batch, heads, keys, values].
Array state(const In& buffer) {
  if (buffer.element_count() == 0) return {};
  const auto shape = buffer.dimensions();
  return {buffer.typed_data(), 1, shape[1], shape[2] * shape[3]};
}

Arguments arguments(In q, In k, In v, In decay, In a, In b, In rate, In first) {
  return {sequence(q), sequence(k), sequence(v),    sequence(decay),
          sequence(a), sequence(b), sequence(rate), state(first)};
}

// An exception must not reach XLA.
template <class Work>
ffi::Error guarded(Work work) {
  try {
    work();
    return ffi::Error::Success();
  } catch (const std::bad_alloc&) {
    return ffi::Error(ffi::ErrorCode::kResourceExhausted, "the recurrence kernel: out of memory");
  }
}

ffi::Error run_forward(In q, In k, In v, In decay, In a, In b, In rate, In first, Out out,
                       Out last) {
  return guarded([&] {
    forward(v.dimensions()[0], arguments(q, k, v, decay, a, b, rate, first),
            {sequence(*out), state(*last)});
  });
}

ffi::Error run_backward(In q, In k, In v, In decay, In a, In b, In rate, In first, In d_out,
                        In d_last, Out d_q, Out d_k, Out d_v, Out d_decay, Out d_a, Out d_b,
                        Out d_rate, Out d_first) {
  return guarded([&] {
    backward(v.dimensions()[0], arguments(q, k, v, decay, a, b, rate, first),
             {sequence(d_out), state(d_last)},
             arguments(*d_q, *d_k, *d_v, *d_decay, *d_a, *d_b, *d_rate, *d_first));
  });
}

// Declares the eight arguments that both of the recurrence's handlers begin with.
auto bind_arguments() {
  return ffi::Ffi::Bind()
      .Arg<In>()
      .Arg<In>()
      .Arg<In>()
      .Arg<In>()
      .Arg<In>()
      .Arg<In>()
      .Arg<In>()
      .Arg<In>();
}

auto bind_forward() { return bind_arguments().Ret<In>().Ret<In>(); }

auto bind_backward() {
  auto inputs = bind_arguments().Arg<In>().Arg<In>();
  return std::move(inputs)
      .Ret<In>()
      .Ret<In>()
      .Ret<In>()
      .Ret<In>()
      .Ret<In>()
      .Ret<In>()
      .Ret<In>()
      .Ret<In>();
}

Layer layer(In x, In weights, In bias) { return {sequence(x), sequence(weights), sequence(bias)}; }

ffi::Error run_convolution(In x, In weights, In bias, Out y, bool silu) {
  return guarded([&] { convolve(x.dimensions()[0], layer(x, weights, bias), silu, sequence(*y)); });
}

ffi::Error run_convolution_backward(In x, In weights, In bias, In dy, Out dx, Out d_weights,
                                    Out d_bias, bool silu) {
  return guarded([&] {
    convolve_backward(x.dimensions()[0], layer(x, weights, bias), silu, sequence(dy),
                      layer(*dx, *d_weights, *d_bias));
  });
}

ffi::Error run_norm(In x, In gain, In bias, Out y, float epsilon, bool centred) {
  return guarded([&] {
    normalize(x.dimensions()[0], layer(x, gain, bias), {epsilon, centred}, sequence(*y));
  });
}

ffi::Error run_norm_backward(In x, In gain, In bias, In dy, Out dx, Out d_gain, Out d_bias,
                             float epsilon, bool centred) {
  return guarded([&] {
    normalize_backward(x.dimensions()[0], layer(x, gain, bias), {epsilon, centred}, sequence(dy),
                       layer(*dx, *d_gain, *d_bias));
  });
}

// These two declare the buffers of either layer. Its options follow them.
auto bind_layer() { return ffi::Ffi::Bind().Arg<In>().Arg<In>().Arg<In>().Ret<In>(); }

auto bind_layer_backward() {
  return ffi::Ffi::Bind().Arg<In>().Arg<In>().Arg<In>().Arg<In>().Ret<In>().Ret<In>().Ret<In>();
}

}  // namespace
}  // namespace jflt

// These are the only symbols that the library exports. kernel.py lists them by name.
#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_recurrence_forward, jflt::run_forward, jflt::bind_forward());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_recurrence_backward, jflt::run_backward, jflt::bind_backward());
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_convolution_forward, jflt::run_convolution,
                              jflt::bind_layer().Attr<bool>("silu"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_convolution_backward, jflt::run_convolution_backward,
                              jflt::bind_layer_backward().Attr<bool>("silu"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(jflt_norm_forward, jflt::run_norm,
                              jflt::bind_layer().Attr<float>("epsilon").Attr<bool>("centred"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    jflt_norm_backward, jflt::run_norm_backward,
    jflt::bind_layer_backward().Attr<float>("epsilon").Attr<bool>("centred"));
#pragma GCC visibility pop
