"""`--init_from`: starts a run from the weights of another, which is called its source.

The new run takes three things from the source. `find_source` gives it the model's settings.
`starter` gives it the weights, under a new output layer. And `inherited_strings` gives it the
strings that the source has seen, so that they can be kept out of its test bins.

A run's identity holds the digest of those weights and not the source's folder. So the source may
move, and is not needed once every member has started.
"""

import functools
import hashlib
import itertools
import logging
import math
from collections.abc import Callable

import numpy as np

from jflt._base.containers import LruCache
from jflt._base.errors import UsageError
from jflt._base.parsing import MAX_LENGTH
from jflt.data import leaks
from jflt.data.dataset import Dataset
from jflt.data.fresh import Fresh
from jflt.data.sources import Source
from jflt.data.splits import OUTSIDE, Split
from jflt.languages.language import Language
from jflt.models import transfer
from jflt.models.parameters import initial_weights
from jflt.runs.experiment import Experiment, Origin, SourceRun
from jflt.runs.run import Run
from jflt.runs.storage.folder import RunFolder

# A source's fresh batches are drawn again if they have at most this many symbols, which takes up to
# half a minute. Beyond that, every string in its training window counts as one that it has seen.
_MOST_REDRAWN = 40_000_000
_inherited = LruCache(2)  # The points of a sweep often have one source.


def find_source(folder: str, member: int | None) -> SourceRun:
    """Opens the run that `--init_from` names, for `resolve`.

    Args:
        folder: The source's folder.
        member: Which of its members, by default the best on validation.
    """
    source = _open(folder)
    if member is None:
        member = source.best_member()
    parameters = source.flat_params(member, "selected")[: source.layout.size]
    return SourceRun(source.experiment, member, _digest(parameters))


def starter(experiment: Experiment) -> Callable[[int], np.ndarray]:
    """Returns the function from a member's seed to its first weights, as one flat vector.

    The source of a fine-tuned run is opened only when that function is first called, so a run
    whose members have all started goes on without it.
    """
    pretrained = functools.cache(_pretrained)

    def start(seed: int) -> np.ndarray:
        fresh = initial_weights(experiment.module(), seed)
        if experiment.origin is None:
            return fresh
        source, tokens = pretrained(experiment.origin), experiment.task.vocabulary.tokens
        return transfer.transferred(source, experiment.model, experiment.shape, tokens, fresh)

    return start


def inherited_strings(experiment: Experiment) -> list[Split]:
    """Gives, as outside splits, the strings that shaped the weights which a run begins from.

    These are the source's training and validation strings in all of its languages, and whatever
    the source inherited itself. They are written in the run's own alphabet.
    """
    origin, language = experiment.origin, experiment.task.language
    if origin is None:
        return []
    key = origin.folder, origin.member, origin.digest, language.alphabet
    return _inherited.get(key, lambda: _strings_of_source(origin, language))


def _strings_of_source(origin: Origin, language: Language) -> list[Split]:
    source = _open(origin.folder)
    member = source.stored_member(origin.member)
    # Strings that came after the selected epoch did not shape the selected weights.
    steps = member.history[member.selected_epoch - 1]["step"] if member.history else member.step
    datasets, recipe = source.experiment.datasets(source.splits), source.experiment.recipe
    found = [
        leaks.translated(split, source.experiment.task.language, language)
        for split in leaks.inherited_by(source.splits)
    ]
    if source.experiment.origin and not found:  # Format 1 did not store what a run inherited.
        found = _strings_of_earlier_source(source.experiment.origin, language)
    blocks = math.ceil(steps / recipe.source(*datasets).steps_per_block)
    for dataset in datasets:
        batches = recipe.source(dataset)
        # Several languages take turns within a block, so whole blocks are counted for each.
        its_steps = blocks * batches.steps_per_block if len(datasets) > 1 else steps
        for split in _strings_seen(dataset, batches, its_steps, recipe.batch_size):
            found.append(leaks.translated(split, dataset.task.language, language))
    return found


def _strings_of_earlier_source(origin: Origin, language: Language) -> list[Split]:
    """Follows a source to its own source. If that is gone, it may have seen any string."""
    try:
        _pretrained(origin)
    except UsageError:
        logging.getLogger("jflt").warning(
            "The source of this run was itself fine-tuned from %s, which is no longer there. As "
            "its strings are unknown, every test string counts as shared.",
            origin.folder,
        )
        return [Split.of(leaks.FROM_SOURCE, OUTSIDE, (0, MAX_LENGTH), [], is_fresh=True)]
    return _strings_of_source(origin, language)


def _strings_seen(dataset: Dataset, batches: Source, steps: int, batch_size: int) -> list[Split]:
    """Returns the validation strings, and the training strings of the first `steps` steps."""
    train, validation = dataset.splits.train, dataset.splits.validation
    if not isinstance(batches, Fresh):
        return [Split.outside(leaks.FROM_SOURCE, train.words + validation.words)]
    # A folder never runs code, so the batches of a language that is code cannot be drawn again.
    if dataset.task.language.is_code or steps * batch_size * train.window[1] > _MOST_REDRAWN:
        any_string = Split.of(leaks.FROM_SOURCE, OUTSIDE, train.window, [], is_fresh=True)
        return [any_string, Split.outside(leaks.FROM_SOURCE, validation.words)]
    drawn = itertools.chain.from_iterable(itertools.islice(batches.strings_by_step(), steps))
    return [Split.outside(leaks.FROM_SOURCE, itertools.chain(drawn, validation.words))]


def _pretrained(origin: Origin) -> transfer.Pretrained:
    """Reads the source's weights, and checks that they are still the ones that were asked for."""
    source = _open(origin.folder)
    params = source.flat_params(origin.member, "selected")
    trained = params[: source.layout.size]  # State may hold infinities, as a mask does.
    if _digest(trained) != origin.digest:
        raise UsageError(
            f"{origin.folder} no longer has the weights that this run began from "
            f"({origin.digest}). Give --init_from a copy that has them, or start a new run."
        )
    if not np.isfinite(trained).all():
        raise UsageError(
            f"member {origin.member} of {origin.folder} diverged; give another --init_member."
        )
    return transfer.Pretrained(source.layout, params, source.experiment.task.vocabulary.tokens)


def _open(folder: str) -> Run:
    try:
        return Run(RunFolder(folder))
    except UsageError as error:
        raise UsageError(f"--init_from: {error}") from error


def _digest(params: np.ndarray) -> str:
    """The prefix keeps a digest of digits from being read as a number."""
    return "sha256:" + hashlib.sha256(params.astype("<f4").tobytes()).hexdigest()[:16]
