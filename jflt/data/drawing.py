"""Draws a run's splits from its language. Each avoids the earlier ones as far as it can."""

import collections
from collections.abc import Sequence, Set
from random import Random
from typing import NamedTuple

from jflt._base import resources
from jflt._base.parsing import Window
from jflt.data.spec import DataSpec
from jflt.data.splits import OUTSIDE, FileLabels, Split, Splits, file_labels_of, words_in
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import Sample, Sampler
from jflt.tasks.task import Task

_EXCHANGES, _SPARES = 10, 1_000  # So many times at most, so many spare strings are drawn.


class _Wanted(NamedTuple):
    name: str
    role: str
    window: Window
    size: int


def draw_splits(
    task: Task, data: DataSpec, outside: Sequence[Split] = (), train_only: bool = False
) -> Splits:
    """The validation and test strings also avoid those in `outside`."""
    plan = [_Wanted("train", "train", data.train_lengths, data.train_size)]
    if not train_only:
        plan += [_Wanted("validation", "validation", data.validation_window, data.test_size)]
        plan += _bins(data)
    return Splits([*outside, *_draw(task, data, plan, outside)])


def draw_bins(task: Task, data: DataSpec, seen: Sequence[Split]) -> list[Split]:
    """Draws the test splits alone, avoiding the strings in `seen`."""
    return _draw(task, data, _bins(data), seen)


def require_memory(task: Task, strings: int, longest: int) -> None:
    """They are held as Python tuples, and then as padded arrays with their working copies."""
    targets = 4 if task.layout.answering else max(len(task.language.alphabet), task.outputs.count)
    needed = strings * task.layout.width(longest) * (48 + 4 * targets)
    resources.require_memory(f"{strings:,} strings of up to {longest:,} symbols", needed)


def _bins(data: DataSpec) -> list[_Wanted]:
    return [
        _Wanted(f"bin{i}", "test", window, data.test_size) for i, window in enumerate(data.bins)
    ]


def _draw(task: Task, data: DataSpec, plan: list[_Wanted], seen: Sequence[Split]) -> list[Split]:
    require_memory(task, sum(one.size for one in plan), max(one.window[1] for one in plan))
    samplers = [task.sampler(one.window, data.sampler) for one in plan]
    for one, sampler in zip(plan, samplers, strict=True):
        sampler.require(one.size)

    taken, splits = words_in(seen), []
    # Outside strings may take up much of a length, where a run's own seldom do.
    has_outside = any(split.role == OUTSIDE for split in seen)
    for (name, role, window, size), sampler in zip(plan, samplers, strict=True):
        # A generator for each split keeps the training strings the same when the bins change.
        rng = Random(f"{data.seed} {name}")
        is_training = role == "train"
        if is_training and (data.repeats or data.is_fresh):
            sample = Sample(sampler.independent(size, rng))
        elif is_training:
            sample = sampler.with_repeats_if_few(size, rng)
        else:
            sample = sampler.distinct(size, rng, taken)
        if has_outside and not is_training and file_labels_of(task) is FileLabels.MEMBERSHIP:
            sample = _exchange_non_members(task, sampler, sample, taken, rng)
        is_fresh = is_training and data.is_fresh
        if not is_fresh:  # Fresh batches avoid the other splits, and not the other way round.
            taken.update(sample.words)
        about = {"topped_up": sample.topped_up, "is_fresh": is_fresh}
        splits.append(Split.of(name, role, window, sample.words, **about))
    return splits


def _exchange_non_members(
    task: Task, sampler: Sampler, sample: Sample, taken: Set[Word], rng: Random
) -> Sample:
    """Replaces each taken non-member by a new one of its length, as far as there are any.

    Members avoid the taken strings exactly, but the search for a new non-member gives up early.
    """
    words, is_member = list(sample.words), task.language.machine.is_member
    for _ in range(_EXCHANGES):
        places = [n for n, word in enumerate(words) if word in taken and not is_member(word)]
        if not places:
            break
        used = {*taken, *words}
        drawn = dict.fromkeys(sampler.distinct(_SPARES, rng, used).words)
        spare = collections.defaultdict(list)
        for word in drawn:
            if word not in used and not is_member(word):
                spare[len(word)].append(word)
        for place in places:
            if own := spare[len(words[place])]:
                words[place] = own.pop()
        if all(words[place] in taken for place in places):
            break
    return Sample(words, sample.topped_up)
