"""Recurrent models over one-hot tokens. The LSTM, GRU and Elman layers are PyTorch's."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.layers import caching
from jflt.models.layers.dense import (
    EXACT,
    PYTORCH_LINEAR,
    Dense,
    DenseInit,
    Features,
    Initializer,
    LayerNorm,
    constant,
    one_hot,
    uniform,
)
from jflt.models.model import Model, Part, Stepper

States = tuple[Array, ...]  # The first is the output. Each has its features along its first axis.
_State = TypeVar("_State")


def unroll(
    module: nn.Module,
    step: Callable[[_State, Any], _State],
    initial: _State,
    x: Any,
    back_from: Int[Array, " batch"] | None = None,
    batch_axis: int = 1,
) -> _State:
    """Gives the state after each position, along a last axis.

    The state and `x` are any trees of arrays, and `x` has a last axis of time. Given the rows'
    lengths, it runs from each row's end to its start, over states with two axes, one of them the
    `batch_axis`.
    """
    if caching.current_step(module):
        drive = jax.tree.map(lambda own: own[..., 0], x)
        state = caching.advance(module, "states", lambda: initial, lambda s: step(s, drive))
        return jax.tree.map(lambda own: own[..., None], state)

    def scanned(state: _State, at: tuple[Any, Array]) -> tuple[_State, _State]:
        drive, position = at
        after = step(state, drive)
        if back_from is not None:
            is_real = jnp.expand_dims(position < back_from, 1 - batch_axis)
            after = jax.tree.map(lambda new, old: jnp.where(is_real, new, old), after, state)
        return after, after

    drives = jax.tree.map(lambda own: jnp.moveaxis(own, -1, 0), x)
    by_time = drives, jnp.arange(len(jax.tree.leaves(drives)[0]))
    _, tracks = jax.lax.scan(scanned, initial, by_time, reverse=back_from is not None)
    return jax.tree.map(lambda track: jnp.moveaxis(track, 0, -1), tracks)


class Layer(nn.Module):
    """Its further fields are filled in by name from the model's options."""

    width: int
    train: bool
    steps: ClassVar[bool] = False  # It keeps its past through `caching`, so it can decode by steps.

    def __call__(self, x: Features) -> Features:
        raise NotImplementedError


class _Stepped(Layer):
    gates: ClassVar[int]
    states: ClassVar[tuple[str, ...]] = ("hidden",)
    steps: ClassVar[bool] = True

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


class LstmLayer(_Stepped):
    """Hochreiter and Schmidhuber (1997), with a forget gate."""

    gates: ClassVar[int] = 4
    states: ClassVar[tuple[str, ...]] = ("hidden", "cell")

    @staticmethod
    def step(states: States, drive: Array, feedback: Array) -> States:
        write, keep, candidate, show = jnp.split(drive + feedback, 4)
        cell = nn.sigmoid(keep) * states[1] + nn.sigmoid(write) * jnp.tanh(candidate)
        return nn.sigmoid(show) * jnp.tanh(cell), cell


class GruLayer(_Stepped):
    """Cho et al. (2014). As in PyTorch, the reset gate acts after the hidden state's product."""

    gates: ClassVar[int] = 3

    def place_bias(self, driven: Features, bias: Array) -> tuple[Features, Array | float]:
        return driven, bias

    @staticmethod
    def step(states: States, drive: Array, feedback: Array) -> States:
        inputs, hidden = jnp.split(drive, 3), jnp.split(feedback, 3)
        reset, keep = (nn.sigmoid(inputs[gate] + hidden[gate]) for gate in range(2))
        return (keep * states[0] + (1 - keep) * jnp.tanh(inputs[2] + reset * hidden[2]),)


class ElmanLayer(_Stepped):
    """Elman (1990), with tanh."""

    gates: ClassVar[int] = 1

    @staticmethod
    def step(states: States, drive: Array, feedback: Array) -> States:
        return (jnp.tanh(drive + feedback),)


class DiagonalLayer(Layer):
    """h = a(x) h + b(x) for each feature, gated as in Mamba (Gu and Dao 2023).

    a is exp(-step) in [0, 1], or twice that less one, in [-1, 1] (Grazzi et al. 2025).
    """

    negative_eigenvalues: bool
    steps: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Features) -> Features:
        projected = Dense(4 * self.width, PYTORCH_LINEAR, name="input")(x)
        step, value, gate, skip = jnp.split(projected, 4)
        step = nn.softplus(step)
        kept = jnp.exp(-step)
        eigenvalues = 2 * kept - 1 if self.negative_eigenvalues else kept
        hidden = self._accumulate(eigenvalues, (1 - kept) * value)
        self.sow("intermediates", "eigenvalues", eigenvalues)
        self.sow("intermediates", "hidden", hidden)
        read = Dense(self.width, PYTORCH_LINEAR, name="out")(hidden * nn.silu(gate))
        return LayerNorm(constant(1.0), name="norm")(skip + read)

    def _accumulate(self, a: Features, b: Features) -> Features:
        """Outside training it takes the steps in order, as that is the rounding a proof covers."""
        if self.train:
            return jax.lax.associative_scan(_compose, (a, b), axis=2)[1]
        initial, drives = (jnp.zeros_like(b[..., 0]),), jnp.stack([a, b])
        return unroll(self, lambda h, ab: (ab[0] * h[0] + ab[1],), initial, drives)[0]


def _compose(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
    """Composes two maps h -> a h + b."""
    return later[0] * earlier[0], later[0] * earlier[1] + later[1]


class Recurrent(Model):
    d_model: int
    layers: int
    layer: Part[Layer]
    readout_bias: bool | None  # None leaves it on.

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        x = one_hot(tokens, self.vocabulary)
        for number in range(self.layers):
            own = self._told(number, tokens, lengths)
            x = self.layer(width=self.d_model, train=train, name=f"layer{number}", **own)(x)
        has_bias = self.readout_bias is not False
        logits = Dense(self.columns, DenseInit(uniform(0.1)), has_bias, name="readout")(x)
        return jnp.moveaxis(logits, 0, -1)

    def _told(self, number: int, tokens: Array, lengths: Array) -> dict[str, Any]:
        """Gives further fields for the layer with this number."""
        return {}

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        steps = self.layer.module.steps
        return caching.stepper_of(self, variables, *tokens.shape) if steps else None
