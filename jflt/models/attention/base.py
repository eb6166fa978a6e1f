"""What every kind of attention shares."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from jflt.models import caching
from jflt.models.attention import softmax
from jflt.models.layers.dense import Dense, Features
from jflt.models.layers.presets import Preset
from jflt.models.model import Part
from jflt.models.positions.base import Heads, Products, Scheme, Scores, as_they_are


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
    uses_cache: ClassVar[bool] = (
        False  # It keeps its past through `caching`, so it can decode by steps.
    )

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

    def projection(self, width: int, name: str) -> Dense:
        preset = self.design.preset
        return Dense(width, preset.query_key_value, preset.attention_bias, name=name)

    def project(self, x: Features, name: str) -> Features:
        return self.projection(len(x), name)(x)

    def split_heads(self, x: Features) -> Heads:
        return x.reshape(self.design.heads, -1, *x.shape[1:])

    def queries_keys_values(self, x: Features, context: Features) -> tuple[Heads, ...]:
        sources = {"query": x, "key": context, "value": context}
        return tuple(self.split_heads(self.project(own, name)) for name, own in sources.items())

    def position_products(self, size: int, time: int) -> Products:
        scheme = self.design.scheme(name="positions")
        return scheme.in_attention(self.design.heads, size, time, self.causal)

    def attend_within(self, x: Features, context: Features, reach: softmax.Reach) -> Attended:
        """Queries come from `x`, which is the end of `context`."""
        step = caching.current_step(self)
        time = step.width if step else context.shape[-1]
        queries, keys, values = self.queries_keys_values(x, context)
        products = self.position_products(queries.shape[1], time)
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
