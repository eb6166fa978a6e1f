"""The LSTM baseline, as PyTorch defines it, over one-hot tokens."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.layers import Dense, DenseInit, Features, project, uniform

_Carry = tuple[Array, Array]  # output and cell, each [width, batch]


class LstmLayer(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Features) -> Features:
        width, draw = self.width, uniform(1 / math.sqrt(self.width))
        driven = Dense(4 * width, DenseInit(draw, draw), name="input")(x)
        kernel = self.param("hidden_kernel", draw, (width, 4 * width), width)
        # Redundant, but an adaptive optimiser moves two biases twice as far as one.
        driven += self.param("hidden_bias", draw, (4 * width,), width)[:, None, None]

        def step(carry: _Carry, drive: Array) -> tuple[_Carry, _Carry]:
            output, cell = carry
            write, keep, candidate, show = jnp.split(drive + project(kernel, output), 4)
            cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
            output = nn.sigmoid(show) * jnp.tanh(cell)
            return (output, cell), (output, cell)

        zeros = jnp.zeros((width, x.shape[1]), x.dtype)
        _, by_time = jax.lax.scan(step, (zeros, zeros), jnp.moveaxis(driven, -1, 0))
        outputs, cells = (jnp.moveaxis(states, 0, -1) for states in by_time)
        self.sow("intermediates", "hidden", outputs)
        self.sow("intermediates", "cell", cells)
        return outputs


class Lstm(nn.Module):
    vocabulary: int
    columns: int
    d_model: int
    layers: int
    readout_bias: bool = True

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        x = jax.nn.one_hot(tokens, self.vocabulary, dtype=jnp.float32, axis=0)
        for layer in range(self.layers):
            x = LstmLayer(self.d_model, name=f"layer{layer}")(x)
        logits = Dense(self.columns, DenseInit(uniform(0.1)), self.readout_bias, name="readout")(x)
        return jnp.moveaxis(logits, 0, -1)
