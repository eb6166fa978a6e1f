"""The format of `evaluations/`: scores on further bins, with one file for each call of `eval`.

A run may be trained further afterwards, and then select other weights. So each score is stored with
a mark of the weights that it is about, and `is_of` tells whether it still applies. `verdicts.py`
uses the same marks.
"""

import hashlib
from pathlib import Path

from jflt._base.parsing import Record
from jflt.data.splits import cut_into_bins, file_labels_of
from jflt.runs.storage import files
from jflt.training.selection import validation_of

FOLDER = "evaluations"


def write(run: Path, drawn: Record, scores: list[Record], members: list[Record]) -> None:
    """Stores scores. Those on the same bins, drawn in the same way, replace the earlier file.

    Args:
        run: The run's folder.
        drawn: The settings with which the strings were drawn.
        scores: What `Run.evaluate` returned.
        members: The `members` of the run's result.
    """
    windows = [score["lengths"] for score in scores]
    name = hashlib.sha256(repr([drawn, windows]).encode()).hexdigest()
    kept = [score | mark_of_weights(members[score["member"]]) for score in scores]
    with files.writing(run / FOLDER):
        (run / FOLDER).mkdir(exist_ok=True)
    files.write_document(run / FOLDER / f"{name[:12]}.json", {"drawn": drawn, "scores": kept})


def read(run: Path) -> list[Record]:
    """Gives each member's score on each bin, with how it was drawn."""
    found = []
    for path in sorted((run / FOLDER).glob("*.json")):
        document = files.read_document(path)
        with files.reading(path):
            found += [score | {"drawn": document["drawn"]} for score in document["scores"]]
    return with_distinct_counts(run, found)


def with_distinct_counts(run: Path, scores: list[Record]) -> list[Record]:
    """Adds `distinct`, the number of different strings in the bin, where the overlap needs it.

    Drawn bins never repeat a string, but a bin that was cut from a dataset's test file may. Such a
    bin is cut again from the run's stored strings and counted.

    Args:
        run: The run's folder.
        scores: Records of `Run.evaluate` on bins that were asked for by their lengths.

    Returns:
        The same records. For example, a bin of 40 rows that repeat 2 training strings has
        `strings` 40, `shared` 2 and also `distinct` 2.
    """
    uncounted = {_bin_of(score) for score in scores if score["shared"] and "distinct" not in score}
    if not uncounted:
        return scores
    # This import loads JAX, and `jflt --help` loads this module.
    from jflt.runs.storage.folder import RunFolder

    folder = RunFolder(run)
    header = folder.header()
    task = header.experiment.task
    if task.language.is_known:
        return scores
    tests, counts = folder.splits(header).tests, {}
    for lengths, strings in uncounted:
        (split,) = cut_into_bins(tests, file_labels_of(task), [lengths], strings)
        counts[lengths, strings] = {"distinct": len(set(split.words))}
    return [counts.get(_bin_of(score), {}) | score for score in scores]


def _bin_of(score: Record) -> tuple[tuple[int, int], int]:
    shortest, longest = score["lengths"]
    return (shortest, longest), score["strings"]


def mark_of_weights(member: Record) -> Record:
    """Gives what tells a member's selected weights from other weights, without loading them.

    The epoch alone is not enough, because two runs may select the same epoch.

    Args:
        member: One of the `members` of a run's result.

    Returns:
        For example, `{"selected_epoch": 7, "validation_loss": 0.0123}`.
    """
    validation = validation_of(member["scores"].get("selected", {}))
    return {"selected_epoch": member["selected_epoch"], "validation_loss": validation.get("loss")}


def is_of(record: Record, member: Record) -> bool:
    """Says whether a stored score or verdict is about the weights that the member has selected now.

    A record that was stored without a validation loss is judged by its epoch alone.
    """
    mark = mark_of_weights(member)
    same_member = all(record[key] == member[key] for key in ("seed", "lr"))
    same_loss = record.get("validation_loss", mark["validation_loss"]) == mark["validation_loss"]
    return same_member and same_loss and record["selected_epoch"] == mark["selected_epoch"]
