"""Multi-head self-attention: causal, bidirectional, with roles, or over segments."""

import dataclasses
import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jflt.models.attention import softmax
from jflt.models.layers import caching
from jflt.models.layers.dense import Dense, Features
from jflt.models.layers.presets import Preset
from jflt.models.model import Part
from jflt.models.positions.absolute import Heads, Products, Scheme, Scores, as_they_are


@dataclasses.dataclass(frozen=True)
class Design:
    """What the parts of one layer are built from."""

    heads: int
    d_ffn: int
    scheme: Part[Scheme]
    preset: Preset
    layer: int = 0


class Mixer(nn.Module):
    """The part of a layer that moves information between positions.

    Its further fields are filled in by name from the model's options.
    """

    design: Design
    causal: ClassVar[bool] = True
    steps: ClassVar[bool] = False  # It keeps its past through `caching`, so it can decode by steps.

    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        raise NotImplementedError


class Attended(NamedTuple):
    mixed: Features
    values: Features | None  # They are given if they lie at the queries' positions.
    weights: Callable[[], Scores]  # quadratic in memory, so computed only when asked for


def up_to_itself(queries: Array) -> tuple[int, Array]:
    return 0, queries + 1


def whole_rows(lengths: Int[Array, " batch"]) -> softmax.Reach:
    ends = jnp.maximum(lengths, 1)[:, None, None]  # Rows that only fill a batch are empty.
    return lambda _: (0, ends)


class Attention(Mixer):
    """Scaled dot-product attention. A subclass says in `attend` what each query sees."""

    log_length: bool
    prefix: ClassVar[str] = ""  # of the names that it sows, unless its own name has one

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        preset, attended = self.design.preset, self.attend(x, lengths)
        output = Dense(len(x), preset.out, preset.attention_bias, name="out")(attended.mixed)
        if self.is_mutable_collection("intermediates"):
            prefix = str(self.name).removesuffix("attention") or self.prefix
            self.sow("intermediates", f"{prefix}attention_weights", attended.weights())
            if attended.values is not None:
                self.sow("intermediates", f"{prefix}values", attended.values)
            self.sow("intermediates", f"{prefix}attention_output", output)
        return output

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        raise NotImplementedError

    def _projection(self, width: int, name: str) -> Dense:
        preset = self.design.preset
        return Dense(width, preset.query_key_value, preset.attention_bias, name=name)

    def _project(self, x: Features, name: str) -> Features:
        return self._projection(len(x), name)(x)

    def _split(self, x: Features) -> Heads:
        return x.reshape(self.design.heads, -1, *x.shape[1:])

    def _queries_keys_values(self, x: Features, context: Features) -> tuple[Heads, ...]:
        sources = {"query": x, "key": context, "value": context}
        return tuple(self._split(self._project(own, name)) for name, own in sources.items())

    def _products(self, size: int, time: int) -> Products:
        scheme = self.design.scheme(name="positions")
        return scheme.in_attention(self.design.heads, size, time, self.causal)

    def _heads(self, x: Features, context: Features, reach: softmax.Reach) -> Attended:
        """Queries come from `x`, which is the end of `context`."""
        step = caching.current_step(self)
        time = step.width if step else context.shape[-1]
        queries, keys, values = self._queries_keys_values(x, context)
        products = self._products(queries.shape[1], time)
        first = step.position if step else time - x.shape[-1]
        own_values = values[..., -x.shape[-1] :].reshape(x.shape)
        if step:
            keys = caching.so_far(self, "keys", products.place(keys, first), step)
            values = caching.so_far(self, "values", values, step)
            products = products._replace(place=as_they_are)
        rule = softmax.Rule(products, reach, self.log_length)
        return Attended(
            rule.attend(queries, keys, values, first).reshape(x.shape),
            own_values,
            lambda: rule.weights(queries, keys, first),
        )


class CausalAttention(Attention):
    """Each position sees itself and those before it (Vaswani et al. 2017)."""

    steps: ClassVar[bool] = True

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        return self._heads(x, x, up_to_itself)


class BidirectionalAttention(Attention):
    """Each position sees the whole string, as in the encoder of Vaswani et al. (2017)."""

    causal: ClassVar[bool] = False

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        return self._heads(x, x, whole_rows(lengths))


class TensorProductAttention(Attention):
    """Binds what each head reads to a role computed at its query (Schlag et al. 2019)."""

    steps: ClassVar[bool] = True

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        attended = self._heads(x, x, up_to_itself)
        return attended._replace(mixed=attended.mixed * self._project(x, "role"))


class SegmentAttention(Attention):
    """Sees its own segment and a memory of the states before it (Dai et al. 2019).

    No gradient enters the memory. A layer's memory is the layer below's output, so all segments
    are computed at once, as rows of one batch.
    """

    segment: int
    memory: int
    steps: ClassVar[bool] = True

    def _window(self, queries: Array) -> tuple[Array, Array]:
        return jnp.maximum(queries - queries % self.segment - self.memory, 0), queries + 1

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        if caching.current_step(self):
            return self._heads(x, x, self._window)
        width, batch, time = x.shape
        segment = min(self.segment, time)
        starts = segment * np.arange(math.ceil(time / segment))
        memory = min(self.memory, int(starts[-1]))
        padded = jnp.pad(x, ((0, 0), (0, 0), (memory, -time % segment)))
        rows = width, batch * len(starts)
        current = padded[..., memory:].reshape(*rows, segment)
        remembered = jax.lax.stop_gradient(padded)[..., starts[:, None] + np.arange(memory)]
        context = jnp.concatenate([remembered.reshape(*rows, memory), current], axis=-1)
        first_real = np.tile(np.maximum(memory - starts, 0), batch)[:, None, None]
        attended = self._heads(current, context, lambda queries: (first_real, queries + 1))

        def unfold(folded: Features) -> Features:
            return folded.reshape(width, batch, -1)[..., :time]

        def weights() -> Scores:
            by_segment = attended.weights().reshape(self.design.heads, batch, -1, memory + segment)
            queries = np.arange(time)[:, None]
            keys = queries - queries % segment + np.arange(memory + segment)
            spread = jnp.zeros((*by_segment.shape[:2], time, padded.shape[-1]))
            spread = spread.at[..., queries, keys].set(by_segment[:, :, :time])
            return spread[..., memory : memory + time]

        assert attended.values is not None
        return Attended(unfold(attended.mixed), unfold(attended.values), weights)
