"""Models in two parts: an encoder reads a row's source, and a decoder reads its answer."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, Int

from jflt.models import caching
from jflt.models.model import Model, Stepper
from jflt.tasks.rows import Answering


class Side(NamedTuple):
    """One part of each row of a batch, moved to the left."""

    tokens: Int[Array, "batch time"]
    starts: Int[Array, " batch"]  # in the rows
    lengths: Int[Array, " batch"]

    def in_rows(self, x: Array, axis: int, width: int) -> Array:
        """Moves this axis of [..., batch, ...] back to the rows' positions; the rest is 0."""
        x = jnp.moveaxis(x, (1, axis), (0, 1))
        room = jnp.zeros((width + x.shape[1], *x.shape[2:]), x.dtype)

        def placed(part: Array, start: Array, length: Array) -> Array:
            is_real = (jnp.arange(len(part)) < length).reshape(-1, *[1] * (part.ndim - 1))
            return jax.lax.dynamic_update_slice_in_dim(room, jnp.where(is_real, part, 0), start, 0)

        rows = jax.vmap(placed)(x, self.starts, self.lengths)[:, :width]
        return jnp.moveaxis(rows, (0, 1), (1, axis))


class Transducer(Model):
    """The first separator is both the last token of the source and the first of the answer.

    A subclass makes the two parts. The decoder is a causal model that holds the encoded source,
    and keeps its past through `caching`.
    """

    answering: Answering

    def encoder(self) -> nn.Module:
        raise NotImplementedError

    def decoder(self, encoded: Any, source_lengths: Int[Array, " batch"]) -> Model:
        raise NotImplementedError

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        source, answer = self._sides(tokens, lengths)
        encoded = self.encoder()(source.tokens, source.lengths, train=train)
        logits = self.decoder(encoded, source.lengths)(answer.tokens, answer.lengths, train=train)
        return answer.in_rows(logits[None], 2, tokens.shape[1])[0]

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        source, answer = self._sides(tokens, jnp.full(len(tokens), tokens.shape[1]))
        own = {name: {"params": params} for name, params in variables["params"].items()}
        encoded = self.encoder().apply(own["encoder"], source.tokens, source.lengths, train=False)
        decoder = self.decoder(encoded, source.lengths)
        stepper = caching.stepper_of(decoder, own["decoder"], *answer.tokens.shape)
        return stepper._replace(first=answer.starts)

    @nn.nowrap
    def activations(self, variables: Any, tokens: Array, lengths: Array) -> dict[str, Array]:
        """Each is at the row's own positions, and is 0 where its part does not read."""
        _, state = self.apply(variables, tokens, lengths, train=False, mutable="intermediates")
        source, answer = self._sides(tokens, lengths)
        found, width = {}, tokens.shape[1]
        for (part, *path), (value,) in flatten_dict(state["intermediates"]).items():
            side = source if part == "encoder" else answer
            value = side.in_rows(value, 2, width)
            if value.ndim == 4:
                value = (source if path[-1].startswith("cross_") else side).in_rows(value, 3, width)
            found["/".join([part, *path[:-1][:1], path[-1]])] = value
        return found

    @nn.nowrap
    def _sides(self, tokens: Array, lengths: Array) -> tuple[Side, Side]:
        """A row that only fills a batch has no separator, and is split at its first token."""
        source_width, answer_width = self.answering.parts(tokens.shape[1])
        at = jnp.argmax(tokens == self.answering.separator, axis=1)
        places = at[:, None] + jnp.arange(answer_width)[None]
        answer = jnp.take_along_axis(tokens, places, axis=1, mode="clip")
        source = Side(tokens[:, :source_width], jnp.zeros_like(at), at + 1)
        return source, Side(answer, at, lengths - at)
