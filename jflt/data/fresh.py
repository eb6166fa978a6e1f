"""Sources that draw every batch anew, from a task's sampler or from the strings of a file."""

import abc
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterator
from random import Random

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt.data.dataset import Dataset
from jflt.data.sources import Source
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import Sampler
from jflt.tasks.task import Batch

# A block is drawn from one seed, so these decide which batches a stored run goes on with.
_BLOCK_STRINGS = 4_096
_BLOCK_TOKENS = 500_000
_STAGES = 20  # A curriculum has at most so many, as each needs a sampler of its own.
_REDRAWS_AT_ONE_LENGTH = 20
_TRIAL = 200  # A curriculum starts at the first window that gives so many strings.


@dataclasses.dataclass(frozen=True)
class Draws:
    """What decides the batches, beside the dataset."""

    batch_size: int
    sampler: str
    seed: int
    curriculum_steps: int | None  # Over so many, the longest length grows to the window's end.


class _Drawn(Source):
    is_periodic = False

    def __init__(self, dataset: Dataset, draws: Draws, steps_per_evaluation: int) -> None:
        self.steps_per_evaluation = steps_per_evaluation
        self._task, self._train, self._draws = dataset.task, dataset.splits.train, draws
        self._width = self._task.layout.width(self._train.window[1])
        strings = min(_BLOCK_STRINGS, _BLOCK_TOKENS // max(1, self._width))
        self.steps_per_block = max(1, strings // draws.batch_size)
        self.varies_in_width = bool(draws.curriculum_steps)

    @property
    def key(self) -> Hashable:
        return self._draws

    def block(self, number: int) -> Batch:
        rows = self._rows(*self._plan_of(number))
        padding = (0, 0), (0, self._width - rows.tokens.shape[1]), (0, 0)
        padded = (np.pad(array, padding[: array.ndim]) for array in rows)
        return Batch(*(a.reshape(self.steps_per_block, -1, *a.shape[1:]) for a in padded))

    def _plan_of(self, block: int) -> tuple[list[tuple[Window, int]], Random]:
        """Gives the block's windows, each with its number of steps, and the block's generator."""
        steps = range(block * self.steps_per_block, (block + 1) * self.steps_per_block)
        stages = [(w, len(list(own))) for w, own in itertools.groupby(steps, self._window_at)]
        return stages, Random(f"{self._draws.seed} block {block}")

    @abc.abstractmethod
    def _rows(self, stages: list[tuple[Window, int]], rng: Random) -> Batch:
        """Draws, for each window, the rows of so many steps."""

    def _window_at(self, step: int) -> Window:
        lo, hi = self._train.window
        if not self._draws.curriculum_steps:
            return lo, hi
        stage = min(_STAGES, 1 + step * _STAGES // self._draws.curriculum_steps)
        return lo, self._shortest + (hi - self._shortest) * stage // _STAGES

    @functools.cached_property
    def _shortest(self) -> int:
        return int(self._train.lengths.min())


class Fresh(_Drawn):
    """Independent draws from the task's sampler, without the strings that the splits keep out."""

    def __init__(self, dataset: Dataset, draws: Draws, steps_per_evaluation: int) -> None:
        super().__init__(dataset, draws, steps_per_evaluation)
        self._kept_out = dataset.splits.kept_out
        self._has_one_length = self._task.language.defaults.one_length_a_batch
        self.varies_in_width |= self._has_one_length
        self._sampler = functools.lru_cache(maxsize=1_024 if self._has_one_length else 2)(
            functools.partial(self._task.sampler, kind=draws.sampler)
        )

    def strings_by_step(self) -> Iterator[list[Word]]:
        """Yields the strings of each batch, from the first step on and without end."""
        for block in itertools.count():
            stages, rng = self._plan_of(block)
            for window, count in stages:
                yield from self._steps(window, count, rng)

    def _rows(self, stages: list[tuple[Window, int]], rng: Random) -> Batch:
        steps = (step for stage in stages for step in self._steps(*stage, rng))
        words = [word for step in steps for word in sorted(step, key=len, reverse=True)]
        return self._task.encode(words, training=True)

    @functools.cached_property
    def _shortest(self) -> int:
        """The very shortest strings may not do for a task, as when all of them are members."""
        lo, hi = self._train.window
        for longest in np.unique(self._train.lengths).tolist():
            with contextlib.suppress(UsageError):
                self._sampler((lo, longest)).independent(_TRIAL, Random(0))
                return longest
        return hi

    def _steps(self, window: Window, count: int, rng: Random) -> Iterator[list[Word]]:
        size, wide = self._draws.batch_size, self._sampler(window)
        windows = [window] * count
        if self._has_one_length:
            windows = [(len(word), len(word)) for word in wide.independent(count, rng)]
        drawn = {
            own: iter(self._words(self._sampler(own), wide, size * windows.count(own), rng))
            for own in dict.fromkeys(windows)
        }
        return (list(itertools.islice(drawn[own], size)) for own in windows)

    def _words(self, sampler: Sampler, wide: Sampler, count: int, rng: Random) -> list[Word]:
        """A length whose every string is kept out falls back on the `wide` window."""
        words: list[Word] = []
        for attempt in itertools.count():
            source = sampler if attempt <= _REDRAWS_AT_ONE_LENGTH else wide
            drawn = source.independent(count - len(words), rng)
            words += itertools.filterfalse(self._kept_out.__contains__, drawn)
            if len(words) == count:
                break
        return words


class Resampled(_Drawn):
    """Draws from fixed training strings, with replacement."""

    def __init__(self, dataset: Dataset, draws: Draws, steps_per_evaluation: int) -> None:
        super().__init__(dataset, draws, steps_per_evaluation)
        self._all = dataset.training.batch

    def _rows(self, stages: list[tuple[Window, int]], rng: Random) -> Batch:
        chosen = []
        for (_, longest), steps in stages:
            possible = np.flatnonzero(self._train.lengths <= longest)
            chosen += rng.choices(possible, k=steps * self._draws.batch_size)
        return Batch(*(array[chosen] for array in self._all))
