"""RWKV-7 (Peng et al. 2025), which is `--model=rwkv7`.

It follows `RWKV-v7/train_temp` in `BlinkDL/RWKV-LM`, with the initial weights that the training
script there generates.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jflt.models.layers.dense import EXACT
from jflt.models.layers.initializers import Initializer, constant, uniform
from jflt.models.modern_rnns.across_time import delayed, recurrence
from jflt.models.modern_rnns.base import Block, ModernRnn
from jflt.models.modern_rnns.layers import (
    Norm,
    Stream,
    head_norm,
    learned,
    linear,
    merge_heads,
    split_heads,
    starting_at,
    unit_length,
)


def _orthogonal(gain: float) -> Initializer:
    return lambda key, shape, _: nn.initializers.orthogonal(gain)(key, shape, jnp.float32)


class Rwkv7Block(Block):
    """Each head keeps a matrix S, whose rows decay, and from which a key removes what it finds.

    Every projection reads its own mixture of this token's u and the last one's.

        r, k, v = W u;  rate = sigmoid(W W u + bias);  gate = W sigmoid(W u)
        decay = exp(-exp(-1/2) * sigmoid(W tanh(W u) + bias))
        v = v + (first layer's v - v) * sigmoid(W W u + bias)
        removal = unit_length(k * removal_gain);  k = k * (1 + (rate - 1) * rate_gain)
        S = decay[:, None] * S - outer(removal * rate, removal @ S) + outer(k, v)
        output = W(gate * (layer_norm(r @ S) + (r @ (k * bonus)) * v))

    The feed-forward network is W relu(W u) ** 2, on one more such mixture.

    Attributes:
        heads: The number of heads.
        gate_rank: The width between each two matrices in a row. None means the authors' 32, or a
            quarter of `d_model` if that is less.
        negative_eigenvalues: Whether the rate is doubled, and the removal is scaled by the decay.
            A step's eigenvalues then reach -1, where otherwise they stay above -0.46. This is the
            "extended" form of `Jellyfish042/RWKV_Othello`, which credits it to RWKV's author.
    """

    heads: int
    gate_rank: int | None
    negative_eigenvalues: bool

    @nn.compact
    def __call__(self, x: Stream, first_value: Stream | None) -> tuple[Stream, Stream]:  # type: ignore[override]
        """Takes and returns the residual stream together with the first layer's values."""
        if self.number == 0:
            x = self.norm("embedding_norm")(x)
        mixed, first_value = self._mix(self.norm("norm1")(x), first_value)
        return self.finish(x, mixed), first_value

    def _mix(self, u: Stream, first_value: Stream | None) -> tuple[Stream, Stream]:
        width, heads = self.d_model, self.heads
        change = delayed(self, "last_input", u) - u

        def mixture(name: str, power: float) -> Stream:
            return u + change * self._share_of_last(name, power * self._layers_left)

        # Biases start from a ramp over all features, and from a zigzag that each head repeats.
        ramp = np.linspace(0, 1, width)
        zigzag = np.tile(np.linspace(-1, 1, width // heads), heads)
        zigzag, tilt = zigzag * np.abs(zigzag), ramp - 0.5
        decay_bias = -5.5 + 6 * ramp ** (1 + self.depth**0.3) + 2.5 * zigzag

        query = linear(mixture("query", 0.2), "query", width, _orthogonal(1))
        key = linear(mixture("key", 0.7), "key", width, _orthogonal(0.1))
        for_value = mixture("value", 0.7)
        value = linear(for_value, "value", width, _orthogonal(1))
        if first_value is None:
            first_value = value
        else:
            value += (first_value - value) * self._gate(for_value, "residual", 0.73 - 0.4 * tilt)
        rate = self._gate(mixture("rate", 0.9), "rate", -0.19 + 0.3 * zigzag + 0.4 * tilt)
        if self.negative_eigenvalues:
            rate *= 2
        forgotten = self._gate(mixture("decay", 0.9), "decay", decay_bias, jnp.tanh)
        decay = self.show("decay", jnp.exp(-math.exp(-0.5) * forgotten))
        gate = self._low_rank(mixture("gate", 0.2), "gate", nn.sigmoid)

        removal = key * learned(self, "removal_gain", starting_at(0.71 - 0.1 * tilt), width)
        key *= 1 + (rate - 1) * learned(self, "rate_gain", constant(1.02), width)
        bonus = query * key * learned(self, "bonus", constant(-0.04), width)
        query, key, value, decay, rate, removal, bonus = (
            split_heads(x, heads) for x in (query, key, value, decay, rate, removal, bonus)
        )
        removal = unit_length(removal, 1e-24)  # PyTorch's `normalize` has a floor of 1e-12.
        removed = removal * rate * decay if self.negative_eigenvalues else removal * rate
        read = recurrence(self, query, key, value, decay=decay, a=removal, b=-removed)

        gain = ((self.number + 1) / self.layers) ** 0.7
        y = head_norm(self.show("hidden", read), "inner_norm", 64e-5, use_bias=True, gain=gain)
        y += merge_heads(bonus.sum(-1, keepdims=True) * value)
        return linear(y * gate, "out", width, constant(0.0)), first_value

    def feed_forward(self, u: Stream, hidden: int) -> Stream:
        change = delayed(self, "last_ffn_input", u) - u
        u += change * self._share_of_last("ffn", self._layers_left**4)
        widened = nn.relu(linear(u, "ffn1", hidden, _orthogonal(1)))
        return linear(widened * widened, "ffn2", self.d_model, constant(0.0))

    @property
    def _layers_left(self) -> float:
        """The share of the model's blocks that this one and the later ones make up."""
        return 1 - self.number / self.layers

    def _share_of_last(self, name: str, power: float) -> Array:
        """Makes the last token's share in a mixture. It starts at 1 - (feature / width)^power."""
        shares = 1 - (np.arange(self.d_model) / self.d_model) ** power
        return learned(self, f"{name}_mixture", starting_at(shares), self.d_model)

    def _low_rank(self, u: Stream, name: str, between: Callable[[Array], Array]) -> Stream:
        """Computes W between(W u) with two thin matrices, of which the first starts at zero."""
        width = self.d_model
        rank = self.gate_rank or min(32, math.ceil(width / 4))
        gain = 0.1 * math.sqrt(max(1, rank / width))
        down = self.param(f"{name}_down", constant(0.0), (width, rank), width)
        up = self.param(f"{name}_up", _orthogonal(gain), (rank, width), rank)
        narrow = between(jnp.tensordot(u, down, 1, precision=EXACT))
        return jnp.tensordot(narrow, up, 1, precision=EXACT)

    def _gate(
        self,
        u: Stream,
        name: str,
        initial_bias: np.ndarray,
        between: Callable[[Array], Array] = lambda x: x,
    ) -> Stream:
        """Computes sigmoid(W between(W u) + bias)."""
        bias = learned(self, f"{name}_bias", starting_at(initial_bias), self.d_model)
        return nn.sigmoid(self._low_rank(u, name, between) + bias)

    @staticmethod
    def norm(name: str) -> nn.Module:
        return Norm(1e-5, centred=True, use_bias=True, name=name)

    @staticmethod
    def embedding_init(d_model: int) -> Initializer:
        return uniform(1e-4)

    @staticmethod
    def readout_init(d_model: int) -> Initializer:
        def initial(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
            return _orthogonal(0.5 * math.sqrt(max(1, shape[1] / d_model)))(key, shape, fan_in)

        return initial


class Rwkv7(ModernRnn):
    """A stack of RWKV-7's blocks, which hands the first one's values to all the others."""

    def run_blocks(self, blocks: list[Any], x: Stream) -> Stream:
        first_value = None
        for block in blocks:
            x, first_value = block(x, first_value)
        return x

    @nn.nowrap
    def marked_no_decay(self, names: Sequence[str]) -> set[str]:
        """Picks the thin matrices, since the authors decay only the full ones."""
        return {name for name in names if name.endswith(("_down", "_up"))}
