"""Draws the examples of a split, or of fresh batches, from a `TokenSource`.

Nothing is known of a source but what it draws. So the search for new strings ends when it has drawn
many times as many as were asked for, or when a whole round brings none.
"""

from collections.abc import Set
from random import Random

import numpy as np

from jflt._base.parsing import Window
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import EmptyWindowError, Sample, Sampler
from jflt.languages.tokens.source import TokenSource

_ROUNDS = 10  # A search for new strings draws at most so many times.
_SMALLEST_LATER_ROUND = 200


class ExampleSampler(Sampler):
    """Draws words that are `Example`s. They are for testing, unless `for_split` says otherwise.

    Raises:
        EmptyWindowError: The source has no example with a length in the window.
    """

    def __init__(self, name: str, source: TokenSource, window: Window, split: str = "test") -> None:
        self.window = window
        self._name, self._source, self._split = name, source, split
        self._lengths = source.lengths_in(window)
        if not self._lengths:
            why = source.obstacle(window[1]) if window[1] else "a string needs a token"
            raise EmptyWindowError(
                f"{name} has no example with a length in {window[0]}-{window[1]}: {why}. Choose "
                "other lengths with --train_lengths and --bins."
            )

    def for_split(self, role: str) -> Sampler:
        return ExampleSampler(self._name, self._source, self.window, role)

    def independent(self, count: int, rng: Random) -> list[Word]:
        if not count:
            return []
        generator = np.random.default_rng(rng.getrandbits(128))
        return list(self._source.draw_among(generator, count, self._lengths, self._split))

    def distinct(self, count: int, rng: Random, avoid: Set[Word] = frozenset()) -> Sample:
        # These are dictionaries because they keep the order, and the first of two equal examples.
        new: dict[Word, None] = {}
        last_resort: dict[Word, None] = {}
        size = count
        for _ in range(_ROUNDS):
            found_before = len(new)
            for word in self.independent(size, rng):
                (last_resort if word in avoid else new).setdefault(word)
            missing = count - len(new)
            if missing <= 0 or (len(new) == found_before and size >= _SMALLEST_LATER_ROUND):
                break
            size = max(_SMALLEST_LATER_ROUND, min(count, 4 * missing))
        return Sample([*new, *last_resort][:count])
