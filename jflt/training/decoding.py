"""Greedy decoding: a model writes an answer, and reads back each token that it chose.

A transduction's row holds the input, a separator and the answer. The output at the separator is
the answer's first symbol, which is fed back as the next token, and so on. A model that has a
`Stepper` is run one position at a time. Any other is run on whole rows, until its answers settle.
A model may instead supply its `own_decoding`. `edit` shows the rounds of one that writes in rounds.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jflt._base.compilation import program
from jflt.data.buckets import CHUNK_POSITIONS, chunks_of_few_shapes
from jflt.languages.machine import Word
from jflt.models.custom.adapter import Adapter
from jflt.models.custom.checks import may_generate_by_steps
from jflt.models.model import Model, Stepper
from jflt.models.parameters import layout_of
from jflt.tasks.rows import Answering
from jflt.tasks.task import Task

_CHUNK_POSITIONS = 16_384  # A step has one position of each row, so it takes many rows to fill one.
_ACCELERATOR_CHUNK_POSITIONS = 16 * _CHUNK_POSITIONS
_NOTHING = -1  # This stands where no column was chosen, or where a logit was not finite.

_AnyOf = Callable[[jax.Array], jax.Array]


def decode(
    model: Model,
    task: Task,
    params: Any,
    words: Sequence[Word],
    widest: int,
    positions: int = _CHUNK_POSITIONS,
) -> list[Word]:
    """Lets one member answer each input.

    Args:
        model: The Flax module. Decoding always runs under XLA.
        task: A transduction whose answers are generated.
        params: The member's flat parameters.
        words: The inputs.
        widest: No row is padded beyond this many positions.
        positions: About how many positions are run at once.

    Returns:
        For each input, the columns that the model chose, up to and including END. An answer also
        stops at the length limit, and before an output that is not finite.
    """
    run = functools.partial(_decode, model, _may_step(model), task.layout.answering, params)
    return [answers[0] for answers in _in_chunks(run, task, words, widest, positions)]


def decode_together(
    model: Model, task: Task, params: Any, words: Sequence[Word], widest: int, positions: int
) -> list[list[Word]]:
    """Lets several members answer each input at once, which on an accelerator saves most time.

    It takes stacked `params`, [members, parameters], and the most `positions` that a chunk may have
    for each member. The other arguments are as for `decode`.

    Returns:
        For each input, the answer of each member.
    """
    run = functools.partial(_decode_members, model, _may_step(model), task.layout.answering, params)
    return _in_chunks(run, task, words, widest, min(positions, _ACCELERATOR_CHUNK_POSITIONS))


def _may_step(model: Model) -> bool:
    """Says whether the model's `Stepper` is to be trusted. A custom model's is tried first."""
    return not isinstance(model, Adapter) or may_generate_by_steps(model)


def edit(
    model: Model,
    task: Task,
    params: Any,
    words: Sequence[Word],
    widest: int,
    positions: int = CHUNK_POSITIONS,
    drafts: Sequence[Word] | None = None,
) -> list[list[Word] | None]:
    """Lets one member of a model that writes in rounds answer each input.

    `drafts` has the columns to start from for each input, by default none. The other arguments are
    as for `decode`.

    Returns:
        For each input, the answer after each round that changed it, without END. It is None if the
        model met an output that is not finite.
    """
    answering = task.layout.answering
    assert answering is not None
    found: dict[int, list[Word] | None] = {}
    needed = [answering.width(len(word)) for word in words]
    for chunk, rows, width in chunks_of_few_shapes(needed, widest, positions):
        inputs = task.vocabulary.pad([answering.row(words[i]) for i in chunk], (rows, width))
        starts = [drafts[index] for index in chunk] if drafts else [()]
        # Drafts that fit the usual room share one compiled program.
        room = answering.parts(width)[1] - answering.spare_positions
        padded = np.full((rows, max(room, *map(len, starts))), _NOTHING, np.int32)
        for row, draft in enumerate(starts):
            padded[row, : len(draft)] = draft
        history, rounds, is_finite = jax.device_get(_edit(model, params, *inputs, padded))
        for row, index in enumerate(chunk):
            canvases = history[: rounds[row], row]
            answers = [tuple(each[each != _NOTHING].tolist()) for each in canvases]
            found[index] = answers if is_finite[row] else None
    return [found[index] for index in range(len(words))]


@program(static=1)
def _edit(model: Any, params: Any, tokens: Any, lengths: Any, drafts: Any) -> tuple:
    variables = layout_of(model).variables(params)
    written = model.apply(variables, tokens, lengths, drafts=drafts, method="write")
    return written.history, written.rounds, written.is_finite


def _in_chunks(
    run: Callable[..., jax.Array], task: Task, words: Sequence[Word], widest: int, positions: int
) -> list[list[Word]]:
    """Pads the inputs into chunks, calls `run` on each, and gives each input's answers."""
    answering = task.layout.answering
    assert answering is not None
    written: dict[int, list[Word]] = {}
    needed = [answering.width(len(word)) for word in words]
    for chunk, rows, width in chunks_of_few_shapes(needed, widest, positions):
        tokens, starts = task.vocabulary.pad(
            [answering.row(words[index]) for index in chunk], (rows, width)
        )
        stops = np.pad([needed[index] for index in chunk], (0, rows - len(chunk)))
        chosen = np.asarray(run(tokens, starts - 1, stops)).reshape(-1, rows, width)
        for index, by_member in zip(chunk, chosen.swapaxes(0, 1), strict=False):
            written[index] = [tuple(row[row != _NOTHING].tolist()) for row in by_member]
    return [written[index] for index in range(len(words))]


@program(static=3)
def _decode(
    model: Model, may_step: bool, answering: Answering, params: Any, *chunk: Any
) -> jax.Array:
    """Is `_decode_chunk`, compiled for one member."""
    return _decode_chunk(model, may_step, answering, jnp.any, params, *chunk)


@program(static=3)
def _decode_members(
    model: Model, may_step: bool, answering: Answering, params: Any, *chunk: Any
) -> jax.Array:
    """Is `_decode_chunk` for stacked parameters, and gives [members, rows, time].

    All members go on until the last has finished, which changes no finished answer. If each had its
    own condition, `vmap` would copy the whole cache at every step to keep the finished ones still.
    """

    def in_any_member(flags: jax.Array) -> jax.Array:
        return jax.lax.pmax(flags.any().astype(jnp.int32), "members") > 0

    def decode_one(flat: jax.Array) -> jax.Array:
        return _decode_chunk(model, may_step, answering, in_any_member, flat, *chunk)

    return jax.vmap(decode_one, axis_name="members")(params)


def _decode_chunk(
    model: Model,
    may_step: bool,
    answering: Answering,
    any_of: _AnyOf,
    params: Any,
    tokens: Any,
    separators: Any,
    stops: Any,
) -> jax.Array:
    """Decodes one padded chunk of rows.

    Args:
        model: The Flax module.
        may_step: Whether to use its `Stepper`, if it has one.
        answering: Says which token each column is fed back as, and whether answers have an END.
        any_of: Says whether any of some flags is set, and so whether decoding goes on.
        params: The member's flat parameters.
        tokens: [rows, time], each row's input and separator.
        separators: [rows], the position of each separator.
        stops: [rows], the position before which each answer must stop.

    Returns:
        [rows, time], the column that was chosen at each position of an answer, or `_NOTHING`.
    """
    variables = layout_of(model).variables(params)
    apply = functools.partial(model.apply, variables)
    if (chosen := model.own_decoding(apply, tokens, stops)) is not None:
        return chosen
    positions = jnp.arange(tokens.shape[1])[None]
    is_answer = (separators[:, None] <= positions) & (positions < stops[:, None])
    stepper = model.stepper(variables, tokens) if may_step else None
    if stepper:
        return _step_by_step(stepper, answering, any_of, tokens, is_answer, stops)
    logits_of = functools.partial(apply, lengths=stops, train=False)
    return _until_settled(logits_of, answering, any_of, tokens, is_answer)


def _choose(logits: jax.Array) -> jax.Array:
    """Gives the column with the greatest logit, or `_NOTHING` if any logit is not finite."""
    return jnp.where(jnp.isfinite(logits).all(axis=-1), logits.argmax(axis=-1), _NOTHING)


def _ends(answering: Answering, chosen: jax.Array) -> jax.Array:
    """Says which choices end an answer. If answers have an END, it is the last column."""
    return (chosen == _NOTHING) | (answering.length.ends & (chosen == len(answering.tokens) - 1))


def _step_by_step(
    stepper: Stepper, answering: Answering, any_of: _AnyOf, tokens: Any, is_answer: Any, stops: Any
) -> jax.Array:
    """Decodes one position at a time. The model's state holds what came before."""
    rows, token_of_column = jnp.arange(len(tokens)), jnp.array(answering.tokens)

    def step(carry: tuple) -> tuple:
        state, token, position, stops, written = carry  # The rows' positions may differ.
        state, logits = stepper.step(state, token)
        writes = is_answer[rows, position] & (position < stops)
        chosen = _choose(logits)
        written = written.at[rows, position].set(jnp.where(writes, chosen, _NOTHING), mode="drop")
        # A row that is still in its input reads on, and one in its answer reads its choice.
        token = jnp.where(writes, token_of_column[chosen], tokens[rows, position + 1])
        stops = jnp.where(writes & _ends(answering, chosen), position, stops)
        return state, token, position + 1, stops, written

    def any_row_goes_on(carry: tuple) -> jax.Array:
        _, _, position, stops, _ = carry
        return any_of(position < stops)

    first, blank = stepper.first, jnp.full_like(tokens, _NOTHING)
    start = stepper.state, tokens[rows, first], first, stops, blank
    return jax.lax.while_loop(any_row_goes_on, step, start)[-1]


def _until_settled(
    apply: Any, answering: Answering, any_of: _AnyOf, tokens: Any, is_answer: Any
) -> jax.Array:
    """Feeds all the choices of a whole pass back at once, until none changes.

    Each pass settles at least one more token of every answer, so this ends where greedy decoding
    does, and often in far fewer passes (Jacobi decoding; Santilli et al. 2023).
    """
    token_of_column = jnp.array(answering.tokens)

    def one_pass(carry: tuple) -> tuple:
        written, _, passes = carry
        is_fed = (written != _NOTHING)[:, :-1] & is_answer[:, 1:]
        rows = tokens.at[:, 1:].set(
            jnp.where(is_fed, token_of_column[written[:, :-1]], tokens[:, 1:])
        )
        chosen = _choose(apply(rows))
        ends = is_answer & _ends(answering, chosen)
        is_before_any_end = ends.cumsum(axis=1) == ends  # The first end itself is kept.
        chosen = jnp.where(is_answer & is_before_any_end, chosen, _NOTHING)
        return chosen, any_of(chosen != written), passes + 1

    longest_answer = is_answer.sum(axis=1).max()

    def is_unsettled(carry: tuple) -> jax.Array:
        _, has_changed, passes = carry
        return has_changed & (passes < longest_answer)

    start = jnp.full_like(tokens, _NOTHING), jnp.bool(True), jnp.int32(0)
    return jax.lax.while_loop(is_unsettled, one_pass, start)[0]
