"""Saves and loads a tree of arrays. This is the only module that knows Orbax.

Orbax works only in a temporary folder, and the files are copied. It reads paths as patterns, and
so loses the arrays under a name with `[`; and its errors for damaged files mislead.
"""

import asyncio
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
import tensorstore

from jflt._base import interrupts
from jflt.runs.storage import files

Tree = dict[str, Any]
Digests = dict[str, str]  # of each file, by its path within the checkpoint

_ITEM = "default"  # `CheckpointManager` looks for a step's tree in a subfolder of this name.
_MARKER = "commit_success.txt"
_MISREAD = frozenset("[*?\\")
_SPARE_PLACES = ("/tmp", "/var/tmp", ".")
_one_at_a_time = threading.Lock()  # Orbax numbers its operations in a global


def save(path: Path, tree: Tree) -> Digests:
    """Returns only once the files at `path` have been read back as `tree`, or else removes them."""
    try:
        digests = _write(path, tree)
        _require_same(path, digests, tree)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
    return digests


def load(path: Path, digests: Digests) -> Tree:
    """Gives NumPy arrays, whatever devices saved them."""
    with files.reading(path):
        contents = {name: data for name, data in _read_files(path).items() if name in digests}
    for name, digest in digests.items():
        if name not in contents or _digest(contents[name]) != digest:
            raise files.DamagedError(path / name, "it is not the file that was saved")
    with _staging() as staged:
        for name in digests:
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_bytes(contents.pop(name))
        tree = staged / _ITEM if (staged / _ITEM).is_dir() else staged  # Format 1 has no subfolder.
        with files.reading(path), _orbax(_tree_handler()) as checkpointer:
            return checkpointer.restore(tree, ocp.args.PyTreeRestore())


class _ReadsNumpy:
    """Opens the arrays itself, as Orbax's reader leaks some memory in TensorStore for each."""

    async def deserialize(self, infos: Any, args: Any = None) -> Any:
        return await asyncio.gather(*map(_read_array, infos))


class _HostArrays(_ReadsNumpy, ocp.type_handlers.NumpyHandler):
    """One host saves these."""


class _DeviceArrays(_ReadsNumpy, ocp.type_handlers.ArrayHandler):
    """Several hosts save these."""


async def _read_array(info: Any) -> np.ndarray:
    base = {"driver": "file", "path": f"{info.parent_dir}/"}
    spec = {
        "driver": "zarr3" if info.use_zarr3 else "zarr",
        "kvstore": {"driver": "ocdbt", "base": base, "path": info.name},
    }
    array = await tensorstore.open(spec, open=True, context=info.ts_context)
    return await array.read()


def _write(path: Path, tree: Tree) -> Digests:
    with _staging() as temporary:
        staged = temporary / "checkpoint"
        try:
            with _orbax(_step_handler()) as checkpointer:
                item = ocp.args.PyTreeSave(_writable_by_this_host(tree))
                checkpointer.save(staged, ocp.args.Composite(**{_ITEM: item}))
        except ValueError as error:  # how TensorStore reports a full disk
            raise files.UnwritableError(staged, error) from error
        contents = _read_files(staged)
    for name in contents:
        if name.endswith(_MARKER):
            contents[name] = b"saved\n"  # Orbax's own text names the temporary folder
    with files.writing(path):
        for name, content in contents.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            files.write_bytes(path / name, content)
    for folder in {path.parent, *(path / up for name in contents for up in Path(name).parents)}:
        files.sync_folder(folder)
    return {name: _digest(content) for name, content in contents.items()}


def _require_same(path: Path, digests: Digests, tree: Tree) -> None:
    try:
        found = dict(jax.tree.leaves_with_path(load(path, digests)))
    except files.DamagedError as error:
        raise files.UnwritableError(path, "it could not be read back") from error
    saved = dict(jax.tree.leaves_with_path(tree))
    if found.keys() != saved.keys() or not all(_are_same_bits(saved[k], found[k]) for k in saved):
        raise files.UnwritableError(path, "it was read back with other values")


def _are_same_bits(one: np.ndarray, other: np.ndarray) -> bool:
    """A diverged member's NaN is not equal to itself."""
    return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())


@contextlib.contextmanager
def _staging() -> Iterator[Path]:
    """Gives an empty folder whose path Orbax takes literally."""
    usual = Path(tempfile.gettempdir()).resolve()
    for place in (usual, *(Path(spare).resolve() for spare in _SPARE_PLACES)):
        if _MISREAD.isdisjoint(str(place)) and os.access(place, os.W_OK | os.X_OK):
            with files.writing(place), tempfile.TemporaryDirectory(dir=place) as folder:
                yield Path(folder)
            return
    raise files.UnwritableError(usual, "TMPDIR must be a path without [, *, ? or \\")


@contextlib.contextmanager
def _orbax(handler: ocp.CheckpointHandler) -> Iterator[ocp.Checkpointer]:
    """Its threads would go on with half an operation if an interrupt were let through."""
    with (
        interrupts.held(),
        _one_at_a_time,
        ocp.Checkpointer(handler, multiprocessing_options=_this_host_alone()) as checkpointer,
    ):
        yield checkpointer


def _read_files(folder: Path) -> dict[str, bytes]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _writable_by_this_host(tree: Tree) -> Tree:
    """Orbax writes NumPy arrays on host 0 only, but a replicated array on any host."""
    if jax.process_count() == 1:
        return tree
    everywhere = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), ("all",)), jax.P())
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, everywhere, x.__getitem__), tree
    )


def _this_host_alone() -> ocp.options.MultiprocessingOptions:
    """Each host saves its own runs, and waits for no other."""
    host = jax.process_index()
    return ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )


def _tree_handler() -> ocp.CheckpointHandler:
    own_replica = _DeviceArrays(primary_host=None, replica_id=None, use_replica_parallel=False)
    handlers = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, _HostArrays()), (jax.Array, own_replica)
    )
    return ocp.PyTreeCheckpointHandler(
        multiprocessing_options=_this_host_alone(), type_handler_registry=handlers
    )


def _step_handler() -> ocp.CheckpointHandler:
    """Writes a step's folder as `CheckpointManager` does."""
    registry = ocp.handlers.DefaultCheckpointHandlerRegistry()
    registry.add(_ITEM, ocp.args.PyTreeSave, _tree_handler())
    options = ocp.CompositeOptions(multiprocessing_options=_this_host_alone())
    return ocp.CompositeCheckpointHandler(composite_options=options, handler_registry=registry)
