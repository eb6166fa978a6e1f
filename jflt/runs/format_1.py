"""Lets a run that an early release began, in a folder of format 1, go on training as it began.

`job.py` calls this module wherever such a folder needs other treatment, and for a folder of the
current format every function here changes nothing. No stored file is ever converted. Format 1
differs in four ways, and each has a section below:

1. It trained with version 1 of the recipe. `recipe_versions.py` says what that is. It is a module
   of its own because merely reading a folder needs it, whereas this one needs to open whole runs.
2. Its fingerprints of custom code covered less, so the same code has another identity today.
3. It did not store a custom model's state, such as PyTorch's buffers, with each member.
4. Two of its defaults were different. The encoder-decoder had the same defaults as every other
   model, and `--params` counted a table of positions up to the longest test string.
"""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jflt._base.errors import UsageError
from jflt.languages.definitions import without_code
from jflt.models.custom.spec import CustomModel
from jflt.models.model import Model
from jflt.models.parameters import Layout, layout_of
from jflt.runs.budget import count_parameters, in_training
from jflt.runs.config import usual_value
from jflt.runs.experiment import Experiment, resolve, width_for_budget
from jflt.runs.identity import differences, folder_name, identity
from jflt.runs.recipe_versions import corrections_to
from jflt.runs.run import Run
from jflt.runs.storage.folder import RunFolder
from jflt.training.member import Member

# 1. The recipe


def with_stored_recipe(asked: Experiment, folder: RunFolder) -> Experiment:
    """Returns the experiment with version 1 of the recipe if the folder's run has that.

    An experiment that names a `recipe_version` itself is returned as it is.
    """
    corrections = corrections_to(asked.settings)
    if not corrections or asked.request is None or asked.request.recipe_version is not None:
        return asked
    try:
        stored = folder.header().identity
    except UsageError:  # There is no run yet, or opening the folder will say what is wrong.
        return asked
    if stored.get("recipe_version") != 1:
        return asked
    earlier = resolve(dataclasses.replace(asked.request, recipe_version=1))
    # If the two runs differ in anything else, an error will say so, and a notice would mislead.
    if not differences(stored, identity_for(folder, stored, earlier)):
        logging.getLogger("jflt").warning(
            "%s was begun with version 1 of the recipe, and keeps it: %s. For today's "
            "recipe, train into another folder.",
            folder.path,
            "; ".join(corrections),
        )
    return earlier


# 2. Fingerprints of custom code
#
# The old fingerprint can still be computed, but an equal one does not show that the code is
# unchanged. So the code must also give the run's stored losses and, if it is a language, draw the
# run's strings.


def folder_name_in(parent: Path, experiment: Experiment) -> str:
    """Names the experiment's folder under `parent`, where format 1 may already have one for it."""
    name = folder_name(experiment)
    if not experiment.model.spec.is_code and not experiment.task.language.is_code:
        return name
    earlier = folder_name(_with_old_fingerprints(experiment))
    if earlier == name or (parent / name).exists() or not (parent / earlier).exists():
        return name
    return earlier if _was_trained_by(RunFolder(parent / earlier), experiment) else name


def identity_for(folder: RunFolder, stored: dict[str, Any], asked: Experiment) -> dict[str, Any]:
    """Returns the identity of `asked` in the form to compare with `stored`, the folder's."""
    current, earlier = identity(asked), identity(_with_old_fingerprints(asked))
    has_old_fingerprints = all(stored.get(name) == earlier.get(name) for name in ("lang", "model"))
    if earlier != current and has_old_fingerprints and _was_trained_by(folder, asked):
        return earlier
    return current


def _with_old_fingerprints(experiment: Experiment) -> Experiment:
    """The result serves only to compute an identity and a name."""
    task, model = experiment.task, experiment.model
    spec = model.spec
    if isinstance(spec, CustomModel) and spec.module:
        spec = dataclasses.replace(spec, fingerprint=spec.fingerprint_in_format_1)
    return dataclasses.replace(
        experiment,
        task=dataclasses.replace(task, language=without_code(task.language)),
        model=dataclasses.replace(model, spec=spec),
    )


def _was_trained_by(folder: RunFolder, asked: Experiment) -> bool:
    """Says whether the custom code of `asked` behaves as the code that trained the folder's run."""
    try:
        # Opening a run with its code compares the losses.
        run = Run(folder, asked.execution.engine, asked.task.language, asked.model.spec)
        if not asked.task.language.is_code or asked.data.path:
            return True
        return run.experiment.splits().digest == folder.header().strings_digest
    except UsageError:
        return False


# 3. The state of custom models


def with_state(
    model: Model, members: list[Member], stored_state: Layout | None
) -> tuple[list[Member], Layout]:
    """Returns a folder's members as they go on training, and the layout to save them in.

    Args:
        model: The model that they train.
        members: The members, with the weights that the folder has.
        stored_state: The layout of the state in the folder's checkpoint, if it has any.

    Raises:
        UsageError: The folder holds other state than the model has.
    """
    layout = layout_of(model)
    if stored_state == layout.state or not any(member.weights for member in members):
        return members, layout
    if stored_state:
        raise UsageError(
            "this run was stored with other buffers than its model has now, so it cannot go on. "
            "Choose another --out."
        )
    if not model.calls_pytorch:
        # NNX modules were trained without the updates to their variables, and so they go on.
        return members, dataclasses.replace(layout, state=None)
    # The buffers of PyTorch modules did change in training, starting from those of seed 0.
    state = model.default_state()
    return [_append_state(member, state) for member in members], layout


def _append_state(member: Member, state: np.ndarray) -> Member:
    if not member.weights:
        return member
    weights = member.weights._replace(
        latest=np.concatenate([member.weights.latest, state]),
        selected=np.concatenate([member.weights.selected, state]),
    )
    return dataclasses.replace(member, weights=weights)


# 4. Defaults


def with_stored_defaults(asked: Experiment, path_of: Callable[[Experiment], Path]) -> Experiment:
    """Returns the experiment as format 1 understood its request, if that run exists.

    Otherwise the same command would be refused in its own folder, or start a second run.

    Args:
        asked: The experiment with today's defaults.
        path_of: Gives the folder in which an experiment is trained.
    """
    try:
        earlier = _with_earlier_width(_with_common_defaults(asked))
        if earlier is asked:
            return asked
        folder = RunFolder(path_of(earlier))
        header = folder.header()
    except UsageError:  # There is no such run, or opening the folder will say what is wrong.
        return asked
    if header.format != 1:
        return asked
    # The versions of the recipe are told apart later, by `with_stored_recipe`.
    stored = {name: value for name, value in header.identity.items() if name != "recipe_version"}
    found = identity_for(folder, header.identity, earlier)
    if differences(stored, {name: found[name] for name in found if name != "recipe_version"}):
        return asked
    return earlier


def _with_common_defaults(asked: Experiment) -> Experiment:
    request, spec = asked.request, asked.model.spec
    if request is None or spec.name != "encoder-decoder":
        return asked
    left_open = [name for name in spec.usual_settings if getattr(request, name) is None]
    common = {name: usual_value(name) for name in left_open}
    if request.params:
        common.pop("d_model", None)
    return resolve(dataclasses.replace(request, **common)) if common else asked


def _with_earlier_width(asked: Experiment) -> Experiment:
    request, model, shape = asked.request, asked.model, asked.shape
    if request is None or not request.params:
        return asked
    if count_parameters(model, shape) == count_parameters(model, in_training(shape)):
        return asked
    width = width_for_budget(request, asked.task, shape)
    if width == model.d_model:
        return asked
    return resolve(dataclasses.replace(request, params=None, d_model=width))


def announce_stored_defaults(path: Path) -> None:
    logging.getLogger("jflt").warning(
        "%s was begun with jflt's earlier defaults, and keeps them. For today's "
        "defaults, train into another folder.",
        path,
    )
