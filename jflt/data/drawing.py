"""Draws a run's splits from its language. Each avoids the earlier ones as far as it can."""

from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from jflt._base import memory
from jflt._base.parsing import Window
from jflt.data.spec import DataSpec
from jflt.data.splits import Split, Splits, words_in
from jflt.languages.sampling import Sample
from jflt.tasks.task import Task


class _Wanted(NamedTuple):
    name: str
    role: str
    window: Window
    size: int


def draw_splits(task: Task, data: DataSpec, train_only: bool = False) -> Splits:
    plan = [_Wanted("train", "train", data.train_lengths, data.train_size)]
    if not train_only:
        plan += [_Wanted("validation", "validation", data.validation_window, data.test_size)]
        plan += _bins(data)
    return Splits(_draw(task, data, plan, ()))


def draw_bins(task: Task, data: DataSpec, seen: Iterable[Split]) -> list[Split]:
    """Draws the test splits alone, avoiding the strings in `seen`."""
    return _draw(task, data, _bins(data), seen)


def require_memory(task: Task, strings: int, longest: int) -> None:
    """They are held as Python tuples, and then as padded arrays with their working copies."""
    targets = 4 if task.answering else max(len(task.language.alphabet), task.outputs)
    needed = strings * task.width(longest) * (48 + 4 * targets)
    memory.require(f"{strings:,} strings of up to {longest:,} symbols", needed)


def _bins(data: DataSpec) -> list[_Wanted]:
    return [
        _Wanted(f"bin{i}", "test", window, data.test_size) for i, window in enumerate(data.bins)
    ]


def _draw(task: Task, data: DataSpec, plan: list[_Wanted], seen: Iterable[Split]) -> list[Split]:
    require_memory(task, sum(one.size for one in plan), max(one.window[1] for one in plan))
    samplers = [task.sampler(one.window, data.sampler) for one in plan]
    for one, sampler in zip(plan, samplers, strict=True):
        sampler.require(one.size)

    taken, splits = words_in(seen), []
    for (name, role, window, size), sampler in zip(plan, samplers, strict=True):
        # A generator for each split keeps the training strings the same when the bins change.
        rng = Random(f"{data.seed} {name}")
        is_training = role == "train"
        if is_training and (data.repeats or data.is_fresh):
            sample = Sample(task.draw_independently(sampler, size, rng))
        else:
            sample = task.draw(sampler, size, rng, taken, is_training)
        is_fresh = is_training and data.is_fresh
        if not is_fresh:  # Fresh batches avoid the other splits, and not the other way round.
            taken.update(sample.words)
        about = {"topped_up": sample.topped_up, "is_fresh": is_fresh}
        splits.append(Split.of(name, role, window, sample.words, **about))
    return splits
