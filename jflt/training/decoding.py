"""Greedy decoding: a model writes an answer, and reads back each token that it chose."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jflt._base.compilation import program
from jflt.data.buckets import chunks_of_few_shapes
from jflt.languages.machine import Word
from jflt.models.model import Model, Stepper
from jflt.models.parameters import layout_of
from jflt.tasks.rows import Answering
from jflt.tasks.task import Task

_CHUNK_POSITIONS = 16_384  # A step has one position of each row, so it takes many rows to fill one.
_NOTHING = -1  # This stands where no column was chosen, or where a logit was not finite.


def decode(model: Model, task: Task, params: Any, words: Sequence[Word], widest: int) -> list[Word]:
    """Gives the columns that one member writes for each input, up to its END or the length limit.

    An answer also stops before an output that is not finite. No row is padded beyond `widest`.
    """
    answering, written = task.layout.answering, dict[int, Word]()
    assert answering is not None
    needed = [answering.width(len(word)) for word in words]
    for chunk, rows, width in chunks_of_few_shapes(needed, widest, _CHUNK_POSITIONS):
        tokens, starts = task.vocabulary.pad(
            [answering.row(words[index]) for index in chunk], (rows, width)
        )
        stops = np.pad([needed[index] for index in chunk], (0, rows - len(chunk)))
        chosen = np.asarray(_decode(model, answering, params, tokens, starts - 1, stops))
        for index, row in zip(chunk, chosen, strict=False):
            written[index] = tuple(row[row != _NOTHING].tolist())
    return [written[index] for index in range(len(words))]


@program(static=2)
def _decode(
    model: Model, answering: Answering, params: Any, tokens: Any, separators: Any, stops: Any
) -> jax.Array:
    """Gives the chosen column at each position from a row's separator to its stop."""
    variables = layout_of(model).variables(params)
    places = jnp.arange(tokens.shape[1])[None]
    is_answer = (separators[:, None] <= places) & (places < stops[:, None])
    if stepper := model.stepper(variables, tokens):
        return _step_by_step(stepper, answering, tokens, is_answer, stops)
    apply = functools.partial(model.apply, variables, lengths=stops, train=False)
    return _until_settled(apply, answering, tokens, is_answer)


def _choose(logits: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(logits).all(axis=-1), logits.argmax(axis=-1), _NOTHING)


def _ends(answering: Answering, chosen: jax.Array) -> jax.Array:
    return (chosen == _NOTHING) | (answering.length.ends & (chosen == len(answering.tokens) - 1))


def _step_by_step(
    stepper: Stepper, answering: Answering, tokens: Any, is_answer: Any, stops: Any
) -> jax.Array:
    """Each step costs one position, as the model's state holds what came before."""
    rows, fed_as = jnp.arange(len(tokens)), jnp.array(answering.tokens)

    def step(carry: tuple) -> tuple:
        state, token, at, stops, written = carry
        state, logits = stepper.step(state, token)
        writes, chosen = is_answer[rows, at] & (at < stops), _choose(logits)
        written = written.at[rows, at].set(jnp.where(writes, chosen, _NOTHING), mode="drop")
        token = jnp.where(writes, fed_as[chosen], tokens[rows, at + 1])
        stops = jnp.where(writes & _ends(answering, chosen), at, stops)
        return state, token, at + 1, stops, written

    first, blank = stepper.first, jnp.full_like(tokens, _NOTHING)
    start = stepper.state, tokens[rows, first], first, stops, blank
    return jax.lax.while_loop(lambda carry: (carry[2] < carry[3]).any(), step, start)[-1]


def _until_settled(apply: Any, answering: Answering, tokens: Any, is_answer: Any) -> jax.Array:
    """Feeds all the choices of a whole pass back at once, until none changes.

    Each pass settles at least one more token of every answer, so this ends where greedy decoding
    does, and often in far fewer passes (Jacobi decoding; Santilli et al. 2023).
    """
    fed_as = jnp.array(answering.tokens)

    def again(carry: tuple) -> tuple:
        written, _, passes = carry
        is_fed = (written != _NOTHING)[:, :-1] & is_answer[:, 1:]
        rows = tokens.at[:, 1:].set(jnp.where(is_fed, fed_as[written[:, :-1]], tokens[:, 1:]))
        chosen = _choose(apply(rows))
        ends = is_answer & _ends(answering, chosen)
        chosen = jnp.where(is_answer & (ends.cumsum(axis=1) == ends), chosen, _NOTHING)
        return chosen, (chosen != written).any(), passes + 1

    most = is_answer.sum(axis=1).max()
    start = jnp.full_like(tokens, _NOTHING), jnp.bool(True), jnp.int32(0)
    return jax.lax.while_loop(lambda carry: carry[1] & (carry[2] < most), again, start)[0]
