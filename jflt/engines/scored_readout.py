"""Computes a wide softmax only at the positions that are scored.

MQAR scores 4 of a string's 64 positions over 8,192 outputs, so the logits of the other 60 would be
most of a step's work. XLA needs fixed shapes, and the number of scored positions changes from batch
to batch. So their indices are put first in a list, and a loop takes as many *chunks* of that list
as it needs. Time then follows the number of scored positions, and memory is that of one chunk.

JAX cannot differentiate a loop whose length is not fixed, so `total_loss` sums the gradient itself,
in the same pass.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from jflt.engines.engine import Judged
from jflt.models.layers.dense import EXACT
from jflt.models.model import Readout

_SMALLEST_CHUNK = 64
_CHUNKS_IN_A_BATCH = 16  # If every position is scored, the loop takes about so many turns.
_MOST_LOGITS = 2**24  # in one chunk

_Carry = TypeVar("_Carry")


class _Chunk(NamedTuple):
    """Some scored positions. The last chunk is filled up with entries of weight 0.

    Attributes:
        indices: [chunk], their places among all positions. Those of the filling are out of range.
        features: [chunk, features], what the readout reads there.
        logits: [chunk, columns].
        targets: [chunk].
        weights: [chunk].
    """

    indices: jax.Array
    features: jax.Array
    logits: jax.Array
    targets: jax.Array
    weights: jax.Array

    @property
    def losses(self) -> jax.Array:
        wanted = jnp.take_along_axis(self.logits, self.targets[:, None], axis=1)[:, 0]
        return jax.nn.logsumexp(self.logits, axis=1) - wanted


def chunk_size(positions: int, columns: int) -> int:
    """Gives the positions in one chunk, for a batch that has so many in all."""
    size = min(positions // _CHUNKS_IN_A_BATCH, _MOST_LOGITS // columns)
    return min(positions, max(size, _SMALLEST_CHUNK))


def judge(readout: Readout, targets: jax.Array, weights: jax.Array) -> Judged:
    """Scores the positions that have a weight, given targets and weights [rows, time].

    Any other position has the loss 0 and counts as right. It is finite if its features are.
    """

    def add(judged: Judged, chunk: _Chunk) -> Judged:
        is_finite = jnp.isfinite(chunk.logits).all(axis=1)
        is_right = (chunk.logits.argmax(axis=1) == chunk.targets) & is_finite
        found = chunk.losses, is_right, is_finite
        pairs = zip(judged, found, strict=True)
        return Judged(*(whole.at[chunk.indices].set(part, mode="drop") for whole, part in pairs))

    is_finite = jnp.isfinite(readout.features).all(axis=0).ravel()
    initial = Judged(jnp.zeros(weights.size), jnp.ones(weights.size, bool), is_finite)
    judged = _fold_chunks(add, initial, readout, targets, weights)
    return Judged(*(array.reshape(weights.shape) for array in judged))


@jax.custom_vjp
def total_loss(readout: Readout, targets: jax.Array, weights: jax.Array) -> jax.Array:
    """Gives the weighted sum of the cross-entropies, for targets and weights [rows, time]."""
    return (judge(readout, targets, weights).losses * weights).sum()


def _loss_and_gradient(
    readout: Readout, targets: jax.Array, weights: jax.Array
) -> tuple[jax.Array, Readout]:
    def add(sums: tuple[Any, Readout], chunk: _Chunk) -> tuple[Any, Readout]:
        loss, gradient = sums
        # The gradient of a cross-entropy by its logits is the softmax less the one-hot target.
        is_target = jnp.arange(len(readout.bias))[None] == chunk.targets[:, None]
        by_logits = chunk.weights[:, None] * (jax.nn.softmax(chunk.logits) - is_target)
        by_features = jnp.matmul(by_logits, readout.kernel.T, precision=EXACT)
        return loss + (chunk.weights * chunk.losses).sum(), Readout(
            gradient.features.at[chunk.indices].set(by_features, mode="drop"),
            gradient.kernel + jnp.matmul(chunk.features.T, by_logits, precision=EXACT),
            gradient.bias + by_logits.sum(axis=0),
        )

    by_position = jnp.zeros((weights.size, len(readout.features)))
    zero = Readout(by_position, jnp.zeros_like(readout.kernel), jnp.zeros_like(readout.bias))
    loss, gradient = _fold_chunks(add, (jnp.zeros(()), zero), readout, targets, weights)
    return loss, gradient._replace(features=gradient.features.T.reshape(readout.features.shape))


def _scaled_gradient(gradient: Readout, scale: jax.Array) -> tuple[Readout, None, None]:
    return Readout(*(scale * part for part in gradient)), None, None


total_loss.defvjp(_loss_and_gradient, _scaled_gradient)


def _fold_chunks(
    add: Callable[[_Carry, _Chunk], _Carry],
    initial: _Carry,
    readout: Readout,
    targets: jax.Array,
    weights: jax.Array,
) -> _Carry:
    """Applies `add` to each chunk of scored positions in turn, starting from `initial`."""
    positions = weights.size
    size = chunk_size(positions, len(readout.bias))
    features = readout.features.reshape(-1, positions).T
    is_scored = weights.ravel() > 0
    (listed,) = jnp.nonzero(is_scored, size=positions + size, fill_value=positions)

    def add_chunk(number: Any, carry: _Carry) -> _Carry:
        indices = jax.lax.dynamic_slice_in_dim(listed, number * size, size)

        def take(array: jax.Array) -> jax.Array:
            return jnp.asarray(array).at[indices].get(mode="fill", fill_value=0)

        read = take(features)
        logits = jnp.matmul(read, readout.kernel, precision=EXACT) + readout.bias[None]
        chunk = _Chunk(indices, read, logits, take(targets.ravel()), take(weights.ravel()))
        return add(carry, chunk)

    return jax.lax.fori_loop(0, (is_scored.sum() + size - 1) // size, add_chunk, initial)
