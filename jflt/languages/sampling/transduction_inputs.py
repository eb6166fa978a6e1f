"""Draws the inputs of a transduction, which cannot be counted as a language's members are."""

import collections
import dataclasses
import itertools
import struct
from collections.abc import Callable, Mapping, Sequence, Set
from random import Random

import numpy as np

from jflt._base.parsing import Window
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import EmptyWindowError, Sample, Sampler

# It gives so many independent inputs with lengths in the window, or none if there are none.
Inputs = Callable[[Random, int, Window], list[Word]]
# It gives so many independent inputs of one length. NumPy never changes this generator's stream.
InputsOfLength = Callable[[np.random.RandomState, int, int], list[Word]]
# It gives an input for each of these lengths, one after the other in a vector of bytes.
InputsOfLengths = Callable[[np.random.RandomState, np.ndarray], np.ndarray]

_MAX_REPEATS = 2_000  # After so many draws in a row with nothing new, a window is taken as spent.


@dataclasses.dataclass(frozen=True)
class ByLength:
    """Takes a length uniformly from those that inputs have, and then an input of that length."""

    draw: InputsOfLength
    has_length: Callable[[int], bool] = bool

    def __call__(self, rng: Random, count: int, window: Window) -> list[Word]:
        lengths, state = _lengths(rng, count, window, self.has_length)
        counts = collections.Counter(lengths)
        drawn = {length: iter(self.draw(state, n, length)) for length, n in counts.items()}
        return [next(drawn[length]) for length in lengths]


@dataclasses.dataclass(frozen=True)
class AllAtOnce:
    """Does as `ByLength` in one call, for draws that take too many steps to repeat each length."""

    draw: InputsOfLengths
    has_length: Callable[[int], bool] = bool
    # At a length too short for `draw`, these are the inputs, all equally likely.
    stand_ins: Mapping[int, Sequence[Word]] = dataclasses.field(default_factory=dict)

    def __call__(self, rng: Random, count: int, window: Window) -> list[Word]:
        lengths, state = _lengths(rng, count, window, self.has_length)
        short = self.stand_ins
        proper = [n for n in lengths if n not in short]
        symbols = tuple(self.draw(state, np.array(proper)).tobytes()) if proper else ()
        spans = itertools.pairwise(itertools.accumulate(proper, initial=0))
        drawn = iter([symbols[start:stop] for start, stop in spans])
        return [rng.choice(short[n]) if n in short else next(drawn) for n in lengths]


def _lengths(
    rng: Random, count: int, window: Window, has_length: Callable[[int], bool]
) -> tuple[list[int], np.random.RandomState]:
    state = np.random.RandomState(np.random.PCG64(rng.getrandbits(64)))
    possible = np.array(list(filter(has_length, range(window[0], window[1] + 1))))
    return state.choice(possible, count).tolist() if possible.size else [], state


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def digits(state: np.random.RandomState, base: int, shape: int | tuple[int, ...]) -> np.ndarray:
    return state.randint(base, size=shape, dtype=np.uint8)


def words_of(rows: np.ndarray) -> list[Word]:
    count, length = rows.shape
    if not length:
        return [()] * count
    return list(struct.iter_unpack(f"{length}H", rows.astype(np.uint16).tobytes()))


def uniform(symbols: int) -> InputsOfLength:
    return lambda state, count, length: words_of(state.randint(symbols, size=(count, length)))


class InputSampler(Sampler):
    def __init__(self, name: str, inputs: Inputs, window: Window) -> None:
        self.window, self._name, self._inputs = window, name, inputs
        self.independent(1, Random(0))  # An empty window is refused at once.

    def independent(self, count: int, rng: Random) -> list[Word]:
        if len(words := self._inputs(rng, count, self.window)) < count:
            raise EmptyWindowError(
                f"{self._name} has no input with a length in {self.window[0]}-{self.window[1]}; "
                "choose other lengths with --train_lengths and --bins."
            )
        return words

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
