"""`RunFolder`: reads and writes a run's files in an order that survives a crash at any moment.

A save first writes a new checkpoint beside the old one. Then it atomically replaces `history.json`,
which names the checkpoint that goes with it, and only then deletes the old checkpoint. So the
folder always holds one whole state, and anything else in it is left over from a crash.

A process that writes holds the folder's lock. One that only reads needs none.
"""

import contextlib
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt.data.splits import Splits
from jflt.models.parameters import Layout
from jflt.runs.storage import checkpoints, files, history, results, strings
from jflt.runs.storage.files import CONFIG, HISTORY, RESULT, STRINGS
from jflt.runs.storage.header import Header
from jflt.training.member import Member

_CHECKPOINTS, _LOCK = "checkpoints", ".lock"
_RANDOM_NAME = "[0-9a-f]" * 8  # This matches eight hex digits both as a regex and as a glob.
# Orbax's manager takes any folder with a number for its name as a whole step, so a checkpoint is
# written under another name first.
_PARTIAL = "partial"
_OUR_CHECKPOINTS = re.compile(rf"[0-9]+|{_PARTIAL}|{_RANDOM_NAME}")  # Format 1 has random names.

_log = logging.getLogger("jflt")


class BusyError(UsageError):
    """Another process is training in this folder."""


class RunFolder:
    """The folder of one run, which need not exist yet. Making this object touches no file."""

    def __init__(self, path: str | Path) -> None:
        self.path = parsing.path(path)

    def holds_run(self) -> bool:
        """Returns True if there is a run here, and False if one may start here.

        Raises:
            UsageError: Something else has the place, or the run has lost its `config.json`.
        """
        with files.reading(self.path):
            names = {path.name for path in self.path.iterdir()} if self.path.is_dir() else set()
        if CONFIG in names:
            return True
        if {HISTORY, _CHECKPOINTS} <= names or {HISTORY, RESULT} <= names:
            raise files.DamagedError(self.path / CONFIG, "the rest of the run is there")
        # The lock file comes first, so beside it these names are from a start that was cut short.
        from_crash = {STRINGS, HISTORY} if _LOCK in names else set()
        if self.path.is_file() or any(not name.startswith(".") for name in names - from_crash):
            raise UsageError(f"{self.path} exists and is not a run folder; choose another path.")
        return False

    @contextlib.contextmanager
    def locked(self, wait: bool) -> Iterator[None]:
        """Makes the folder if need be, and holds its lock. The lock ends if the process dies.

        Args:
            wait: Whether to wait if another process has the lock, or to raise a `BusyError`.
        """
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

    def create(self, header: Header, splits: Splits) -> None:
        """Starts a run. `config.json` comes last, as it marks the folder as a run's."""
        strings.write(self.path / STRINGS, splits)
        files.write_document(self.path / HISTORY, history.document([], None))
        files.write_document(self.path / CONFIG, header.to_document())

    def header(self) -> Header:
        """Reads `config.json`, or raises a UsageError if there is no run here."""
        if not self.holds_run():
            raise UsageError(f"there is no run in {self.path}; give the folder that train wrote.")
        document = files.read_document(self.path / CONFIG)
        with files.reading(self.path / CONFIG):
            return Header.from_document(document)

    def splits(self, header: Header) -> Splits:
        return strings.read(self.path / STRINGS, header.splits, header.strings_digest)

    def members(self, layout: Layout | None = None) -> list[Member]:
        """Reads the members and their histories.

        Args:
            layout: The names and shapes of the parameters. Without it, no weights are read.
        """
        while True:
            document = files.read_document(self.path / HISTORY)
            try:
                with files.reading(self.path / HISTORY):
                    return self._read_members(document, layout)
            except files.DamagedError:
                # A process that is training here may have just replaced the checkpoint.
                if files.read_document(self.path / HISTORY) == document:
                    raise

    def state_layout(self) -> Layout | None:
        """Gives the layout of the state that is stored with a custom model's weights, if any."""
        document = files.read_document(self.path / HISTORY)
        with files.reading(self.path / HISTORY):
            return history.state_layout(history.checkpoint_in(document))

    def _read_members(self, document: parsing.Record, layout: Layout | None) -> list[Member]:
        members = history.members_in(document)
        for member in members:
            results.summarize_member(member, 0)  # A malformed history fails here, as damage.
        checkpoint = history.checkpoint_in(document)
        if layout and checkpoint:
            tree = checkpoints.load(self.path / _CHECKPOINTS / checkpoint.name, checkpoint.files)
            return history.with_weights(members, checkpoint, tree, layout)
        return members

    def save(self, header: Header, members: list[Member], layout: Layout) -> None:
        """Replaces the stored members and their weights. The caller holds the lock."""
        checkpoint = None
        rows = [index for index, member in enumerate(members) if member.weights]
        if rows:
            name, partial = self._checkpoint_name(members), self.path / _CHECKPOINTS / _PARTIAL
            digests = checkpoints.save(partial, history.weights_tree(members, layout))
            with files.writing(partial):
                partial.rename(partial.with_name(name))
            files.sync_folder(partial.parent)
            checkpoint = history.Checkpoint(
                name, digests, rows, layout.state.shapes if layout.state else None
            )
        files.write_document(self.path / HISTORY, history.document(members, checkpoint))
        self.tidy(header, members)

    def _checkpoint_name(self, members: list[Member]) -> str:
        """Gives the steps of all members together, or the next number that is not in use."""
        step = sum(member.step for member in members)
        while (self.path / _CHECKPOINTS / str(step)).exists():
            step += 1
        return str(step)

    def tidy(self, header: Header, members: list[Member]) -> None:
        """Removes old checkpoints and temporary files, and rewrites `result.json`.

        The caller holds the lock.
        """
        checkpoint = history.checkpoint_in(files.read_document(self.path / HISTORY))
        for old in self.path.glob(f"{_CHECKPOINTS}/*"):
            is_current = checkpoint and old.name == checkpoint.name
            if _OUR_CHECKPOINTS.fullmatch(old.name) and not is_current:
                files.sync_folder(self.path)  # The history that names the new one is on disk first.
                shutil.rmtree(old, ignore_errors=True)
        for temporary in self.path.glob(f".*.{_RANDOM_NAME}.tmp"):
            temporary.unlink(missing_ok=True)
        if members:
            files.write_document(self.path / RESULT, results.summarize(header, members))

    def result_is_current(self, header: Header, members: list[Member]) -> bool:
        """Says whether `result.json` sums up these members, which after a crash it may not."""
        try:
            stored = files.read_document(self.path / RESULT)
        except files.DamagedError:
            return False
        return stored.get("members") == results.summarize(header, members)["members"]
