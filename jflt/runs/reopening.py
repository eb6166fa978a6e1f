"""Decides whether a user's changed code may still run the weights that it once trained."""

import logging
import math

from jflt._base.errors import UsageError
from jflt.data.dataset import Dataset
from jflt.data.splits import Splits
from jflt.engines.choice import choose_engine
from jflt.languages.definitions import without_code
from jflt.models.custom.spec import CustomModel
from jflt.models.parameters import Layout, layout_of
from jflt.runs.experiment import Experiment
from jflt.training import evaluate
from jflt.training.member import Member

_BUFFERS_WERE_LOST = (
    "This run was stored without the buffers that %s changes in training, so its weights do not "
    "give its stored scores. Train it again into another --out to keep them."
)


def require_same_behaviour(
    stored: Experiment, now: Experiment, layout: Layout, members: list[Member], splits: Splits
) -> None:
    """Raises a UsageError unless the model and the language of `now` give the run's stored losses.

    A fingerprint changes with any edit to the user's files, and with a new Python. Most such
    changes are harmless, and then the weights still give the losses that they gave in training.
    """
    spec, language = now.model.spec, now.task.language
    edited, is_format_1 = [], False
    if stored.model.spec.fingerprint != spec.fingerprint:
        is_format_1 = isinstance(spec, CustomModel) and (
            stored.model.spec.fingerprint == spec.fingerprint_in_format_1
        )
        edited += [] if is_format_1 else [spec.name]
    if stored.task.language not in (language, without_code(language)):
        edited.append(language.name)
    if not edited and not language.is_known and not now.data.path:
        return  # The language is code that was not named, so there are no targets to score.

    suspects = [own.name for own in (spec, language) if own.is_code]
    changed = f"the code of {' or '.join(edited or suspects)} is not what trained this run"
    remedy = "go back to the code that did, or train again into another --out."
    if spec.is_code:
        remedy += " config.json in the run folder has the model's source."
    # The checks before training are left out, as a stored run opens even if it would fail them.
    engine = choose_engine(now.execution.engine, now.module(), now.task.outputs.objective)
    current = layout_of(engine.model)
    if current != layout or layout.state not in (None, current.state):
        raise UsageError(f"{changed}, and has other parameters; {remedy}")
    dataset = Dataset(now.task, splits)
    for member in members:
        if member.weights and member.history:
            scores = evaluate.score_one(engine, dataset, member.weights.selected)
            for split, own in member.history[member.selected_epoch - 1]["scores"].items():
                if not _agree(then := own["loss"], loss := scores[split]["loss"]):
                    if is_format_1 and not edited and engine.model.writes_buffers():
                        logging.getLogger("jflt").warning(_BUFFERS_WERE_LOST, spec.name)
                        return
                    raise UsageError(
                        f"{changed}, and its loss on {split} is {loss}, not {then}; {remedy}"
                    )
    if edited:
        logging.getLogger("jflt").warning("Going on: %s, but gives its stored losses.", changed)


def _agree(stored: float | None, now: float | None) -> bool:
    """A loss that was not finite says nothing, as NaN in the padding could once spoil it."""
    if stored is None or now is None:
        return stored is None
    return math.isclose(stored, now, rel_tol=1e-3, abs_tol=1e-12)
