"""The two cells of the Evolved Transformer (So et al. 2019), which a search found."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from jflt.models.architectures.transformer import Block
from jflt.models.layers.convolution import Convolution, Depthwise
from jflt.models.layers.dense import Dense, Features, LayerNorm, feed_forward

_MOST_DOUBLED_HEADS = 16


def _padded_sum(*branches: Features) -> Features:
    """A narrower branch is 0 in the features that it lacks."""
    width = max(map(len, branches))
    return sum(jnp.pad(x, ((0, width - len(x)), (0, 0), (0, 0))) for x in branches)  # type: ignore[return-value]


class Cell(Block):
    """It is the decoder's cell if its attention is causal, and else the encoder's."""

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        is_decoder = self.mixer.module.causal
        for name, branch in (self._decoder if is_decoder else self._encoder)(len(x), lengths):
            x = self._apply(branch, x, f"{name}_norm")
        self.sow("intermediates", "output", x)
        return x

    def _encoder(self, width: int, lengths: Array) -> list[tuple[str, Callable[[Array], Array]]]:
        design, half = self.design, max(1, width // 2)

        def gated(h: Features) -> Features:
            return self._dense(width, "gated")(h) * nn.sigmoid(self._dense(width, "gate")(h))

        def convolved(h: Features) -> Features:
            left = self._dense(design.d_ffn, "left")(h)
            right = Convolution(3, half, design.preset.ffn, name="right")(h, lengths)
            joined = self._norm("joined_norm")(_padded_sum(nn.relu(left), nn.relu(right)))
            return _padded_sum(jnp.zeros_like(h), self._separable(joined, 9, half, "last", lengths))

        return [
            ("gated", gated),
            ("convolved", convolved),
            ("attention", lambda h: self.mixer(design=design, name="attention")(h, lengths)),
            ("ffn", lambda h: feed_forward(h, design.d_ffn, design.preset.ffn, "relu")),
        ]

    def _decoder(self, width: int, lengths: Array) -> list[tuple[str, Callable[[Array], Array]]]:
        design, cross = self.design, self.cross

        def first(h: Features) -> Features:
            doubled = dataclasses.replace(design, heads=self._doubled_heads(width))
            own = self.mixer(design=doubled, name="first_attention")(h, lengths)
            if cross:
                own += cross(design=design, name="cross_first_attention")(h, lengths)
            return own

        def convolved(h: Features) -> Features:
            left = nn.relu(self._separable(h, 11, 2 * width, "left"))
            right = self._separable(h, 7, max(1, width // 2), "right")
            joined = self._norm("joined_norm")(_padded_sum(left, right))
            return self._separable(joined, 7, width, "last")

        def ffn(h: Features) -> Features:
            hidden = nn.swish(self._dense(design.d_ffn, "ffn1")(h))
            return self._dense(width, "ffn2")(self._norm("hidden_norm")(hidden))

        branches = [
            ("first", first),
            ("convolved", convolved),
            ("attention", lambda h: self.mixer(design=design, name="attention")(h, lengths)),
        ]
        if cross:
            reading = cross(design=design, name="cross_attention")
            branches.append(("cross", lambda h: reading(h, lengths)))
        return [*branches, ("ffn", ffn)]

    def _doubled_heads(self, width: int) -> int:
        """The heads stay as they are unless each would get a whole number of features, above 1."""
        heads = self.design.heads
        doubled = max(heads, min(2 * heads, _MOST_DOUBLED_HEADS))
        return doubled if width % doubled == 0 and width > doubled else heads

    def _separable(
        self, x: Features, size: int, features: int, name: str, lengths: Array | None = None
    ) -> Features:
        return self._dense(features, name)(Depthwise(size, name=f"{name}_filters")(x, lengths))

    def _dense(self, features: int, name: str) -> Dense:
        return Dense(features, self.design.preset.ffn, name=name)

    def _norm(self, name: str) -> LayerNorm:
        return LayerNorm(self.design.preset.norm_scale, name=name)
