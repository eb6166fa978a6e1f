"""Opens the run that a command is given, and takes the network of one of its members.

`analyze`, `prove` and `extract` accept a `Run` or a folder, and the folder may be a sweep's.
"""

import os
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt.runs.api import restore
from jflt.runs.run import Run
from jflt.runs.storage import files
from jflt.training.network import Network


def is_run(given: Run | str | os.PathLike[str]) -> bool:
    """Says whether this is a run or a run's folder. Any other folder may be a sweep's."""
    if isinstance(given, Run):
        return True
    return any((parsing.path(given) / name).exists() for name in (files.CONFIG, files.HISTORY))


def open_run(given: Run | str | os.PathLike[str], **restore_options: Any) -> Run:
    """Returns a `Run` as it is, and opens a folder with `jflt.restore`."""
    return given if isinstance(given, Run) else restore(parsing.path(given), **restore_options)


def finite_network(run: Run, index: int) -> Network:
    """Returns a member's network, with its selected weights.

    Raises:
        UsageError: The member has no finite weights.
    """
    network = run.network(index)
    if not np.isfinite(network.params[: run.layout.size]).all():
        raise UsageError(
            f"member {index} diverged in its first epoch, so it has no weights to look at."
        )
    return network
