"""Decides whether a custom model or language that has changed may still run a stored run.

A run stores a fingerprint of its custom code. That changes with any edit to the code's files, and
with a new Python. Most such changes are harmless, so `Run` does not refuse the code at once. It
asks this module, which scores the stored weights again to see whether the losses are the same.
"""

import logging
import math

from jflt._base.errors import UsageError
from jflt.data.dataset import Dataset
from jflt.data.splits import Splits
from jflt.engines.choice import choose_engine
from jflt.engines.engine import Engine
from jflt.languages.definitions import without_code
from jflt.models.custom.spec import CustomModel
from jflt.models.parameters import Layout, layout_of
from jflt.runs.experiment import Experiment
from jflt.training import evaluate
from jflt.training.member import Member
from jflt.training.selection import validation_of

_LOOSELY = {"rel_tol": 0.05, "abs_tol": 1e-4}

_log = logging.getLogger("jflt")

_BUFFERS_WERE_LOST = (
    "This run was stored without the buffers that %s changes in training, so its weights do not "
    "give its stored scores. Train it again into another --out to keep them."
)


def require_same_behaviour(
    stored: Experiment, now: Experiment, layout: Layout, members: list[Member], splits: Splits
) -> None:
    """Checks that the model and the language as they are now give the run's stored losses.

    Args:
        stored: The experiment as the folder has it, with the fingerprints of that time.
        now: The same with the code as it is now.
        layout: The stored parameters' names and shapes.
        members: The stored members, with their weights.
        splits: The stored strings.

    Raises:
        UsageError: The model has other parameters, or a loss differs.
    """
    spec, language = now.model.spec, now.task.language
    has_new_fingerprint = stored.model.spec.fingerprint != spec.fingerprint
    # Format 1 computed fingerprints in another way, so there a new one need not mean an edit.
    is_format_1 = (
        has_new_fingerprint
        and isinstance(spec, CustomModel)
        and stored.model.spec.fingerprint == spec.fingerprint_in_format_1
    )
    edited = []
    if has_new_fingerprint and not is_format_1:
        edited.append(spec.name)
    if stored.task.language not in (language, without_code(language)):
        edited.append(language.name)
    if not edited and not language.is_known and not now.data.path:
        return  # The language is code that was not named, so there are no targets to score.

    suspects = edited or [part.name for part in (spec, language) if part.is_code]
    changed = f"the code of {' or '.join(suspects)} is not what trained this run"
    remedy = "go back to the code that did, or train again into another --out."
    if spec.is_code:
        remedy += " config.json in the run folder has the model's source."
    # The checks before training are left out, as a stored run opens even if it would fail them.
    engine = choose_engine(now.execution.engine, now.module(), now.task.outputs.objective)
    current = layout_of(engine.model)
    if current != layout or layout.state not in (None, current.state):
        raise UsageError(f"{changed}, and has other parameters; {remedy}")
    difference = _first_other_loss(engine, Dataset(now.task, splits), members)
    if difference is None:
        if edited:
            _log.warning("Going on: %s, but gives its stored losses.", changed)
    elif is_format_1 and not edited and engine.model.writes_buffers():
        _log.warning(_BUFFERS_WERE_LOST, spec.name)
    else:
        raise UsageError(f"{changed}, and {difference}; {remedy}")


def require_similar_loss(
    experiment: Experiment, layout: Layout, members: list[Member], splits: Splits
) -> None:
    """Looks for a change to a custom model that its fingerprint cannot show.

    No reading of code finds everything that a model depends on, such as a file that it opens. So
    one member is scored again on the validation strings. The comparison is loose, because the same
    code must pass on other hardware.

    Raises:
        UsageError: The loss is far from the stored one.
    """
    is_labelled = experiment.task.language.is_known or experiment.data.path
    trained = [member for member in members if member.weights and member.history]
    if not is_labelled or not trained or trained[0].weights is None:
        return
    stored = validation_of(trained[0].history[trained[0].selected_epoch - 1]["scores"])["loss"]
    objective, model = experiment.task.outputs.objective, experiment.module()
    changed = f"{experiment.model.spec} no longer behaves as it did when it trained this run"
    remedy = "Undo the change to what it reads or imports, or train again into another --out."
    if layout_of(model) != layout:
        raise UsageError(f"{changed}: it has other parameters. {remedy}")
    engine = choose_engine(experiment.execution.engine, model, objective)
    dataset = Dataset(experiment.task, Splits([splits.validation]))
    now = validation_of(evaluate.score_one(engine, dataset, trained[0].weights.selected))["loss"]
    if stored is not None and (now is None or not math.isclose(stored, now, **_LOOSELY)):
        raise UsageError(f"{changed}: its validation loss is {now}, not {stored}. {remedy}")


def _first_other_loss(engine: Engine, dataset: Dataset, members: list[Member]) -> str | None:
    """Scores each member's selected weights, and describes the first loss that has changed."""
    for member in members:
        if not member.weights or not member.history:
            continue
        scores = evaluate.score_one(engine, dataset, member.weights.selected)
        for split, stored in member.history[member.selected_epoch - 1]["scores"].items():
            loss = scores[split]["loss"]
            if not _agree(stored["loss"], loss):
                return f"its loss on {split} is {loss}, not {stored['loss']}"
    return None


def _agree(stored: float | None, now: float | None) -> bool:
    """None is a loss that is not finite.

    A stored one shows nothing, since in early releases NaN in the padding could spoil a loss.
    """
    if stored is None or now is None:
        return stored is None
    return math.isclose(stored, now, rel_tol=1e-3, abs_tol=1e-12)
