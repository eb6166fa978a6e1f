"""Scores members on a dataset's validation and test splits, and predicts for any strings."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflt.data.buckets import bucket_chunks, chunks_of_few_shapes
from jflt.data.dataset import Dataset
from jflt.engines.engine import Engine
from jflt.languages.machine import Word
from jflt.tasks.task import Task
from jflt.tasks.transduce import Transduce
from jflt.training import decoding, programs
from jflt.training.devices import Placement
from jflt.training.member import finite_or_none
from jflt.training.selection import Scores


def score(
    engine: Engine, placement: Placement, dataset: Dataset, params: Any, members: Sequence[int]
) -> list[Scores]:
    """Scores these rows of `params`, which `placement` has stacked."""

    def arrange() -> tuple[Any, np.ndarray]:
        buckets, places = bucket_chunks(dataset.scored_rows[0], engine.scoring_buckets)
        return placement.share(buckets), places

    buckets, places = dataset.arranged.get(("scoring", engine.name, placement), arrange)
    errors = np.asarray(programs.count_errors(engine, params, buckets))[:, places][members]
    if isinstance(task := dataset.task, Transduce) and task.answering.is_fed_back:
        for own, flat in zip(errors, np.asarray(params)[members], strict=True):
            _decode_the_wrong(engine, task, dataset, placement.on_one_device().share(flat), own)
    return [_by_split(engine, dataset, own) for own in errors]


def score_heads(
    engine: Engine,
    placement: Placement,
    datasets: Sequence[Dataset],
    params: Any,
    members: Sequence[int],
) -> list[Scores]:
    """A further language's scores stand beside the first's, under keys such as `loss:parity`."""
    found = score(engine, placement, datasets[0], params, members)
    for dataset in datasets[1:]:
        head = dataclasses.replace(engine, objective=dataset.task.objective)
        for scores, more in zip(
            found, score(head, placement, dataset, params, members), strict=True
        ):
            for split, own in more.items():
                scores[split] |= {f"{name}:{dataset.task.language}": own[name] for name in own}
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


def _by_split(engine: Engine, dataset: Dataset, errors: np.ndarray) -> Scores:
    scores: Scores = {}
    for number, split in enumerate(dataset.splits.scored):
        strings, positions = len(split.lengths), dataset.positions[split.name]
        own = errors[dataset.scored_rows[1] == number]
        loss, wrong_positions, wrong_strings = own.sum(axis=0, dtype=np.float64).tolist()
        scores[split.name] = {
            "accuracy": (strings - wrong_strings) / strings,
            "token_accuracy": (positions - wrong_positions) / positions,
            "loss": finite_or_none(loss / positions / engine.objective.terms(engine.model.columns)),
        }
    return scores


def score_one(engine: Engine, dataset: Dataset, params: np.ndarray) -> Scores:
    """Scores one member's flat parameters, on one device."""
    placement = Placement.for_engine(engine).on_one_device()
    (scores,) = score(engine, placement, dataset, placement.stack([params], 1), [0])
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
