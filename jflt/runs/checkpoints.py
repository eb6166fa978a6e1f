"""Saves and loads a tree of arrays. This is the only module that knows Orbax."""

import hashlib
import threading
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from jflt.runs.files import UnwritableError, reading

Tree = dict[str, Any]

_one_at_a_time = threading.Lock()  # Orbax numbers its operations in a global


def save(path: Path, tree: Tree) -> str:
    """Returns a digest of the arrays, which `load` checks."""
    digest = _digest(tree)
    if jax.process_count() > 1:  # Orbax writes NumPy arrays on the first host only
        mesh = jax.sharding.Mesh(np.array(jax.local_devices()[:1]), ("host",))
        tree = jax.device_put(tree, jax.NamedSharding(mesh, jax.P()))
    try:
        with _one_at_a_time, _checkpointer() as checkpointer:
            checkpointer.save(path.absolute(), tree)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
        raise UnwritableError(path, error) from error
    return digest


def load(path: Path, digest: str) -> Tree:
    """As NumPy arrays, whatever devices saved them."""
    with reading(path), _one_at_a_time, _checkpointer() as checkpointer:
        stored = checkpointer.metadata(path.absolute()).item_metadata.tree
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), stored)
        tree = checkpointer.restore(path.absolute(), ocp.args.PyTreeRestore(restore_args=as_numpy))
        if _digest(tree) != digest:
            raise ValueError("the weights are not the ones that were saved")
    return tree


def _checkpointer() -> ocp.Checkpointer:
    """Each host saves its own runs, and waits for no other."""
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )
    handlers = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, ocp.type_handlers.NumpyHandler()),
        (jax.Array, ocp.type_handlers.ArrayHandler(primary_host=host, use_replica_parallel=False)),
    )
    handler = ocp.PyTreeCheckpointHandler(
        multiprocessing_options=alone, type_handler_registry=handlers
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _digest(tree: Tree) -> str:
    sha = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        sha.update(np.ascontiguousarray(leaf).tobytes())
    return sha.hexdigest()
