"""Reads a run's weights with plain Orbax, on a machine that need not have jflt.

    jflt --lang=parity --model=lstm --epochs=3 --seeds=0-1 --out=runs/parity
    python examples/restore_with_orbax.py runs/parity

With jflt at hand, `jflt.restore("runs/parity").params()` gives the same weights.
"""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp


def weights_of(folder: Path, member: int) -> Any:
    """Returns one member's weights, from the epoch that did best on validation."""
    with ocp.CheckpointManager(folder.absolute() / "checkpoints") as manager:
        checkpoint = manager.restore(manager.latest_step())
    # Each array stacks the weights of all members, one for each seed and learning rate, along its
    # first axis. For the weights of the last epoch, read "latest" in place of "selected".
    return jax.tree.map(lambda stacked: stacked[member], checkpoint["selected"])


def main(folder: str, member: str = "0") -> None:
    """Prints which member this is, and the name and shape of each of its arrays."""
    about = json.loads(Path(folder, "result.json").read_text())["members"][int(member)]
    print(f"Seed {about['seed']}, learning rate {about['lr']}, accuracies {about['selected']}")
    for path, array in jax.tree.leaves_with_path(weights_of(Path(folder), int(member))):
        print(f"  {jax.tree_util.keystr(path, simple=True, separator='/'):28} {array.shape}")


if __name__ == "__main__":
    main(*sys.argv[1:])
