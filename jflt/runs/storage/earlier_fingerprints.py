"""Lets a run in a folder of format 1 go on, although its code now has another fingerprint.

Format 1 fingerprinted less of a user's code. Its fingerprint can still be computed, but an equal
one does not show that the code is unchanged. So the code must also give the run's stored losses
and, if it is a language, draw the run's strings.
"""

import dataclasses
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError
from jflt.languages.definitions import without_code
from jflt.models.custom.spec import CustomModel
from jflt.runs.experiment import Experiment
from jflt.runs.identity import folder_name, identity
from jflt.runs.run import Run
from jflt.runs.storage.folder import RunFolder


def folder_name_in(parent: Path, experiment: Experiment) -> str:
    """Names the experiment's folder under `parent`, where format 1 may already have one for it."""
    name = folder_name(experiment)
    if not experiment.model.spec.is_code and not experiment.task.language.is_code:
        return name
    earlier = folder_name(_as_in_format_1(experiment))
    if earlier == name or (parent / name).exists() or not (parent / earlier).exists():
        return name
    return earlier if _was_trained_by(RunFolder(parent / earlier), experiment) else name


def identity_for(folder: RunFolder, stored: dict[str, Any], asked: Experiment) -> dict[str, Any]:
    """Gives the identity of `asked`, in the form to compare with the one that a folder stored."""
    current, earlier = identity(asked), identity(_as_in_format_1(asked))
    is_earlier = all(stored.get(name) == earlier.get(name) for name in ("lang", "model"))
    if earlier != current and is_earlier and _was_trained_by(folder, asked):
        return earlier
    return current


def _as_in_format_1(experiment: Experiment) -> Experiment:
    """The result serves only to compute an identity and a name."""
    task, model = experiment.task, experiment.model
    if isinstance(spec := model.spec, CustomModel) and spec.module:
        spec = dataclasses.replace(spec, fingerprint=spec.fingerprint_in_format_1)
    return dataclasses.replace(
        experiment,
        task=dataclasses.replace(task, language=without_code(task.language)),
        model=dataclasses.replace(model, spec=spec),
    )


def _was_trained_by(folder: RunFolder, asked: Experiment) -> bool:
    try:
        # Opening a run with its code compares the losses.
        run = Run(folder, asked.execution.engine, asked.task.language, asked.model.spec)
        if not asked.task.language.is_code or asked.data.path:
            return True
        return run.experiment.splits().digest == folder.header().strings_digest
    except UsageError:
        return False
