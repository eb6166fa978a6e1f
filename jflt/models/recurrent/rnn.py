"""Recurrent models over one-hot tokens. The LSTM, GRU and Elman layers are PyTorch's."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jflt.models.layers.dense import EXACT, Dense, Features
from jflt.models.layers.initializers import (
    DenseInit,
    Initializer,
    uniform,
)
from jflt.models.recurrent.base import Layer, States, unroll


class GatedLayer(Layer):
    gates: ClassVar[int]
    states: ClassVar[tuple[str, ...]] = ("hidden",)
    uses_cache: ClassVar[bool] = True

    @property
    def initializer(self) -> Initializer:
        return uniform(1 / math.sqrt(self.width))

    @staticmethod
    def step(states: States, drive: Array, feedback: Array) -> States:
        """Moves one row. `drive` is linear in the input and `feedback` in the last output."""
        raise NotImplementedError

    def place_bias(self, driven: Features, bias: Array) -> tuple[Features, Array | float]:
        """Shares the bias out. Where the gates add input and feedback, it leaves the loop."""
        return driven + bias[:, None, None], 0.0

    def __call__(self, x: Features) -> Features:
        return self.tracks(x)[0]

    @nn.compact
    def tracks(
        self, x: Features, initial: States = (), back_from: Int[Array, " batch"] | None = None
    ) -> States:
        """Gives each of its states at every position. They start at 0 unless they are given."""
        width, init = self.width, self.initializer
        driven = Dense(self.gates * width, DenseInit(init, init), name="input")(x)
        kernel = self.param("hidden_kernel", init, (width, len(driven)), width)
        # Often redundant, but an adaptive optimiser moves two biases twice as far as one.
        driven, bias = self.place_bias(
            driven, self.param("hidden_bias", init, (len(driven),), width)
        )

        # Within a step the batch comes first, which halves the time of a wide product on a CPU.
        @jax.vmap
        def step(states: States, drive: Array) -> States:
            return self.step(states, drive, jnp.matmul(states[0], kernel, precision=EXACT) + bias)

        start = initial or (jnp.zeros((width, x.shape[1]), x.dtype),) * len(self.states)
        start = tuple(state.T for state in start)
        by_row = unroll(self, step, start, driven.swapaxes(0, 1), back_from, batch_axis=0)
        tracks = tuple(track.swapaxes(0, 1) for track in by_row)
        for name, track in zip(self.states, tracks, strict=True):
            self.sow("intermediates", name, track)
        return tracks


class LstmLayer(GatedLayer):
    """Hochreiter and Schmidhuber (1997), with a forget gate."""

    gates: ClassVar[int] = 4
    states: ClassVar[tuple[str, ...]] = ("hidden", "cell")

    @staticmethod
    def step(states: States, drive: Array, feedback: Array) -> States:
        write, keep, candidate, show = jnp.split(drive + feedback, 4)
        cell = nn.sigmoid(keep) * states[1] + nn.sigmoid(write) * jnp.tanh(candidate)
        return nn.sigmoid(show) * jnp.tanh(cell), cell


class GruLayer(GatedLayer):
    """Cho et al. (2014). As in PyTorch, the reset gate acts after the hidden state's product."""

    gates: ClassVar[int] = 3

    def place_bias(self, driven: Features, bias: Array) -> tuple[Features, Array | float]:
        return driven, bias

    @staticmethod
    def step(states: States, drive: Array, feedback: Array) -> States:
        inputs, hidden = jnp.split(drive, 3), jnp.split(feedback, 3)
        reset, keep = (nn.sigmoid(inputs[gate] + hidden[gate]) for gate in range(2))
        return (keep * states[0] + (1 - keep) * jnp.tanh(inputs[2] + reset * hidden[2]),)


class ElmanLayer(GatedLayer):
    """Elman (1990), with tanh."""

    gates: ClassVar[int] = 1

    @staticmethod
    def step(states: States, drive: Array, feedback: Array) -> States:
        return (jnp.tanh(drive + feedback),)
