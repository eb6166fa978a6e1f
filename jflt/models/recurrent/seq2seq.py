"""The LSTM encoder-decoder of Sutskever et al. (2014), over one-hot tokens."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.architectures.transducer import Transducer
from jflt.models.attention.additive import AttendingDecoder, BidirectionalEncoder
from jflt.models.layers.dense import Dense, DenseInit, Initializer, one_hot, uniform
from jflt.models.model import Model
from jflt.models.recurrent.rnn import LstmLayer, States

_INITIAL = uniform(0.08)


class _Lstm(LstmLayer):
    train: bool = False  # An LSTM trains as it predicts.

    @property
    def initializer(self) -> Initializer:
        return _INITIAL


class _Encoder(nn.Module):
    """Reads the source from its end, and gives each layer's last states."""

    vocabulary: int
    d_model: int
    layers: int

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> tuple[States, ...]:
        x, last = one_hot(tokens, self.vocabulary), []
        for number in range(self.layers):
            x, cell = _Lstm(self.d_model, name=f"layer{number}").tracks(x, back_from=lengths)
            last.append((x[..., 0], cell[..., 0]))
        return tuple(last)


class _Decoder(Model):
    readout_bias: bool
    initial: tuple[States, ...]

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        x = one_hot(tokens, self.vocabulary)
        for number, states in enumerate(self.initial):
            x, _ = _Lstm(len(states[0]), name=f"layer{number}").tracks(x, states)
        logits = Dense(self.columns, DenseInit(_INITIAL), self.readout_bias, name="readout")(x)
        return jnp.moveaxis(logits, 0, -1)


class Seq2Seq(Transducer):
    """With `attention`, it is the model of Bahdanau et al. (2015)."""

    d_model: int
    layers: int
    attention: bool
    readout_bias: bool | None  # None leaves it on.

    @property
    def attention_maps(self) -> int:
        return int(self.attention)

    @nn.nowrap
    def encoder(self) -> nn.Module:
        kind = BidirectionalEncoder if self.attention else _Encoder
        return kind(self.vocabulary, self.d_model, self.layers, name="encoder")

    @nn.nowrap
    def decoder(self, encoded: Any, source_lengths: Int[Array, " batch"]) -> Model:
        sizes = self.vocabulary, self.columns, self.max_length, self.readout_bias is not False
        if self.attention:
            return AttendingDecoder(*sizes, encoded, source_lengths, name="decoder")
        return _Decoder(*sizes, encoded, name="decoder")
