"""The verdicts that `prove` leaves in a run's folder, one file a member."""

from pathlib import Path

from jflt._base.parsing import Record
from jflt.runs import files

FOLDER = "proofs"


def path_in(folder: Path, member: Record) -> Path:
    return folder / f"seed{member['seed']}-lr{member['lr']}.json"


def write(path: Path, record: Record) -> None:
    """A certificate lies beside the verdict. Only its name is stored, so the folder can move."""
    name = record["certificate"] and Path(record["certificate"]).name
    files.write_document(path, record | {"certificate": name})


def read(run: Path, member: Record) -> Record | None:
    """A verdict is stale once further training has selected other weights."""
    if not (path := path_in(run / FOLDER, member)).exists():
        return None
    try:
        record = files.read_document(path)
        with files.reading(path):
            settles(record, 1)
            record["certificate"] = record["certificate"] and str(path.with_suffix(".npz"))
            is_current = record["selected_epoch"] == member["selected_epoch"]
    except files.DamagedError:
        return None  # It can be found again, so it need not stop a table.
    return {key: own for key, own in record.items() if key != "format"} if is_current else None


def proves(record: Record, length: int) -> bool:
    """Says whether the member is proved right on every string up to this length."""
    right_to = record["right_to"]
    return record["verdict"] == "proved" and (right_to is None or right_to >= length)


def settles(record: Record, length: int | None) -> bool:
    return record["verdict"] == "refuted" or proves(record, length or 0)
