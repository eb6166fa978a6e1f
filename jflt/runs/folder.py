"""A run folder. docs/run-folders.md describes its files.

`history.json` names the checkpoint that goes with it, and is replaced last and atomically. So at
every moment the folder holds one whole state, and anything else in it is left over from a crash.
"""

import contextlib
import dataclasses
import io
import logging
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import filelock
import jax
import numpy as np

from jflt import parsing
from jflt.architectures.own import OwnModel
from jflt.config import Config, resolve
from jflt.errors import UsageError
from jflt.importing import is_reference
from jflt.languages.definitions import from_stored
from jflt.member import Member, Weights
from jflt.runs import checkpoints, files
from jflt.runs.files import CONFIG, HISTORY, RESULT, STRINGS
from jflt.runs.results import stored_settings, summarize, summarize_member

_CHECKPOINTS, _LOCK = "checkpoints", ".lock"
_RANDOM_NAME = "[0-9a-f]" * 8  # as a pattern

_log = logging.getLogger("jflt")


class BusyError(UsageError):
    """Another process is training in this folder."""


class ParameterLayout(Protocol):
    def to_tree(self, flat: Any) -> dict[str, Any]: ...
    def to_flat(self, tree: dict[str, Any]) -> Any: ...


@dataclasses.dataclass(frozen=True)
class Header:
    """What never changes in a run."""

    config: Config  # resolved, as first asked for
    identity: dict[str, Any]
    strings_digest: str
    splits: list[dict[str, Any]]
    parameters: int
    versions: dict[str, str]
    shapes: dict[str, Any] | None = None  # of the parameters, which open without a user's code

    def summarize(self, members: list[Member]) -> dict[str, Any]:
        return summarize(self.config_of(members), self.splits, self.parameters, members)

    def config_of(self, members: list[Member]) -> Config:
        if not members:
            return self.config
        return dataclasses.replace(
            self.config,
            lr=tuple(member.lr for member in members),
            seeds=tuple(member.seed for member in members),
            epochs=max(member.epochs_wanted for member in members),
        )


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = parsing.path(path)

    def holds_run(self) -> bool:
        """False if a run may be started here. Raises if the place is taken by something else."""
        with files.reading(self.path):
            names = {p.name for p in self.path.iterdir()} if self.path.is_dir() else set()
        if CONFIG in names:
            return True
        if {HISTORY, _CHECKPOINTS} <= names or {HISTORY, RESULT} <= names:
            raise files.DamagedError(self.path / CONFIG, "the rest of the run is there")
        # The lock file comes first, so beside it these names are from a start that was cut short.
        ours = {STRINGS, HISTORY} if _LOCK in names else set()
        if self.path.is_file() or any(not name.startswith(".") for name in names - ours):
            raise UsageError(f"{self.path} exists and is not a run folder; choose another path.")
        return False

    @contextlib.contextmanager
    def locked(self, wait: bool) -> Iterator[None]:
        """The system releases the lock if its process dies."""
        lock = filelock.FileLock(self.path / _LOCK)
        with files.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                if not wait:
                    raise BusyError(f"another process is training in {self.path}.") from None
                _log.warning("Another process is training in %s; waiting for it.", self.path)
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def create(self, header: Header, strings: dict[str, np.ndarray]) -> None:
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, format=files.FORMAT, **strings)
        files.write_bytes(self.path / STRINGS, packed.getvalue())
        files.write_document(self.path / HISTORY, {"checkpoint": None, "members": []})
        document = vars(header) | {
            "config": stored_settings(header.config),
            "language": header.config.language._stored,
        }
        if isinstance(header.config.model, OwnModel):
            document["model"] = header.config.model.stored
        files.write_document(self.path / CONFIG, document)

    def header(self) -> Header:
        if not self.holds_run():
            raise UsageError(f"there is no run in {self.path}; give the folder that train wrote.")
        document = files.read_document(self.path / CONFIG)
        with files.reading(self.path / CONFIG):
            names = (field.name for field in dataclasses.fields(Header))
            values = {name: document[name] for name in names if name in document}
            own: dict[str, Any] = {}
            if document["language"]:
                own["lang"] = from_stored(document["language"])
            if "model" in document:
                own["model"] = OwnModel.from_stored(document["model"])
            for name in {"lang", "model"} - own.keys():
                if is_reference(str(values["config"][name]).strip()):  # a folder never runs code
                    raise ValueError(f"its {name} has no definition")
            values["config"] = resolve(Config(**values["config"] | own))
            return Header(**values)

    @contextlib.contextmanager
    def strings(self) -> Iterator[dict[str, np.ndarray]]:
        """An error inside the block is reported as damage to the file."""
        path = self.path / STRINGS
        with files.reading(path), path.open("rb") as file:
            yield dict(np.load(file, allow_pickle=False))

    def members(self, layout: ParameterLayout | None = None) -> list[Member]:
        """With their weights if a layout is given."""
        while True:
            document = files.read_document(self.path / HISTORY)
            try:
                with files.reading(self.path / HISTORY):
                    return self._read_members(document, layout)
            except files.DamagedError:
                # A process that is training here may have just replaced the checkpoint.
                if files.read_document(self.path / HISTORY) == document:
                    raise

    def _read_members(
        self, document: dict[str, Any], layout: ParameterLayout | None
    ) -> list[Member]:
        members = [Member(**r | {"history": tuple(r["history"])}) for r in document["members"]]
        for member in members:
            summarize_member(member, 0)  # fails here, as damage, if the history is malformed
        if layout and (checkpoint := document["checkpoint"]):
            tree = checkpoints.load(
                self.path / _CHECKPOINTS / checkpoint["name"], checkpoint["files"]
            )
            latest, selected = layout.to_flat(tree["latest"]), layout.to_flat(tree["selected"])
            for row, index in enumerate(checkpoint["members"]):
                moments = {name: moment[row] for name, moment in tree.get("optimizer", {}).items()}
                weights = Weights(latest[row], selected[row], moments)
                members[index] = dataclasses.replace(members[index], weights=weights)
        return members

    def save(self, header: Header, members: list[Member], layout: ParameterLayout) -> None:
        """Only under the lock."""
        rows = {
            index: vars(member.weights) for index, member in enumerate(members) if member.weights
        }
        checkpoint = None
        if rows:
            tree = jax.tree.map(lambda *leaves: np.stack(leaves), *rows.values())
            tree |= {name: layout.to_tree(tree[name]) for name in ("latest", "selected")}
            name = uuid.uuid4().hex[:8]
            digests = checkpoints.save(
                self.path / _CHECKPOINTS / name, {k: v for k, v in tree.items() if v}
            )
            checkpoint = {"name": name, "files": digests, "members": list(rows)}
        records = [{k: v for k, v in vars(member).items() if k != "weights"} for member in members]
        files.write_document(self.path / HISTORY, {"checkpoint": checkpoint, "members": records})
        self.tidy(header, members)

    def tidy(self, header: Header, members: list[Member]) -> None:
        """Removes what the stored state does not use, then updates the result. Under the lock."""
        checkpoint = files.read_document(self.path / HISTORY)["checkpoint"]
        for old in self.path.glob(f"{_CHECKPOINTS}/{_RANDOM_NAME}"):
            if not checkpoint or old.name != checkpoint["name"]:
                shutil.rmtree(old, ignore_errors=True)
        for temporary in self.path.glob(f".*.{_RANDOM_NAME}.tmp"):
            temporary.unlink(missing_ok=True)
        if members:
            files.write_document(self.path / RESULT, header.summarize(members))

    def result_is_current(self, header: Header, members: list[Member]) -> bool:
        try:
            stored = files.read_document(self.path / RESULT)
        except files.DamagedError:
            return False
        return stored.get("members") == header.summarize(members)["members"]
