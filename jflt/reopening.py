"""Joins a stored run with the code of a user's model, which the folder only describes."""

import logging
import math
from typing import Any

from jflt import assembly
from jflt.architectures.naming import parse_model
from jflt.architectures.own import OwnModel
from jflt.config import Config
from jflt.data.dataset import Dataset
from jflt.data.splits import Split
from jflt.errors import UsageError
from jflt.member import Member
from jflt.models.parameters import Layout, layout_of
from jflt.runs.folder import Header
from jflt.training import scoring


def model_for(trained: str | OwnModel, given: Any) -> str | OwnModel:
    if given is None:
        return trained.if_imported() if isinstance(trained, OwnModel) else trained
    model = parse_model("model", given)
    if model != trained and not (isinstance(model, OwnModel) and isinstance(trained, OwnModel)):
        raise UsageError(f"this run's model is {trained}, not {model}.")
    return model


def layout_in(header: Header) -> Layout:
    is_own = isinstance(header.config.model, OwnModel)
    return Layout.of(header.shapes or {}) if is_own else layout_of(assembly.model_of(header.config))


def require_same_behaviour(
    config: Config, layout: Layout, members: list[Member], splits: list[Split]
) -> None:
    """Code changes harmlessly, as with a new Python; then it still gives the stored losses."""
    engine = assembly.engine_of(config)
    changed = f"the code of {config.model} is not what trained this run"
    remedy = "config.json in the run folder has the source that did."
    if layout_of(engine.model) != layout:
        raise UsageError(f"{changed}, and has other parameters; {remedy}")
    dataset = Dataset(assembly.task_of(config), splits[1:])
    for member in members:
        if member.weights and member.history:
            scores = scoring.score_one(engine, dataset, member.weights.selected)
            for split, stored in member.history[member.selected_epoch - 1]["scores"].items():
                if not _agree(then := stored["loss"], now := scores[split]["loss"]):
                    raise UsageError(
                        f"{changed}, and its loss on {split} is {now}, not {then}; {remedy}"
                    )
    logging.getLogger("jflt").warning("Going on: %s, but gives its stored losses.", changed)


def _agree(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, rel_tol=1e-3, abs_tol=1e-12)
