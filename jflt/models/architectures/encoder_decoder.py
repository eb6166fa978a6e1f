"""The Transformer of Vaswani et al. (2017), with the merged attention of Zhang et al. (2019)."""

from typing import ClassVar

import flax.linen as nn
from jaxtyping import Array, Float, Int

from jflt.models import caching
from jflt.models.architectures.transducer import Transducer
from jflt.models.architectures.transformer import Transformer
from jflt.models.attention import softmax
from jflt.models.attention.base import Attended, Attention
from jflt.models.layers.dense import Dense, Features
from jflt.models.model import Model, Part
from jflt.models.positions.base import Products


class CrossAttention(Attention):
    """Each position sees the whole source, and no distance to it."""

    source: Features
    source_lengths: Int[Array, " batch"]
    prefix: ClassVar[str] = "cross_"

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        return self._read_source(x, self.projection(len(x), "value"))

    def _read_source(self, x: Features, value: Dense) -> Attended:
        keys, values = caching.once(
            self,
            "source",
            lambda: (
                self.split_heads(self.project(self.source, "key")),
                self.split_heads(value(self.source)),
            ),
        )
        queries, ends = (
            self.split_heads(self.project(x, "query")),
            self.source_lengths[:, None, None],
        )
        rule = softmax.Rule(Products(), lambda _: (0, ends), self.log_length)
        mixed = rule.attend(queries, keys, values, 0).reshape(x.shape)
        return Attended(mixed, None, lambda: rule.weights(queries, keys, 0))


class MergedAttention(CrossAttention):
    """Adds the mean so far of the answer's own values, in place of a self-attention."""

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        value = self.projection(len(x), "value")
        attended = self._read_source(x, value)
        return attended._replace(mixed=attended.mixed + caching.running_mean(self, value(x)))


class Encoder(Transformer):
    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Features:
        return self._states(tokens, lengths, train)


class Decoder(Transformer):
    cross: Part[CrossAttention] | None = None

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        return self._read_out(self._states(tokens, lengths, train, self.cross))


class EncoderDecoder(Transducer):
    """The two stacks have their own embeddings, and each counts its positions from 0."""

    heads: int
    layers: int
    log_length: bool
    merged_attention: bool
    encoding: Part[Encoder]
    decoding: Part[Decoder]

    @property
    def attention_maps(self) -> int:
        return self.heads * self.layers * (2 if self.merged_attention else 3)

    @nn.nowrap
    def encoder(self) -> nn.Module:
        return self.encoding(name="encoder")

    @nn.nowrap
    def decoder(self, encoded: Features, source_lengths: Int[Array, " batch"]) -> Model:
        fields = {
            "source": encoded,
            "source_lengths": source_lengths,
            "log_length": self.log_length,
        }
        if self.merged_attention:
            return self.decoding(mixer=Part.of(MergedAttention, fields), name="decoder")
        return self.decoding(cross=Part.of(CrossAttention, fields), name="decoder")
