"""Scores members on a dataset's validation and test splits, and predicts for any strings."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jflt.data.buckets import CHUNK_POSITIONS, bucket_chunks, chunks_of_few_shapes
from jflt.data.dataset import Dataset
from jflt.engines.engine import Engine
from jflt.languages.machine import Word
from jflt.tasks.task import Task
from jflt.tasks.transduce import Transduce
from jflt.training import decoding, programs
from jflt.training.devices import Placement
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
        return max(programs.count_errors.bytes_needed(*call) for call in calls)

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
        head = dataclasses.replace(engine, objective=first.task.objective)
        return (head, params, buckets, owners), places

    def _score(
        self, datasets: Sequence[Dataset], params: Any, members: Sequence[int], positions: int
    ) -> list[Scores]:
        call, places = self._call(datasets, params, positions)
        errors, found = jax.device_get(programs.count_errors(*call)), []
        for member in members:
            owner = self.owners[member]
            dataset, own = datasets[owner], errors[member, places[owner]]
            if isinstance(task := dataset.task, Transduce) and task.answering.is_fed_back:
                flat = programs.one_member(params, self.placement.share(np.int32(member)))
                flat = self.placement.on_one_device().share(flat)
                _decode_the_wrong(self.engine, task, dataset, flat, own)
            found.append(_by_split(self.engine.model.columns, dataset, own))
        return found


def _decode_the_wrong(
    engine: Engine, task: Transduce, dataset: Dataset, params: Any, errors: np.ndarray
) -> None:
    """Counts again the errors that were found with the true answer fed back.

    Decoding reads the same tokens up to its first mistake, so only what follows one can differ.
    """
    batch, _ = dataset.scored_rows
    words = [word for split in dataset.splits.scored for word in split.words]
    rows = np.flatnonzero((errors[:, 2] > 0) & (np.count_nonzero(batch.weights, axis=1) > 1))
    widest = task.width(max(map(len, words)))
    written = decoding.decode(engine.model, task, params, [words[row] for row in rows], widest)
    for row, own in zip(rows, written, strict=True):
        answer = task.answer_in(batch.targets[row, batch.weights[row] > 0, 0].tolist())
        wrong = task.wrong_positions(own, answer)
        errors[row, 1:] = wrong.sum(), wrong.any()


def _by_split(columns: int, dataset: Dataset, errors: np.ndarray) -> Scores:
    scores: Scores = {}
    for number, split in enumerate(dataset.splits.scored):
        strings, positions = len(split.lengths), dataset.positions[split.name]
        own = errors[dataset.scored_rows[1] == number]
        loss, wrong_positions, wrong_strings = own.sum(axis=0, dtype=np.float64).tolist()
        scores[split.name] = {
            "accuracy": (strings - wrong_strings) / strings,
            "token_accuracy": (positions - wrong_positions) / positions,
            "loss": finite_or_none(loss / positions / dataset.task.objective.terms(columns)),
        }
    return scores


def score_one(engine: Engine, dataset: Dataset, params: np.ndarray) -> Scores:
    """Scores one member's flat parameters, on one device."""
    placement = Placement.for_engine(engine).on_one_device()
    (scores,) = Scorer(engine, placement, [[dataset]], [0]).score(placement.stack([params], 1), [0])
    return scores


def predict(
    engine: Engine, task: Task, params: np.ndarray, words: Sequence[Word], widest: int
) -> list[np.ndarray]:
    """Gives [time, columns] probabilities for each word. No input is padded beyond `widest`."""
    params = Placement.for_engine(engine).on_one_device().share(params)
    outputs: dict[int, np.ndarray] = {}
    for chunk, rows, width in chunks_of_few_shapes([len(w) + task.bos for w in words], widest):
        tokens, lengths = task.padded([words[index] for index in chunk], rows, width)
        found = np.asarray(programs.probabilities(engine, params, tokens, lengths))
        for row, index in enumerate(chunk):
            outputs[index] = task.outputs_for(words[index], found[row]).copy()
    return [outputs[index] for index in range(len(words))]
