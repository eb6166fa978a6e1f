"""Reads the results under a folder as one flat record a member, and finds what is missing."""

import collections
import dataclasses
import json
from collections.abc import Set
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.text import window
from jflt.data.splits import in_order_of_length
from jflt.runs.config import names_in
from jflt.runs.storage import evaluations, files, verdicts
from jflt.runs.storage.migrations import CURRENT_RECIPE
from jflt.runs.storage.results import read_result
from jflt.sweeps import ledger
from jflt.training.selection import validation_of

_OF_A_MEMBER = ("seed", "lr", "params", "epochs", "max_epochs", "status", "selected_epoch")
_ON_FRESH_BATCHES = ("steps", "max_steps")
_ENDED_EARLY = ("stopped", "stalled", "diverged")


@dataclasses.dataclass(frozen=True)
class Results:
    members: list[Record]
    missing: dict[str, str]  # points that are not whole, each with the reason
    folders: dict[str, Path]  # by point, for those that have results

    def finished(self) -> list[Record]:
        """A member that two folders hold counts once."""
        done = (member for member in self.members if member["status"] != "unfinished")
        return list({repr(member | {"point": "", "member": 0}): member for member in done}.values())

    def only(self, points: Set[str]) -> "Results":
        return Results(
            [member for member in self.members if member["point"] in points],
            {point: why for point, why in self.missing.items() if point in points},
            {point: path for point, path in self.folders.items() if point in points},
        )


def read_results(*folders: Path) -> Results:
    """Each folder is a sweep's, any folder of runs, or one run."""
    parts = [_read_folder(folder, f"{folder}/" * (len(folders) > 1)) for folder in folders]
    members = [member for part in parts for member in part.members]
    return Results(
        _with_further_bins(_with_distinct_names(members)),
        {point: why for part in parts for point, why in part.missing.items()},
        {point: path for part in parts for point, path in part.folders.items()},
    )


def _read_folder(folder: Path, prefix: str) -> Results:
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}; give the one that sweep wrote.")
    expected = ledger.expected_members(folder)
    runs = {path.parent.name: path.parent for path in folder.glob(f"*/{files.HISTORY}")}
    runs |= {path.parent.name: path.parent for path in folder.glob(f"*/{files.RESULT}")}
    if (folder / files.RESULT).exists() or (folder / files.HISTORY).exists():
        runs = {folder.resolve().name: folder}
    if not runs and not expected:
        raise UsageError(f"{folder} holds no results; give the folder that sweep wrote.")

    members, missing, paths = [], {}, dict[str, Path]()
    for name in sorted(runs.keys() | expected.keys()):
        path = runs.get(name, folder / name) / files.RESULT
        try:
            own = _members_of(prefix + name, path, read_result(path)) if path.exists() else []
        except files.DamagedError as error:
            missing[prefix + name] = str(error)
            continue
        members += own
        paths |= {prefix + name: path.parent} if own else {}
        plan = {(m["seed"], m["lr"]): 0 for m in own} | expected.get(name, {})
        whole = sum(_is_whole(member, plan[member["seed"], member["lr"]]) for member in own)
        if whole < len(plan) or not plan:
            error_text = ledger.failure(folder, name)
            missing[prefix + name] = (
                f"failed: {error_text}"
                if error_text
                else f"{whole} of {len(plan) or 'its'} members finished; run its command again"
            )
    return Results(members, missing, paths)


def _with_further_bins(members: list[Record]) -> list[Record]:
    """Numbers the bins that `eval` stored, after those of every run, and alike in all of them."""
    further = [member.pop("further") for member in members]
    first = max((member["bins"].count(",") + 1 for member in members), default=0)
    numbers = {key: n for n, key in enumerate(sorted(set().union(*further)), start=first)}
    for member, own in zip(members, further, strict=True):
        for key, score in own.items():
            fields = _of_split(score | {"name": key[1]}, score) | {"lengths": window(key[0])}
            member |= {f"{name}_bin{numbers[key]}": value for name, value in fields.items()}
    return members


def _of_split(split: Record, scores: Record) -> Record:
    return {
        "selected": scores.get("accuracy"),
        "tokens": scores.get("token_accuracy"),
        "constant": split["constant"],
        "trivial": split.get("trivial"),
        "name": split["name"],
        "shared": share_seen(split),
        "not_finite": scores.get("not_finite", 0.0),
    }


def share_seen(split: Record) -> float:
    """Gives the fraction of a split's distinct strings that an earlier split has too.

    Args:
        split: One of the `splits` of a result, or a record of `Run.evaluate`. Its `shared` counts
            distinct strings, so it must not be divided by `strings`, which counts rows.

    Returns:
        A fraction. For example, 40 rows that repeat 2 training strings give 1.0.
    """
    return split["shared"] / split.get("distinct", split["strings"])


def failed_bin(member: Record) -> list[int] | None:
    """Gives the lengths of the shortest bin in which a member gets a string wrong.

    Args:
        member: One of `Results.members`. The bins that `eval` stored count too.

    Returns:
        For example `[51, 100]`, or None if it is right on every test string.
    """
    for number, lengths in bins_of([member]):
        accuracy = member[f"selected_bin{number}"]
        if accuracy is not None and accuracy < 1:
            return list(parsing.window("bins", lengths, shortest=0))
    return None


def _with_distinct_names(members: list[Record]) -> list[Record]:
    """Different languages may share a name, such as that of a file; so do versions of a model."""
    for setting, mark in (("lang", "language"), ("model", "model_code")):
        kinds = collections.Counter(name for name, _ in {(m[setting], m[mark]) for m in members})
        for member in members:
            fingerprint = member.pop(mark).rpartition("#")[2]
            if kinds[member[setting]] > 1:
                member[setting] += f" ({fingerprint[:6]})"
    return members


def _is_whole(member: Record, wanted: int) -> bool:
    done = member["steps" if member["max_steps"] else "epochs"]
    return member["status"] != "unfinished" and (member["status"] != "done" or done >= wanted)


def members_of_run(folder: Path, result: Record) -> list[Record]:
    """Gives the flat records of a run that is already open, with the bins that `eval` stored."""
    return _with_further_bins(_members_of(folder.name, folder / files.RESULT, result))


def _members_of(point: str, path: Path, result: Record) -> list[Record]:
    with files.reading(path):
        shared = {"point": point, "language": result["language"]} | _flat_settings(result["config"])
        shared["recipe_version"] = shared.get("recipe_version") or CURRENT_RECIPE
        shared["model_code"] = result["model"]
        shared["strings"] = result["strings_digest"][:8]
        shared["files"] = result["files_digest"] and result["files_digest"][:8]
        (held_out,) = (split for split in result["splits"] if split["role"] == "validation")
        tests = [split for split in result["splits"] if split["role"] == "test"]
        records, further = [], evaluations.read(path.parent)
        for index, member in enumerate(result["members"]):
            validation = validation_of(member["scores"].get("selected", {}))
            record = shared | {"member": index}
            record |= {key: member[key] for key in _OF_A_MEMBER}
            record |= {key: member.get(key) for key in _ON_FRESH_BATCHES}
            record |= {f"validation_{key}": validation.get(key) for key in ("accuracy", "loss")}
            record["validation_shared"] = share_seen(held_out)
            record["validation_not_finite"] = validation.get("not_finite", 0.0)
            proof = verdicts.read(path.parent, member)
            record["verdict"] = proof and proof["verdict"]
            record["right_to"] = proof and proof["right_to"]
            for number, split in enumerate(tests):
                record[f"proved_bin{number}"] = proof and verdicts.proves(
                    proof, split["lengths"][1]
                )
                fields = _of_split(
                    split, member["scores"].get("selected", {}).get(split["name"], {})
                )
                for score in ("selected", "final", "best"):
                    fields[score] = member[score][number] if member["epochs"] else None
                record |= {f"{name}_bin{number}": value for name, value in fields.items()}
            record["further"] = {
                (tuple(own["lengths"]), f"eval {as_flag(own['drawn'])}".strip()): own
                for own in further
                if evaluations.is_of(own, member)
            }
            records.append(record)
    _keep_ended_members_with_their_seeds(records)
    return records


def _keep_ended_members_with_their_seeds(members: list[Record]) -> None:
    """Gives a member that ended early the budget to which the rest of its run was extended.

    Extending a run leaves such a member as it was. With its old budget it would count as another
    configuration, and the mean over seeds would silently leave out the seeds that diverged.
    """
    budget = "max_steps" if members and members[0]["max_steps"] else "max_epochs"
    for member in (member for member in members if member["status"] in _ENDED_EARLY):
        same_rate = [other for other in members if other["lr"] == member["lr"]]
        completed = {other[budget] for other in same_rate if other["status"] not in _ENDED_EARLY}
        if member[budget] not in completed:
            member[budget] = max(other[budget] for other in same_rate)


def bins_of(members: list[Record]) -> list[tuple[int, str]]:
    """Gives the number and the lengths of each bin that all of them have, the shortest first."""
    bins = dict(enumerate(members[0]["bins"].split(",")))
    for field, lengths in members[0].items():
        if field.startswith("lengths_bin") and all(field in member for member in members):
            bins[int(field.removeprefix("lengths_bin"))] = lengths
    order = in_order_of_length([parsing.window("bins", own, shortest=0) for own in bins.values()])
    return [list(bins.items())[place] for place in order]


def _flat_settings(config: Record) -> Record:
    """Gives one scalar for each setting, so that records can be grouped and written as CSV."""
    ensemble = names_in("ensemble")
    return {name: as_flag(value) for name, value in config.items() if name not in ensemble}


def as_flag(value: Any) -> Any:
    match value:
        case dict():
            return ",".join(f"{name}={_as_text(own)}" for name, own in value.items())
        case [int(lo), int(hi)]:
            return f"{lo}-{hi}"
        case list():
            return ",".join(str(as_flag(part)) for part in value)
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
