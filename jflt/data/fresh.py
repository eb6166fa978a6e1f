"""The sources of a run with `--steps`, which draw every batch anew.

`Fresh` draws from the task's sampler, and `Resampled` from the fixed strings of a file. Both can
follow a *curriculum*, in which the longest length grows in stages until it is that of the training
window. A *window* is a range of lengths.
"""

import abc
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Iterator
from random import Random
from typing import NamedTuple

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
_STAGES = 20  # A curriculum has at most this many, as each needs a separate sampler.
_REDRAWS_AT_ONE_LENGTH = 20
_TRIAL_STRINGS = 200  # A curriculum starts at the first window that gives this many strings.


@dataclasses.dataclass(frozen=True)
class Draws:
    """What decides the batches, beside the dataset.

    Attributes:
        batch_size: The strings of one step.
        sampler: One of the choices of `--sampler`.
        seed: The seed of the data.
        curriculum_steps: Over this many steps, the longest length grows to the window's end. None
            stands for no curriculum.
    """

    batch_size: int
    sampler: str
    seed: int
    curriculum_steps: int | None


class _Stage(NamedTuple):
    """This many steps in a row draw from this window."""

    window: Window
    steps: int


class _DrawnSource(Source):
    """Plans each block's stages and pads its rows. A subclass draws the rows."""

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
        # Every block is padded to the same width, so that one compiled program serves them all.
        padding = (0, 0), (0, self._width - rows.tokens.shape[1]), (0, 0)

        def into_steps(array: np.ndarray) -> np.ndarray:
            padded = np.pad(array, padding[: array.ndim])
            return padded.reshape(self.steps_per_block, -1, *padded.shape[1:])

        return Batch(*map(into_steps, rows))

    def _plan_of(self, block: int) -> tuple[list[_Stage], Random]:
        """Gives the stages of the block with this number, and its generator."""
        steps = range(block * self.steps_per_block, (block + 1) * self.steps_per_block)
        by_window = itertools.groupby(steps, self._window_at)
        stages = [_Stage(window, len(list(group))) for window, group in by_window]
        return stages, Random(f"{self._draws.seed} block {block}")

    @abc.abstractmethod
    def _rows(self, stages: list[_Stage], rng: Random) -> Batch:
        """Draws the rows of all the steps of these stages, as [steps * batch size, ...]."""

    def _window_at(self, step: int) -> Window:
        shortest, longest = self._train.window
        if not self._draws.curriculum_steps:
            return shortest, longest
        stage = min(_STAGES, 1 + step * _STAGES // self._draws.curriculum_steps)
        start = self._curriculum_start
        return shortest, start + (longest - start) * stage // _STAGES

    @functools.cached_property
    def _curriculum_start(self) -> int:
        """Gives the length from which a curriculum's longest length grows."""
        return int(self._train.lengths.min())


class Fresh(_DrawnSource):
    """Independent draws from the task's sampler, without the strings that the splits keep out."""

    def __init__(self, dataset: Dataset, draws: Draws, steps_per_evaluation: int) -> None:
        super().__init__(dataset, draws, steps_per_evaluation)
        self._kept_out = dataset.splits.kept_out
        # Some benchmarks give all the strings of a batch one length, which needs a sampler each.
        self._has_one_length = self._task.language.defaults.one_length_a_batch
        self.varies_in_width |= self._has_one_length
        self._sampler = functools.lru_cache(maxsize=1_024 if self._has_one_length else 2)(
            lambda window: self._task.sampler(window, draws.sampler).for_split("train")
        )

    def strings_by_step(self) -> Iterator[list[Word]]:
        """Yields the strings of each batch, from the first step on and without end."""
        for block in itertools.count():
            stages, rng = self._plan_of(block)
            for stage in stages:
                yield from self._batches(stage, rng)

    def _rows(self, stages: list[_Stage], rng: Random) -> Batch:
        words = []
        for stage in stages:
            for batch in self._batches(stage, rng):
                words += sorted(batch, key=len, reverse=True)
        return self._task.encode(words, training=True)

    @functools.cached_property
    def _curriculum_start(self) -> int:
        """The very shortest strings may not do for a task, as when all of them are members."""
        shortest, longest = self._train.window
        for length in np.unique(self._train.lengths).tolist():
            with contextlib.suppress(UsageError):
                self._sampler((shortest, length)).independent(_TRIAL_STRINGS, Random(0))
                return length
        return longest

    def _batches(self, stage: _Stage, rng: Random) -> list[list[Word]]:
        """Draws the strings of each step of a stage."""
        size, stage_sampler = self._draws.batch_size, self._sampler(stage.window)
        windows = [stage.window] * stage.steps
        if self._has_one_length:
            words = stage_sampler.independent(stage.steps, rng)
            windows = [(len(word), len(word)) for word in words]
        # The strings of all the steps with one window are drawn together.
        drawn = {}
        for window in dict.fromkeys(windows):
            count = size * windows.count(window)
            drawn[window] = iter(self._words(self._sampler(window), stage_sampler, count, rng))
        return [list(itertools.islice(drawn[window], size)) for window in windows]

    def _words(self, sampler: Sampler, fallback: Sampler, count: int, rng: Random) -> list[Word]:
        """Draws strings that are not kept out. `fallback` serves if a length has only such."""
        words: list[Word] = []
        for attempt in itertools.count():
            source = sampler if attempt <= _REDRAWS_AT_ONE_LENGTH else fallback
            drawn = source.independent(count - len(words), rng)
            words += [word for word in drawn if word not in self._kept_out]
            if len(words) == count:
                break
        return words


class Resampled(_DrawnSource):
    """Draws from fixed training strings, with replacement."""

    def __init__(self, dataset: Dataset, draws: Draws, steps_per_evaluation: int) -> None:
        super().__init__(dataset, draws, steps_per_evaluation)
        self._all_rows = dataset.training.batch

    def _rows(self, stages: list[_Stage], rng: Random) -> Batch:
        chosen = []
        for stage in stages:
            short_enough = np.flatnonzero(self._train.lengths <= stage.window[1])
            chosen += rng.choices(short_enough, k=stage.steps * self._draws.batch_size)
        return Batch(*(array[chosen] for array in self._all_rows))
