"""Finds the run, and the member of it, that a command is to look at."""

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
    """Any other folder may be a sweep's."""
    names = files.CONFIG, files.HISTORY
    return isinstance(given, Run) or any((parsing.path(given) / name).exists() for name in names)


def opened(given: Run | str | os.PathLike[str], **restoring: Any) -> Run:
    return given if isinstance(given, Run) else restore(parsing.path(given), **restoring)


def finite_network(run: Run, index: int) -> Network:
    network = run.network(index)
    if not np.isfinite(network.params[: run.layout.size]).all():
        raise UsageError(
            f"member {index} diverged in its first epoch, so it has no weights to look at."
        )
    return network
