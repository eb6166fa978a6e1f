"""The classes that a new kind of attention subclasses.

A `Mixer` is the sublayer of a Transformer that moves information between positions. `Attention` is
the mixer with queries, keys, values and a softmax, and its subclasses differ mostly in which keys
each query sees. This one sees a sliding window:

    class SlidingAttention(Attention):
        window: int
        uses_cache: ClassVar[bool] = True

        def attend(self, x, lengths):
            def reach(query):  # The first key that it sees, and the one after its last.
                return jnp.maximum(query + 1 - self.window, 0), query + 1

            return self.attend_within(x, x, reach)

A `TransformerSpec` in `models/catalogue.py` gives it a name for `--model`, and declares `window` as
an option. Activations are [features, batch, time]; `models/layers/dense.py` says why.
"""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from jflt.models import caching
from jflt.models.activations import current_editor, edited, expose
from jflt.models.attention import softmax
from jflt.models.layers.dense import Dense, Features
from jflt.models.layers.presets import Preset
from jflt.models.model import Part
from jflt.models.positions.base import Heads, Products, Scheme, Scores, as_they_are


@dataclasses.dataclass(frozen=True)
class Design:
    """The sizes and choices that the modules of one Transformer layer share.

    Attributes:
        heads: The number of attention heads.
        d_ffn: The hidden width of the feed-forward network.
        scheme: The positional scheme, of which each attention builds an instance.
        preset: The wiring and the initial weights.
        layer: The layer's number, from 0.
    """

    heads: int
    d_ffn: int
    scheme: Part[Scheme]
    preset: Preset
    layer: int = 0


class Mixer(nn.Module):
    """The sublayer of a Transformer that moves information between positions.

    Subclass this directly for a mixer that has no softmax, and define `__call__`. The layer around
    it adds the residual connection, the norm and the feed-forward network. A subclass's further
    fields are filled in by name from the model's options.

    Attributes:
        design: What the modules of its layer share.
        causal: Whether its output at a position depends only on the inputs up to there.
        uses_cache: Whether it keeps all of its past through `models/caching.py`, so that its model
            can decode one position at a time. Otherwise the model reads the whole row for each
            token.
        has_fixed_state: Whether that past has one size, however wide the row is. Without positions,
            `prove` can then cover every length.
    """

    design: Design
    causal: ClassVar[bool] = True
    uses_cache: ClassVar[bool] = False
    has_fixed_state: ClassVar[bool] = False

    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        """Maps [d_model, batch, time] to the same shape. Each row is padding from its length on."""
        raise NotImplementedError


class Attended(NamedTuple):
    """What `Attention.attend` returns.

    Attributes:
        mixed: What the heads have read, concatenated, as [d_model, batch, time].
        values: The values in the same shape, for analysis. It is None if they do not lie at the
            queries' positions, as in cross-attention.
        weights: Computes the attention weights. They take quadratic memory, so this is called only
            when activations are asked for.
    """

    mixed: Features
    values: Features | None
    weights: Callable[[], Scores]


def up_to_itself(queries: Array) -> tuple[int, Array]:
    """The reach of causal attention: a query sees the keys from 0 up to its own position."""
    return 0, queries + 1


def whole_rows(lengths: Int[Array, " batch"]) -> softmax.Reach:
    """Returns the reach of bidirectional attention: a query sees every key but the padding."""
    ends = jnp.maximum(lengths, 1)[:, None, None]  # Rows that only fill a batch are empty.
    return lambda _: (0, ends)


class Attention(Mixer):
    """Multi-head scaled dot-product attention, softmax(q k^T / sqrt(head size)) v.

    A subclass defines `attend`, usually by one call of `attend_within`. This class then applies the
    output projection, and records the activations for analysis.

    Attributes:
        log_length: Whether scores are multiplied by the logarithm of the number of keys seen.
        prefix: The prefix of its activations' names, unless the module's name has one, as
            `cross_attention` does.
    """

    log_length: bool
    prefix: ClassVar[str] = ""

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        preset, attended = self.design.preset, self.attend(x, lengths)
        if self.is_mutable_collection("intermediates"):
            self.sow("intermediates", self._label("attention_weights"), attended.weights())
            if attended.values is not None:
                self.sow("intermediates", self._label("values"), attended.values)
        mixed = expose(self, self._label("head_outputs"), attended.mixed)
        output = Dense(len(x), preset.out, preset.attention_bias, name="out")(mixed)
        return expose(self, self._label("attention_output"), output)

    @nn.nowrap
    def _label(self, activation: str) -> str:
        return (str(self.name).removesuffix("attention") or self.prefix) + activation

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        """Computes what the heads read, from the same arguments as `Mixer.__call__`."""
        raise NotImplementedError

    def projection(self, width: int, name: str) -> Dense:
        """Makes a dense layer with `width` outputs, of the kind that gives queries and keys."""
        preset = self.design.preset
        return Dense(width, preset.query_key_value, preset.attention_bias, name=name)

    def project(self, x: Features, name: str) -> Features:
        """Applies a new projection that keeps the width of `x`."""
        return self.projection(len(x), name)(x)

    def split_heads(self, x: Features) -> Heads:
        """Reshapes [d_model, batch, time] to [heads, head size, batch, time]."""
        return x.reshape(self.design.heads, -1, *x.shape[1:])

    def queries_keys_values(self, x: Features, context: Features) -> tuple[Heads, ...]:
        """Projects `x` to queries, and `context` to keys and values, each split into heads."""
        sources = {"query": x, "key": context, "value": context}
        return tuple(
            self.split_heads(self.project(source, name)) for name, source in sources.items()
        )

    def position_products(self, context: Features, time: int) -> Products:
        """Asks the positional scheme how to score and mix `time` keys that come from `context`."""
        scheme = self.design.scheme(name="positions")
        return scheme.reading(context, self.design.heads, time, self.causal)

    def attend_within(self, x: Features, context: Features, reach: softmax.Reach) -> Attended:
        """Lets each query attend to a range of keys, with the positional scheme and the cache.

        Args:
            x: The positions that give the queries. They are the last positions of `context`.
            context: The positions that give the keys and values. In self-attention it is `x`.
            reach: Maps the queries' positions to the range of keys that each sees, as
                `up_to_itself` does.
        """
        step = caching.current_step(self)
        time = step.width if step else context.shape[-1]
        queries, keys, values = self.queries_keys_values(x, context)
        if context is x and current_editor():  # Otherwise the values lie at other positions.
            values = self.split_heads(edited(self, self._label("values"), values.reshape(x.shape)))
        products = self.position_products(context, time)
        first = step.position if step else time - x.shape[-1]
        values_at_queries = values[..., -x.shape[-1] :].reshape(x.shape)
        if step:  # Each key is given its position once, before it enters the cache.
            keys = caching.values_so_far(self, "keys", products.place(keys, first), step)
            values = caching.values_so_far(self, "values", values, step)
            products = products._replace(place=as_they_are)
            if move := products.move_keys:  # The next step finds them as this position leaves them.
                caching.advance(self, "keys", lambda: keys, lambda kept: move(kept, first, 1))
        rule = softmax.Rule(products, reach, self.log_length)
        return Attended(
            rule.attend(queries, keys, values, first).reshape(x.shape),
            values_at_queries,
            lambda: rule.weights(queries, keys, first),
        )
