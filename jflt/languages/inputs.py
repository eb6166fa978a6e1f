"""Draws the inputs of a transduction, which cannot be counted as a language's members are."""

import collections
import dataclasses
from collections.abc import Callable, Set
from random import Random

import numpy as np

from jflt._base.parsing import Window
from jflt.languages.machine import Word
from jflt.languages.sampling import EmptyWindowError, Sample, Sampler

# It gives so many independent inputs with lengths in the window, or none if there are none.
Inputs = Callable[[Random, int, Window], list[Word]]
# It gives so many independent inputs of one length. NumPy never changes this generator's stream.
InputsOfLength = Callable[[np.random.RandomState, int, int], list[Word]]

_MAX_REPEATS = 2_000  # After so many draws in a row with nothing new, a window is taken as spent.


@dataclasses.dataclass(frozen=True)
class ByLength:
    """Takes a length uniformly from those that inputs have, and then an input of that length."""

    draw: InputsOfLength
    has_length: Callable[[int], bool] = bool

    def __call__(self, rng: Random, count: int, window: Window) -> list[Word]:
        if not (possible := list(filter(self.has_length, range(window[0], window[1] + 1)))):
            return []
        lengths = rng.choices(possible, k=count)
        state = np.random.RandomState(np.random.PCG64(rng.getrandbits(64)))
        counts = collections.Counter(lengths)
        drawn = {length: iter(self.draw(state, n, length)) for length, n in counts.items()}
        return [next(drawn[length]) for length in lengths]


def words_of(rows: np.ndarray) -> list[Word]:
    return list(map(tuple, rows.tolist()))


def uniform(symbols: int) -> InputsOfLength:
    return lambda state, count, length: words_of(state.randint(symbols, size=(count, length)))


class InputSampler(Sampler):
    def __init__(self, name: str, inputs: Inputs, window: Window) -> None:
        self.window, self._inputs = window, inputs
        if not inputs(Random(0), 1, window):
            raise EmptyWindowError(
                f"{name} has no input with a length in {window[0]}-{window[1]}; choose other "
                "lengths with --train_lengths and --bins."
            )

    def independent(self, count: int, rng: Random) -> list[Word]:
        return self._inputs(rng, count, self.window)

    def with_repeats_if_few(
        self, count: int, rng: Random, avoid: Set[Word] = frozenset()
    ) -> Sample:
        sample = self.distinct(count, rng, avoid)
        return sample if len(sample.words) == count else Sample(self.independent(count, rng))

    def distinct(self, count: int, rng: Random, avoid: Set[Word] = frozenset()) -> Sample:
        new: dict[Word, None] = {}
        avoided: dict[Word, None] = {}
        repeats = 0
        while len(new) < count and repeats < _MAX_REPEATS:
            for word in self.independent(max(count - len(new), min(repeats, 256)), rng):
                found = avoided if word in avoid else new
                repeats = repeats + 1 if word in found or found is avoided else 0
                found[word] = None
        return Sample([*new, *avoided][:count])
