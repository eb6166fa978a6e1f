"""`--init_from`: finds the weights that a run begins from.

A run's identity holds their digest and not their folder, which is read only to start a member.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from jflt._base.errors import UsageError
from jflt.models import transfer
from jflt.models.parameters import initial_weights
from jflt.runs.config import Config, left_unsaid
from jflt.runs.experiment import Experiment
from jflt.runs.folder import RunFolder
from jflt.runs.trained import TrainedRun


def pinned(config: Config) -> Config:
    """Fills in the member, the digest, and whatever was left unsaid about the model."""
    if not config.init_from or config.init_weights:
        return config
    source = _open(config)
    member = source.best_member() if config.init_member is None else config.init_member
    old, unsaid = source.experiment, left_unsaid(config)
    inherited: dict[str, Any] = {n: v for n, v in old.model.sizes.items() if n in unsaid}
    if config.params:
        inherited.pop("d_model", None)
    if "model" in unsaid:
        if old.model.spec.is_code:
            raise UsageError(f"a folder never imports code; give --model={old.model.spec}.")
        inherited["model"] = old.model.spec
    if str(inherited.get("model", config.model)) == old.model.spec.name:
        inherited["model_args"] = dict(old.model.args) | dict(config.model_args)
    return dataclasses.replace(
        config,
        init_member=member,
        init_weights=_digest(source.flat_params(member, "selected")[: source.layout.size]),
        bos=config.bos or old.task.bos,
        **inherited,
    )


def starter(experiment: Experiment) -> Callable[[int], np.ndarray]:
    """Gives the function from a member's seed to its first parameters."""
    e, pretrained = experiment, functools.cache(lambda: _pretrained(experiment.config))

    def start(seed: int) -> np.ndarray:
        fresh = initial_weights(e.module(), seed)
        if not e.config.init_from:
            return fresh
        return transfer.transferred(pretrained(), e.model, e.shape, e.task.tokens, fresh)

    return start


def _pretrained(config: Config) -> transfer.Pretrained:
    source = _open(config)
    params = source.flat_params(config.init_member or 0, "selected")
    trained = params[: source.layout.size]  # State may hold infinities, as a mask does.
    if _digest(trained) != config.init_weights:
        raise UsageError(
            f"{config.init_from} no longer has the weights that this run began from "
            f"({config.init_weights})."
        )
    if not np.isfinite(trained).all():
        raise UsageError(f"member {config.init_member} of {config.init_from} diverged.")
    return transfer.Pretrained(source.layout, params, source.experiment.task.tokens)


def _open(config: Config) -> TrainedRun:
    try:
        return TrainedRun(RunFolder(str(config.init_from)), "auto", None, None)
    except UsageError as error:
        raise UsageError(f"--init_from: {error}") from error


def _digest(params: np.ndarray) -> str:
    """The prefix keeps a digest of digits from being read as a number."""
    return "sha256:" + hashlib.sha256(params.astype("<f4").tobytes()).hexdigest()[:16]
