"""Draws a run's splits with its task's sampler.

The training split is drawn first, then the validation split, then one test split for each *bin*,
which is a range of lengths. Each avoids the strings of the earlier ones as far as the language has
enough strings.
"""

import collections
from collections.abc import Sequence, Set
from random import Random
from typing import NamedTuple

from jflt._base import resources
from jflt._base.parsing import Window
from jflt.data.spec import DataSpec
from jflt.data.splits import OUTSIDE, Split, Splits, words_in
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import Sample, Sampler
from jflt.tasks.rows import ScoredAt
from jflt.tasks.task import Task

# To replace non-members that were trained on, this many spare strings are drawn in each round.
_SPARES = 1_000
_EXCHANGES = 10  # There are at most this many rounds.


class _PlannedSplit(NamedTuple):
    """A split that is yet to be drawn, with its window of lengths and its number of strings."""

    name: str
    role: str
    window: Window
    size: int


def draw_splits(
    task: Task, data: DataSpec, outside: Sequence[Split] = (), train_only: bool = False
) -> Splits:
    """Draws the splits that `data` asks for.

    Args:
        task: What draws the strings.
        data: The sizes, the lengths and the seed.
        outside: Strings that trained the network elsewhere, which validation and tests also avoid.
        train_only: Whether to stop after the training split.
    """
    plan = [_PlannedSplit("train", "train", data.train_lengths, data.train_size)]
    if not train_only:
        plan += [_PlannedSplit("validation", "validation", data.validation_window, data.test_size)]
        plan += _bins(data)
    return Splits([*outside, *_draw(task, data, plan, outside)])


def draw_bins(task: Task, data: DataSpec, seen: Sequence[Split]) -> list[Split]:
    """Draws the test splits alone, avoiding the strings in `seen`."""
    return _draw(task, data, _bins(data), seen)


def require_memory(task: Task, strings: int, longest: int) -> None:
    """Raises a UsageError if that many strings of up to `longest` symbols would not fit in memory.

    They are held as Python tuples, and then as padded arrays with their working copies.
    """
    target_bytes = task.layout.target_bytes or max(len(task.language.alphabet), task.outputs.count)
    needed = strings * task.layout.width(longest) * (48 + 4 * target_bytes)
    resources.require_memory(f"{strings:,} strings of up to {longest:,} symbols", needed)


def _bins(data: DataSpec) -> list[_PlannedSplit]:
    return [
        _PlannedSplit(f"bin{number}", "test", window, data.test_size)
        for number, window in enumerate(data.bins)
    ]


def _draw(
    task: Task, data: DataSpec, plan: list[_PlannedSplit], seen: Sequence[Split]
) -> list[Split]:
    """Draws the planned splits in order, and returns one `Split` for each.

    Every split but the training one avoids the strings of `seen` and of the splits before it, as
    far as its window has others. A sample that stands for fresh batches is not avoided.
    """
    # Whatever can be refused is refused before the first string is drawn.
    strings = sum(planned.size for planned in plan)
    require_memory(task, strings, longest=max(planned.window[1] for planned in plan))
    for planned in plan:
        task.language.require_window(planned.window)
    samplers = [task.sampler(each.window, data.sampler).for_split(each.role) for each in plan]
    for planned, sampler in zip(plan, samplers, strict=True):
        sampler.require(planned.size)

    taken, splits = words_in(seen), []
    # Outside strings may take up much of a length, where those of the run itself seldom do.
    has_outside = any(split.role == OUTSIDE for split in seen)
    has_non_members = task.layout.scored_at is ScoredAt.END
    for (name, role, window, size), sampler in zip(plan, samplers, strict=True):
        # A generator for each split keeps the training strings the same when the bins change.
        rng = Random(f"{data.seed} {name}")
        if role != "train":
            sample = sampler.distinct(size, rng, taken)
            if has_outside and has_non_members:
                sample = _exchange_non_members(task, sampler, sample, taken, rng)
        elif data.repeats or data.is_fresh:
            sample = Sample(sampler.independent(size, rng))
        else:
            sample = sampler.with_repeats_if_few(size, rng)
        is_fresh = role == "train" and data.is_fresh
        if not is_fresh:  # Fresh batches avoid the other splits, and not the other way round.
            taken.update(sample.words)
        splits.append(
            Split.of(
                name, role, window, sample.words, topped_up=sample.topped_up, is_fresh=is_fresh
            )
        )
    return splits


def _exchange_non_members(
    task: Task, sampler: Sampler, sample: Sample, taken: Set[Word], rng: Random
) -> Sample:
    """Replaces each taken non-member by a new one of its length, as far as there are any.

    Members avoid the taken strings exactly, but the search for a new non-member gives up early.
    """
    words, is_member = list(sample.words), task.language.machine.is_member
    for _ in range(_EXCHANGES):
        to_replace = [
            index for index, word in enumerate(words) if word in taken and not is_member(word)
        ]
        if not to_replace:
            break
        used = {*taken, *words}
        spares_by_length = collections.defaultdict(list)
        for word in dict.fromkeys(sampler.distinct(_SPARES, rng, used).words):
            if word not in used and not is_member(word):
                spares_by_length[len(word)].append(word)
        for index in to_replace:
            spares = spares_by_length[len(words[index])]
            if spares:
                words[index] = spares.pop()
        if all(words[index] in taken for index in to_replace):
            break
    return Sample(words, sample.topped_up)
