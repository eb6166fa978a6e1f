"""The scores on further bins that `eval` leaves in a run's folder, one file for each call."""

import hashlib
from pathlib import Path

from jflt._base.parsing import Record
from jflt.runs import files

FOLDER = "evaluations"


def write(run: Path, drawn: Record, scores: list[Record], members: list[Record]) -> None:
    """`drawn` says how the strings were drawn. The same bins, drawn alike, replace their file."""
    name = hashlib.sha256(repr([drawn, [own["lengths"] for own in scores]]).encode()).hexdigest()
    kept = [own | {"selected_epoch": members[own["member"]]["selected_epoch"]} for own in scores]
    with files.writing(run / FOLDER):
        (run / FOLDER).mkdir(exist_ok=True)
    files.write_document(run / FOLDER / f"{name[:12]}.json", {"drawn": drawn, "scores": kept})


def read(run: Path) -> list[Record]:
    """Gives each member's score on each bin, with how it was drawn."""
    found = []
    for path in sorted((run / FOLDER).glob("*.json")):
        document = files.read_document(path)
        with files.reading(path):
            found += [own | {"drawn": document["drawn"]} for own in document["scores"]]
    return found


def is_of(score: Record, member: Record) -> bool:
    """A score is stale once further training has selected other weights."""
    return all(score[key] == member[key] for key in ("seed", "lr", "selected_epoch"))
