"""Reads the results under a folder as one flat record for each member, and finds what is missing.

A record holds only scalars, so that it can be grouped, and written as a row of CSV. It has the
run's settings, the member's `seed`, `lr` and `status`, its validation scores, and for test bin
number N such fields as `selected_binN`, `best_binN` and `constant_binN`. These records are what
`jflt table --members` prints, and what aggregate.py and `compare` start from.
"""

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
from jflt.runs.recipe_versions import CURRENT_RECIPE
from jflt.runs.storage import evaluations, files, verdicts
from jflt.runs.storage.results import read_result
from jflt.sweeps import ledger
from jflt.sweeps.scores import SCORES, TALLIES
from jflt.training.selection import validation_of

_OF_A_MEMBER = ("seed", "lr", "params", "epochs", "max_epochs", "status", "selected_epoch")
_ON_FRESH_BATCHES = ("steps", "max_steps")
_ENDED_EARLY = ("stopped", "fitted", "stalled", "diverged")


@dataclasses.dataclass(frozen=True)
class Results:
    """What some folders of runs hold.

    Attributes:
        members: A flat record for each member, finished or not.
        missing: The reason for each point that is absent, damaged, failed or unfinished.
        folders: The run folder of each point that has results.
    """

    members: list[Record]
    missing: dict[str, str]
    folders: dict[str, Path]

    def finished(self) -> list[Record]:
        """Returns the members that have ended. One that two folders hold counts once."""
        distinct = {}
        for member in self.members:
            if member["status"] != "unfinished":
                without_location = member | {"point": "", "member": 0}
                distinct[repr(without_location)] = member
        return list(distinct.values())

    def only(self, points: Set[str]) -> "Results":
        """Returns the results of these points."""
        return Results(
            [member for member in self.members if member["point"] in points],
            {point: why for point, why in self.missing.items() if point in points},
            {point: path for point, path in self.folders.items() if point in points},
        )


def read_results(*folders: Path) -> Results:
    """Reads the results in folders, each of which is a sweep's, any folder of runs, or one run.

    With several folders, a point's name starts with its folder.

    Raises:
        UsageError: A folder does not exist, or holds no results.
    """
    members: list[Record] = []
    missing: dict[str, str] = {}
    paths: dict[str, Path] = {}
    for folder in folders:
        results = _read_folder(folder, prefix=f"{folder}/" if len(folders) > 1 else "")
        members += results.members
        missing |= results.missing
        paths |= results.folders
    return Results(_with_further_bins(_with_distinct_names(members)), missing, paths)


def _read_folder(folder: Path, prefix: str) -> Results:
    """Reads the members of a sweep or of a single run, and says why any point is incomplete.

    `prefix` is put before the name of each point.
    """
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}; give the one that sweep wrote.")
    expected = ledger.expected_members(folder)
    runs = {path.parent.name: path.parent for path in folder.glob(f"*/{files.HISTORY}")}
    runs |= {path.parent.name: path.parent for path in folder.glob(f"*/{files.RESULT}")}
    if (folder / files.RESULT).exists() or (folder / files.HISTORY).exists():
        runs = {folder.resolve().name: folder}
    if not runs and not expected:
        raise UsageError(f"{folder} holds no results; give the folder that sweep wrote.")

    members: list[Record] = []
    missing: dict[str, str] = {}
    paths: dict[str, Path] = {}
    for name in sorted(runs.keys() | expected.keys()):
        point = prefix + name
        path = runs.get(name, folder / name) / files.RESULT
        try:
            stored = _members_of(point, path, read_result(path)) if path.exists() else []
        except files.DamagedError as error:
            missing[point] = str(error)
            continue
        if stored:
            members += stored
            paths[point] = path.parent
        # A member that no grid lists is complete whenever it has ended.
        plan = {(m["seed"], m["lr"]): 0 for m in stored} | expected.get(name, {})
        complete = sum(_is_complete(m, plan[m["seed"], m["lr"]]) for m in stored)
        if complete < len(plan) or not plan:
            failure = ledger.failure(folder, name)
            wanted = len(plan) or "its"
            unfinished = f"{complete} of {wanted} members finished; run its command again"
            missing[point] = f"failed: {failure}" if failure else unfinished
    return Results(members, missing, paths)


def _with_further_bins(members: list[Record]) -> list[Record]:
    """Turns the scores that `eval` stored, which wait under "further", into flat fields.

    Those bins are numbered after the test bins of every run, and alike in all the members.
    """
    further = [member.pop("further") for member in members]
    first = max((member["bins"].count(",") + 1 for member in members), default=0)
    all_bins = sorted(set().union(*further))
    numbers = {key: number for number, key in enumerate(all_bins, start=first)}
    for member, scores in zip(members, further, strict=True):
        for (lengths, name), score in scores.items():
            fields = _bin_fields(score | {"name": name}, score) | {"lengths": window(lengths)}
            number = numbers[lengths, name]
            member |= {f"{field}_bin{number}": value for field, value in fields.items()}
    return members


def _bin_fields(split: Record, scores: Record) -> Record:
    """Returns a member's fields for one test bin, without their suffix `_binN`."""
    return {
        **{score.field: scores.get(name) for name, score in SCORES.items()},
        "constant": split["constant"],
        "trivial": split.get("trivial"),
        "trivial_rule": split.get("trivial_rule"),
        "name": split["name"],
        "shared": share_seen(split),
        "not_finite": scores.get("not_finite", 0.0),
        **{name: scores.get(name) for name in TALLIES},
    }


def share_seen(split: Record) -> float:
    """Returns the fraction of a split's distinct strings that an earlier split has too.

    Args:
        split: One of the `splits` of a result, or a record of `Run.evaluate`. Its `shared` counts
            distinct strings, so it must not be divided by `strings`, which counts rows.

    Returns:
        A fraction. For example, 40 rows that repeat 2 training strings give 1.0.
    """
    return split["shared"] / split.get("distinct", split["strings"])


def failed_bin(member: Record) -> list[int] | None:
    """Returns the lengths of the shortest bin in which a member gets a string wrong.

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
    """Adds a fingerprint to the name of a language or model where that name is ambiguous.

    Different languages may share a name, such as that of a file, and so do the versions of a custom
    model.
    """
    for member in members:
        if member["lang_args"]:  # It is built in, and that column tells its versions apart.
            member["language"] = member["lang"]
    for setting, exact in (("lang", "language"), ("model", "model_code")):
        versions = collections.Counter(
            name for name, _ in {(m[setting], m[exact]) for m in members}
        )
        for member in members:
            fingerprint = member.pop(exact).rpartition("#")[2]
            if versions[member[setting]] > 1:
                member[setting] += f" ({fingerprint[:6]})"
    return members


def _is_complete(member: Record, wanted: int) -> bool:
    """Says whether a member has ended early, or has had the epochs or steps that are wanted."""
    done = member["steps" if member["max_steps"] else "epochs"]
    return member["status"] != "unfinished" and (member["status"] != "done" or done >= wanted)


def members_of_run(folder: Path, result: Record) -> list[Record]:
    """Returns the flat records of a run that is already open, with the bins that `eval` stored."""
    return _with_further_bins(_members_of(folder.name, folder / files.RESULT, result))


def _members_of(point: str, path: Path, result: Record) -> list[Record]:
    """Flattens one run's `result`, which was read from `path`, into a record for each member."""
    with files.reading(path):
        shared = {"point": point, "language": result["language"]} | flat_settings(result["config"])
        shared["recipe_version"] = shared.get("recipe_version") or CURRENT_RECIPE
        shared.setdefault("lang_args", "")
        shared["model_code"] = result["model"]
        shared["strings"] = result["strings_digest"][:8]
        shared["files"] = result["files_digest"][:8] if result["files_digest"] else None
        (validation_split,) = (split for split in result["splits"] if split["role"] == "validation")
        tests = [split for split in result["splits"] if split["role"] == "test"]
        records, further = [], evaluations.read(path.parent)
        for index, member in enumerate(result["members"]):
            selected = member["scores"].get("selected", {})
            validation = validation_of(selected)
            record = shared | {"member": index}
            record |= {key: member[key] for key in _OF_A_MEMBER}
            record |= {key: member.get(key) for key in _ON_FRESH_BATCHES}
            record |= {f"validation_{key}": validation.get(key) for key in ("accuracy", "loss")}
            record["validation_shared"] = share_seen(validation_split)
            record["validation_not_finite"] = validation.get("not_finite", 0.0)
            proof = verdicts.read(path.parent, member)
            record["verdict"] = proof["verdict"] if proof else None
            record["right_to"] = proof["right_to"] if proof else None
            for number, split in enumerate(tests):
                proved = verdicts.proves(proof, split["lengths"][1]) if proof else None
                record[f"proved_bin{number}"] = proved
                fields = _bin_fields(split, selected.get(split["name"], {}))
                for kind in ("selected", "final", "best"):
                    fields[kind] = member[kind][number] if member["epochs"] else None
                record |= {f"{name}_bin{number}": value for name, value in fields.items()}
            # `_with_further_bins` numbers these, once the bins of all the runs are known.
            record["further"] = {
                (tuple(score["lengths"]), f"eval {as_flag(score['drawn'])}".strip()): score
                for score in further
                if evaluations.is_of(score, member)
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
    """Returns the number and the lengths of each bin that all of them have, the shortest first."""
    bins = dict(enumerate(members[0]["bins"].split(",")))
    for field, lengths in members[0].items():
        if field.startswith("lengths_bin") and all(field in member for member in members):
            bins[int(field.removeprefix("lengths_bin"))] = lengths
    order = in_order_of_length([parsing.window("bins", text, shortest=0) for text in bins.values()])
    return [list(bins.items())[place] for place in order]


def flat_settings(config: Record) -> Record:
    """Returns one scalar for each setting, so that records can be grouped and written as CSV."""
    ensemble = names_in("ensemble")
    return {name: as_flag(value) for name, value in config.items() if name not in ensemble}


def as_flag(value: Any) -> Any:
    """Writes a stored list or dictionary as a flag would, such as "2-50,51-100" or "a=1,b=2"."""
    match value:
        case dict():
            return ",".join(f"{name}={_as_text(item)}" for name, item in value.items())
        case [int(shortest), int(longest)]:
            return f"{shortest}-{longest}"
        case list():
            return ",".join(str(as_flag(part)) for part in value)
    return value


def language_label(name: str, lang_args: str | None) -> str:
    """Names a language with the parameters that `as_flag` wrote, as in `mqar (pairs=8)`."""
    return f"{name} ({lang_args.replace(',', ', ')})" if lang_args else name


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
