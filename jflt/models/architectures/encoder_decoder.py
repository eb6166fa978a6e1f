"""The Transformer of Vaswani et al. (2017), which is `--model=encoder-decoder`.

Both halves are the `Transformer` of `transformer.py`. The encoder lacks its readout, and each layer
of the decoder also has a cross-attention to the encoder's output. `transducer.py` cuts a row into
what the two halves read.
"""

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
    """Attention in which each position of the answer sees the whole source, without positions.

    Attributes:
        source: The encoder's output, which gives the keys and the values.
        source_lengths: The number of tokens in each row's source.
    """

    source: Features
    source_lengths: Int[Array, " batch"]
    prefix: ClassVar[str] = "cross_"

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        return self._read_source(x, self.projection(len(x), "value"))

    def _read_source(self, x: Features, value: Dense) -> Attended:
        """Attends from `x` to the source, whose values the layer `value` computes."""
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
    """One sublayer in place of a decoder's self-attention and cross-attention (Zhang et al. 2019).

    To what it reads from the source, it adds the mean so far of the answer's values. Both use the
    same projection to values.
    """

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        value = self.projection(len(x), "value")
        attended = self._read_source(x, value)
        return attended._replace(mixed=attended.mixed + caching.running_mean(self, value(x)))


class Encoder(Transformer):
    """A Transformer that returns its last states, [d_model, batch, time], in place of logits."""

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Features:
        return self._states(tokens, lengths, train)


class Decoder(Transformer):
    """A causal Transformer whose layers also read the source.

    Attributes:
        cross: The cross-attention of each layer. It is None if the mixer is a `MergedAttention`.
    """

    cross: Part[CrossAttention] | None = None

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        return self._read_out(self._states(tokens, lengths, train, self.cross))


class EncoderDecoder(Transducer):
    """Joins the two halves. Each has separate embeddings, and counts its positions from 0.

    Attributes:
        heads: The number of attention heads.
        layers: The number of layers in each half.
        log_length: Whether cross-attention multiplies scores by the log of the source's length.
        merged_attention: Whether the decoder has `MergedAttention` in place of its two attentions.
        encoding: The encoder's class, with its fields.
        decoding: The decoder's class, with all fields but those that hold the source.
    """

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
