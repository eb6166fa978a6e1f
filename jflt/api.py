"""`train` and `restore`."""

import os
from typing import Any

from jflt.config import Config, parse_setting
from jflt.data.files.loading import complete
from jflt.job import Job, Observer
from jflt.languages.definitions import language
from jflt.languages.language import Language
from jflt.run import Run
from jflt.runs.folder import RunFolder
from jflt.training.loop import Workers


def train(config: Config) -> Run:
    """Trains every pair of `config.seeds` and `config.lr`, going on from what the folder holds."""
    return train_observed(config, lambda members: None)


def train_observed(config: Config, observe: Observer) -> Run:
    job = Job.of(complete(config))
    if not job.is_finished():
        with Workers(config.threads) as workers:
            job.run(workers, observe)
    return Run(job.folder, config.engine, job.config.language, job.config.model)


def restore(
    folder: str | os.PathLike[str],
    *,
    engine: str = "auto",
    lang: str | Language | None = None,
    model: Any = None,
) -> Run:
    """Opens a run from its folder alone. `engine` computes its predictions.

    A folder never makes jflt import code. Pass a language that is code as `lang` to label strings,
    and your own module as `model` to predict.
    """
    return Run(
        RunFolder(os.fspath(folder)),
        parse_setting("engine", engine),
        language(lang) if lang else None,
        model,
    )
