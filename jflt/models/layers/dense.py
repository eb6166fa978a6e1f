"""Dense and norm layers over activations laid out as [features, ...].

At these widths a trailing feature axis is too short to vectorise; with features first, XLA's inner
loops run over positions instead. Parameters have the usual shapes: kernels are [in, out].
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.layers.initializers import DenseInit, Initializer, constant

Features = Float[Array, "features batch time"]

EXACT = jax.lax.Precision.HIGHEST  # GPUs and TPUs would otherwise multiply with fewer bits
ACTIVATIONS = {"relu": nn.relu, "gelu": nn.gelu}  # Flax's GELU is the form with tanh.


def per_feature(vector: Array, x: Array) -> Array:
    """Gives `vector`, shaped to broadcast along the leading axes of `x`."""
    return vector.reshape(vector.shape + (1,) * (x.ndim - vector.ndim))


def project(kernel: Float[Array, "in out"], x: Float[Array, "in ..."]) -> Float[Array, "out ..."]:
    flat = jnp.matmul(kernel.T, x.reshape(len(x), -1), precision=EXACT)
    return flat.reshape(len(flat), *x.shape[1:])


def one_hot(tokens: Int[Array, "batch time"], vocabulary: int) -> Features:
    return jax.nn.one_hot(tokens, vocabulary, dtype=jnp.float32, axis=0)


class Dense(nn.Module):
    features: int
    initializers: DenseInit
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "in ..."]) -> Float[Array, "out ..."]:
        y = project(
            self.param("kernel", self.initializers.kernel, (len(x), self.features), len(x)), x
        )
        if self.use_bias:
            y += per_feature(
                self.param("bias", self.initializers.bias, (self.features,), len(x)), y
            )
        return y


def dense_function(
    module: nn.Module, name: str, inputs: int, outputs: int, initializers: DenseInit
) -> Callable[[Array], Array]:
    """Gives a dense layer as a plain function, which a `jax.lax.scan` may call."""

    def initial(key: Array) -> dict[str, Array]:
        keys = jax.random.split(key)
        return {
            "kernel": initializers.kernel(keys[0], (inputs, outputs), inputs),
            "bias": initializers.bias(keys[1], (outputs,), inputs),
        }

    own = module.param(name, initial)
    return lambda x: project(own["kernel"], x) + per_feature(own["bias"], x)


class TiedDense(nn.Module):
    """A dense layer whose kernel belongs to another."""

    use_bias: bool

    @nn.compact
    def __call__(self, kernel: Float[Array, "in out"], x: Features) -> Features:
        y = project(kernel, x)
        if self.use_bias:
            y += per_feature(self.param("bias", constant(0.0), (len(y),), len(x)), y)
        return y


def feed_forward(x: Features, hidden: int, initializers: DenseInit, activation: str) -> Features:
    """Its two layers belong to the module that calls it."""
    return Dense(len(x), initializers, name="ffn2")(
        ACTIVATIONS[activation](Dense(hidden, initializers, name="ffn1")(x))
    )


class LayerNorm(nn.Module):
    """With PyTorch's epsilon, which is ten times Flax's."""

    scale_init: Initializer

    @nn.compact
    def __call__(self, x: Features) -> Features:
        scale = self.param("scale", self.scale_init, (len(x),), len(x))
        bias = self.param("bias", constant(0.0), (len(x),), len(x))
        x -= x.mean(axis=0, keepdims=True)
        x *= jax.lax.rsqrt((x * x).mean(axis=0, keepdims=True) + 1e-5)
        return x * per_feature(scale, x) + per_feature(bias, x)
