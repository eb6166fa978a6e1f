"""`train` and `restore`."""

import os

from jflt.config import Config, parse_setting, resolve
from jflt.job import Job, Observer
from jflt.run import Run
from jflt.runs.folder import RunFolder
from jflt.training.loop import Workers


def train(config: Config) -> Run:
    """Trains every pair of `config.seeds` and `config.lr`, going on from what the folder holds."""
    return train_observed(config, lambda members: None)


def train_observed(config: Config, observe: Observer) -> Run:
    job = Job.of(resolve(config))
    if not job.is_finished():
        with Workers(config.threads) as workers:
            job.run(workers, observe)
    return Run(job.folder, config.engine)


def restore(folder: str | os.PathLike[str], *, engine: str = "auto") -> Run:
    """Opens a run from its folder alone. `engine` computes its predictions."""
    return Run(RunFolder(os.fspath(folder)), parse_setting("engine", engine))
