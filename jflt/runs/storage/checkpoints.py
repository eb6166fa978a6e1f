"""Saves and loads a tree of arrays with Orbax. This is the only module that knows Orbax.

A checkpoint has the layout of one step of Orbax's `CheckpointManager`, so plain Orbax opens it.
Orbax also reads it back, where it lies. Three things are added, each because users would lose
without it:

- Orbax saves into a temporary folder, and the files are copied from there. It takes a path as a
  glob pattern, so under a name such as `job[1]` it reports success but loses the arrays. And if the
  run's disk is full, it prints a row of tracebacks from its threads before it raises.
- Each file has a digest, which is checked before Orbax sees it. Orbax reports a damaged file as a
  decoding error or a missing driver, and does not name the file.
- In a job on several hosts each host saves its own runs, whereas Orbax expects all of them to
  take part in every save.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from jflt._base import interrupts
from jflt.runs.storage import files

Tree = dict[str, Any]
Digests = dict[str, str]  # of each file, by its path within the checkpoint

_ITEM = "default"  # `CheckpointManager` looks for a step's tree in a subfolder of this name.
_MARKER = "commit_success.txt"
_MISREAD = frozenset("[*?\\")  # Orbax does not take these literally in a path that it saves to.
_SPARE_PLACES = ("/tmp", "/var/tmp", ".")  # These are tried if the usual temporary folder has one.
_one_at_a_time = threading.Lock()  # Orbax numbers its operations in a global variable.


def save(path: Path, tree: Tree) -> Digests:
    """Writes a checkpoint, and returns only once it has been read back with the same bits.

    Args:
        path: The folder to make.
        tree: Nested dictionaries of arrays.

    Returns:
        The digests that `load` needs.

    Raises:
        UnwritableError: Writing or reading back failed. Nothing is left at `path`.
    """
    try:
        digests = _write_files(path, _saved_by_orbax(tree))
        _require_same(path, digests, tree)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    return digests


def load(path: Path, digests: Digests) -> Tree:
    """Reads a checkpoint as NumPy arrays, whatever devices saved it.

    Raises:
        DamagedError: A file is missing, or is not the one that was saved.
    """
    for name, digest in digests.items():
        with files.reading(path / name):
            content = (path / name).read_bytes()
        if _digest(content) != digest:
            raise files.DamagedError(path / name, "it is not the file that was saved")
    path = path.resolve()
    if "\\" not in path.as_posix():
        return _restore(path)
    with _temporary_folder() as temporary:  # Orbax would read the backslash as a slash.
        return _restore(shutil.copytree(path, temporary / "checkpoint"))


def _restore(path: Path) -> Tree:
    has_subfolder = (path / _ITEM).is_dir()  # A checkpoint of format 1 has none.
    with files.reading(path), _checkpointer(_tree_handler()) as checkpointer:
        return checkpointer.restore(
            path / _ITEM if has_subfolder else path, ocp.args.PyTreeRestore()
        )


def _saved_by_orbax(tree: Tree) -> dict[str, bytes]:
    """Returns the content of each file that Orbax writes for this tree, by its relative path."""
    with _temporary_folder() as temporary:
        folder = temporary / "checkpoint"
        try:
            with _checkpointer(_step_handler()) as checkpointer:
                item = ocp.args.PyTreeSave(_writable_by_this_host(tree))
                checkpointer.save(folder, ocp.args.Composite(**{_ITEM: item}))
        except ValueError as error:  # This is how Orbax reports a full disk.
            raise files.UnwritableError(folder, error) from error
        contents = {}
        for file in sorted(folder.rglob("*")):
            if file.is_file():
                # Orbax's own text in the marker would name the temporary folder.
                content = b"saved\n" if file.name == _MARKER else file.read_bytes()
                contents[file.relative_to(folder).as_posix()] = content
        return contents


def _write_files(path: Path, contents: dict[str, bytes]) -> Digests:
    """Writes the files under `path` so that they outlast a power cut."""
    folders = {path.parent}
    with files.writing(path):
        for name, content in contents.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            files.write_bytes(path / name, content)
            folders.update(path / parent for parent in Path(name).parents)
    for folder in folders:
        files.sync_folder(folder)
    return {name: _digest(content) for name, content in contents.items()}


def _require_same(path: Path, digests: Digests, tree: Tree) -> None:
    try:
        found = load(path, digests)
    except files.DamagedError as error:
        raise files.UnwritableError(path, "it could not be read back") from error
    if _bits_of(found) != _bits_of(tree):
        raise files.UnwritableError(path, "it was read back with other values")


def _bits_of(tree: Tree) -> dict[Any, tuple]:
    """Trees are compared by their bytes, since a diverged member's NaN is not equal to itself."""
    return {
        key: (array.dtype, array.shape, array.tobytes())
        for key, array in jax.tree.leaves_with_path(tree)
    }


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextlib.contextmanager
def _temporary_folder() -> Iterator[Path]:
    """Makes an empty folder whose path Orbax takes literally."""
    usual = Path(tempfile.gettempdir()).resolve()
    for place in (usual, *(Path(spare).resolve() for spare in _SPARE_PLACES)):
        if _MISREAD.isdisjoint(place.as_posix()) and os.access(place, os.W_OK | os.X_OK):
            with files.writing(place), tempfile.TemporaryDirectory(dir=place) as folder:
                yield Path(folder)
            return
    raise files.UnwritableError(usual, "TMPDIR must be a path without [, *, ? or \\")


@contextlib.contextmanager
def _checkpointer(handler: ocp.CheckpointHandler) -> Iterator[ocp.Checkpointer]:
    """Holds back Ctrl-C meanwhile, as Orbax's threads would go on with half an operation."""
    with (
        interrupts.held(),
        _one_at_a_time,
        ocp.Checkpointer(handler, multiprocessing_options=_this_host_alone()) as checkpointer,
    ):
        yield checkpointer


# The rest sets Orbax up so that one host of a job can save and load without the others.


def _this_host_alone() -> ocp.options.MultiprocessingOptions:
    host = jax.process_index()
    return ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )


def _writable_by_this_host(tree: Tree) -> Tree:
    """Orbax writes NumPy arrays on host 0 only, but a replicated device array on any host."""
    if jax.process_count() == 1:
        return tree
    everywhere = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), ("all",)), jax.P())
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(array.shape, everywhere, array.__getitem__), tree
    )


class _DeviceArrays(ocp.type_handlers.ArrayHandler):
    """Reads such an array as NumPy, where Orbax would ask for the devices that saved it."""

    async def deserialize(self, infos: Any, args: Any = None) -> Any:
        return await ocp.type_handlers.NumpyHandler().deserialize(infos, args)


def _tree_handler() -> ocp.CheckpointHandler:
    local_replica = _DeviceArrays(primary_host=None, replica_id=None, use_replica_parallel=False)
    handlers = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, ocp.type_handlers.NumpyHandler()), (jax.Array, local_replica)
    )
    return ocp.PyTreeCheckpointHandler(
        multiprocessing_options=_this_host_alone(), type_handler_registry=handlers
    )


def _step_handler() -> ocp.CheckpointHandler:
    """Makes the handler that writes a step's folder as `CheckpointManager` does."""
    registry = ocp.handlers.DefaultCheckpointHandlerRegistry()
    registry.add(_ITEM, ocp.args.PyTreeSave, _tree_handler())
    options = ocp.CompositeOptions(multiprocessing_options=_this_host_alone())
    return ocp.CompositeCheckpointHandler(composite_options=options, handler_registry=registry)
