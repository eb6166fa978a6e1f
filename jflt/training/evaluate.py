"""Scores members on a dataset's validation and test splits, and predicts for any strings."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jflt._base.compilation import program
from jflt.data.buckets import CHUNK_POSITIONS, bucket_chunks, chunks_of_few_shapes
from jflt.data.dataset import Dataset
from jflt.engines.engine import Engine, ErrorColumn
from jflt.languages.machine import Word
from jflt.tasks.task import Batch, Task
from jflt.training import decoding
from jflt.training.devices import Placement, map_members
from jflt.training.member import finite_or_none
from jflt.training.selection import Scores


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Scores a group whose parameters `placement` has stacked, each member on its own strings."""

    engine: Engine
    placement: Placement
    strings: Sequence[Sequence[Dataset]]  # Each set of strings is a dataset for each head.
    owners: Sequence[int]  # These number each member's set.

    def score(
        self, params: Any, members: Sequence[int], positions: int = CHUNK_POSITIONS
    ) -> list[Scores]:
        """A further language's scores stand beside the first's, under keys like `loss:parity`."""
        if not members:
            return []
        found, *further = (self._score(head, params, members, positions) for head in self._heads())
        for dataset, head in zip(self.strings[0][1:], further, strict=True):
            for scores, more in zip(found, head, strict=True):
                for split, own in more.items():
                    scores[split] |= {f"{name}:{dataset.task.language}": own[name] for name in own}
        return found

    def bytes_needed(self, params: Any, positions: int) -> int:
        calls = (self._call(head, params, positions)[0] for head in self._heads())
        return max(count_errors.bytes_needed(*call) for call in calls)

    def _heads(self) -> Iterator[tuple[Dataset, ...]]:
        return zip(*self.strings, strict=True)

    def _call(
        self, datasets: Sequence[Dataset], params: Any, positions: int
    ) -> tuple[tuple, list[np.ndarray]]:
        """Gives the arguments of `count_errors`, and the places of each dataset's rows."""
        engine, placement, first = self.engine, self.placement, datasets[0]

        def arrange() -> tuple[Any, list[np.ndarray]]:
            rows = [dataset.scored_rows[0] for dataset in datasets]
            buckets, places = bucket_chunks(rows, engine.scoring_buckets, positions)
            return placement.share(buckets), places

        others = tuple(dataset.splits.digest for dataset in datasets[1:])
        key = "scoring", engine.name, placement, others, positions
        buckets, places = first.arranged.get(key, arrange)
        owners = placement.stack([*map(np.int32, self.owners)], len(params)) if others else None
        head = dataclasses.replace(engine, objective=first.task.outputs.objective)
        return (head, params, buckets, owners), places

    def _score(
        self, datasets: Sequence[Dataset], params: Any, members: Sequence[int], positions: int
    ) -> list[Scores]:
        call, places = self._call(datasets, params, positions)
        errors, found = jax.device_get(count_errors(*call)), []
        for member in members:
            owner = self.owners[member]
            dataset, own = datasets[owner], errors[member, places[owner]]
            if own[:, ErrorColumn.MAYBE_SPOILED].any():
                head = dataclasses.replace(self.engine, objective=dataset.task.outputs.objective)
                _score_the_spoiled_alone(head, dataset, self._member(params, member), own)
            self._let_the_task_rescore(dataset, params, member, own)
            found.append(_by_split(self.engine.model.columns, dataset, own))
        return found

    def _let_the_task_rescore(
        self, dataset: Dataset, params: Any, member: int, errors: np.ndarray
    ) -> None:
        """Corrects one member's `errors` where its task has to decode; see `Task.rescore`."""
        task, words = dataset.task, dataset.scored_words

        def decode(inputs: Sequence[Word]) -> list[Word]:
            widest = task.layout.width(max(map(len, words)))
            flat = self._member(params, member)
            return decoding.decode(self.engine.model, task, flat, inputs, widest)

        batch, _ = dataset.scored_rows
        failed = errors[:, ErrorColumn.WRONG_STRINGS] > 0
        for row, wrong_positions, is_finite in task.rescore(words, batch, failed, decode):
            if not is_finite:
                errors[row, ErrorColumn.NOT_FINITE] = 1
            is_wrong = wrong_positions > 0 or errors[row, ErrorColumn.NOT_FINITE] > 0
            errors[row, ErrorColumn.WRONG_POSITIONS] = wrong_positions
            errors[row, ErrorColumn.WRONG_STRINGS] = is_wrong

    def _member(self, params: Any, member: int) -> jax.Array:
        """Gives one member's flat parameters, on one device."""
        flat = one_member(params, self.placement.share(np.int32(member)))
        return self.placement.on_one_device().share(flat)


def _score_the_spoiled_alone(
    engine: Engine, dataset: Dataset, params: Any, errors: np.ndarray
) -> None:
    """Corrects `errors` where a NaN may have come from padding or from another string.

    Each such string is scored again by itself, with no padding. That is slow, as XLA compiles a
    program for each length, but it holds for any model and costs nothing while outputs are finite.
    """
    if not np.isfinite(params).all():
        return  # The member has diverged, so its failures are its own.
    batch, _ = dataset.scored_rows
    rows = np.flatnonzero(errors[:, ErrorColumn.MAYBE_SPOILED]).tolist()
    strings = [(row, string) for row in rows for string in _strings_in_row(batch, row)]
    errors[rows] = 0
    # In order of length, each program is used up before the next is compiled.
    for row, string in sorted(strings, key=lambda pair: pair[1].lengths[0]):
        width = string.lengths[0] if engine.computes_padding else None
        alone = Batch(*(array[:, :width] if array.ndim > 1 else array for array in string))
        errors[row] += np.asarray(batch_errors(engine, params, alone))[0]


def _strings_in_row(batch: Batch, row: int) -> Iterator[Batch]:
    """Undoes the sharing of prefixes, and gives a batch of one row for each distinct string.

    The weights 3 3 1 1 stand for one string of length 4 and two copies of its prefix of length 2.
    """
    whole = Batch(*(array[row : row + 1] for array in batch))
    counted = 0
    for level in np.unique(whole.weights[whole.weights > 0]):
        is_scored = whole.weights >= level
        length = np.flatnonzero(is_scored)[-1] + 1 if counted else whole.lengths[0]
        weights = (is_scored * (level - counted)).astype(np.float32)
        yield whole._replace(lengths=np.array([length], np.int32), weights=weights)
        counted = level


def _by_split(columns: int, dataset: Dataset, errors: np.ndarray) -> Scores:
    scores: Scores = {}
    for number, split in enumerate(dataset.splits.scored):
        strings, positions = len(split.lengths), dataset.positions[split.name]
        own = errors[dataset.scored_rows[1] == number]
        totals = own.sum(axis=0, dtype=np.float64).tolist()
        loss, wrong_positions, wrong_strings, not_finite, _ = totals
        scores[split.name] = {
            "accuracy": (strings - wrong_strings) / strings,
            "token_accuracy": (positions - wrong_positions) / positions,
            "loss": finite_or_none(
                loss / positions / dataset.task.outputs.objective.terms(columns)
            ),
        }
        if not_finite:
            scores[split.name]["not_finite"] = not_finite / strings
    return scores


def score_one(engine: Engine, dataset: Dataset, params: np.ndarray) -> Scores:
    """Scores one member's flat parameters, on one device."""
    placement = Placement.for_engine(engine).on_one_device()
    (scores,) = Scorer(engine, placement, [[dataset]], [0]).score(placement.stack([params], 1), [0])
    return scores


def predict(
    engine: Engine, task: Task, params: np.ndarray, words: Sequence[Word], widest: int
) -> list[np.ndarray]:
    """Gives [time, columns] probabilities at each token of each row, any start symbol included.

    No row is padded beyond `widest`.
    """
    params = Placement.for_engine(engine).on_one_device().share(params)
    has_diverged = not np.isfinite(params).all()
    outputs: dict[int, np.ndarray] = {}
    for chunk, rows, width in chunks_of_few_shapes(
        [len(w) + task.vocabulary.start_tokens for w in words], widest
    ):
        tokens, lengths = task.vocabulary.pad([words[index] for index in chunk], (rows, width))
        found = np.asarray(probabilities(engine, params, tokens, lengths))
        for row, index in enumerate(chunk):
            own, length = found[row], lengths[row]
            # See `ErrorColumn.MAYBE_SPOILED`, and each engine's `errors` for where to look.
            telling = own[: 1 if engine.computes_padding else length]
            if length and not has_diverged and np.isnan(telling).any():
                alone = tokens[row, None, : length if engine.computes_padding else None]
                own = np.asarray(probabilities(engine, params, alone, length[None]))[0]
            outputs[index] = own[:length].copy()
    return [outputs[index] for index in range(len(words))]


@program(static=1)
def count_errors(
    engine: Engine, params: Any, buckets: tuple[Batch, ...], owners: Any = None
) -> jax.Array:
    """Scores buckets of [chunks, datasets, rows, ...], a chunk at a time.

    The result is [members, rows, the `ErrorColumn`s].
    If there are several datasets, `owners` has the number of each member's.
    """

    def count(member: tuple[jax.Array, Any]) -> jax.Array:
        params, owner = member

        def errors(chunk: Batch) -> jax.Array:
            return engine.errors(params, Batch(*(a[0 if owner is None else owner] for a in chunk)))

        by_bucket = (jax.lax.map(errors, bucket) for bucket in buckets)
        return jnp.concatenate([found.reshape(-1, len(ErrorColumn)) for found in by_bucket])

    return map_members(count, (params, owners))


@program(static=1)
def batch_errors(engine: Engine, params: Any, batch: Batch) -> jax.Array:
    """Scores one member on one batch."""
    return engine.errors(params, batch)


@program(static=0)
def one_member(stacked: Any, index: Any) -> jax.Array:
    return stacked[index]


@program(static=1)
def probabilities(engine: Engine, params: Any, tokens: Any, lengths: Any) -> jax.Array:
    """Runs one member. A position with a logit that is not finite has NaN in every column."""
    logits = engine.logits(params, tokens, lengths)
    # A sigmoid would otherwise turn an infinite logit into a confident 0 or 1.
    is_finite = engine.objective.logits_are_finite(logits)[..., None]
    return jnp.where(is_finite, engine.objective.probabilities(logits), jnp.nan)
