"""`--init_from`: finds the weights that a run begins from, and the strings that trained them.

A run's identity holds their digest and not their folder, which is read only to start a member.
"""

import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflt._base.containers import LruCache
from jflt._base.errors import UsageError
from jflt.data import leaks
from jflt.data.dataset import Dataset
from jflt.data.fresh import Fresh
from jflt.data.sources import Source
from jflt.data.splits import OUTSIDE, Split
from jflt.models import transfer
from jflt.models.parameters import initial_weights
from jflt.runs.config import Config, left_unsaid
from jflt.runs.experiment import Experiment
from jflt.runs.run import Run
from jflt.runs.storage.folder import RunFolder

# A source's fresh batches are drawn again if they have at most so many symbols, which takes up to
# half a minute. Beyond that, every string in its training window counts as one that it has seen.
_MOST_REDRAWN = 40_000_000
_inherited = LruCache(2)  # The points of a sweep often have one source.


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


def inherited_strings(experiment: Experiment) -> list[Split]:
    """Gives, as outside splits, the strings that shaped the weights which a run begins from.

    These are the source's training and validation strings in all of its languages, and whatever
    the source inherited itself. They are written in the run's own alphabet.
    """
    config, language = experiment.config, experiment.task.language
    if not config.init_from:
        return []

    def find() -> list[Split]:
        source = _open(config)
        member = source.stored_member(config.init_member or 0)
        steps = member.history[member.selected_epoch - 1]["step"] if member.history else member.step
        datasets, recipe = source.experiment.datasets(source.splits), source.experiment.recipe
        found = [
            leaks.translated(split, source.experiment.task.language, language)
            for split in leaks.inherited_by(source.splits)
        ]
        blocks = math.ceil(steps / recipe.source(*datasets).steps_per_block)
        for dataset in datasets:
            batches = recipe.source(dataset)
            # Several languages take turns within a block, so whole blocks are counted for each.
            share = blocks * batches.steps_per_block if len(datasets) > 1 else steps
            for split in _strings_seen(dataset, batches, share, recipe.batch_size):
                found.append(leaks.translated(split, dataset.task.language, language))
        return found

    key = config.init_from, config.init_member, config.init_weights, language.alphabet
    return _inherited.get(key, find)


def _strings_seen(dataset: Dataset, batches: Source, steps: int, batch_size: int) -> list[Split]:
    """Gives the validation strings, and the training strings of so many steps."""
    train, validation = dataset.splits.train, dataset.splits.validation
    if not isinstance(batches, Fresh):
        return [Split.outside(leaks.FROM_SOURCE, train.words + validation.words)]
    # A folder never runs code, so the batches of a language that is code cannot be drawn again.
    if dataset.task.language.is_code or steps * batch_size * train.window[1] > _MOST_REDRAWN:
        any_string = Split.of(leaks.FROM_SOURCE, OUTSIDE, train.window, [], is_fresh=True)
        return [any_string, Split.outside(leaks.FROM_SOURCE, validation.words)]
    drawn = itertools.chain.from_iterable(itertools.islice(batches.strings_by_step(), steps))
    return [Split.outside(leaks.FROM_SOURCE, itertools.chain(drawn, validation.words))]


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


def _open(config: Config) -> Run:
    try:
        return Run(RunFolder(str(config.init_from)), "auto", None, None)
    except UsageError as error:
        raise UsageError(f"--init_from: {error}") from error


def _digest(params: np.ndarray) -> str:
    """The prefix keeps a digest of digits from being read as a number."""
    return "sha256:" + hashlib.sha256(params.astype("<f4").tobytes()).hexdigest()[:16]
