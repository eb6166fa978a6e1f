"""Multi-query associative recall (MQAR), as in Arora et al. (2024), "Zoology".

A string lists some pairs of a key and a value, and then asks for each key once, in a random order
and at random places. The target at such a query is the key's value, which the model never reads
back. With two pairs, a vocabulary of 12 and token 0 as filler:

    tokens    2  8  4  7  4  0  0  0  2  0
    targets   .  .  .  .  7  .  .  .  8  .
"""

import dataclasses

import numpy as np

from jflt._base.errors import UsageError
from jflt.languages.benchmarks.in_context.draws import distinct
from jflt.languages.language import Defaults
from jflt.languages.tokens.examples import IGNORED, MAX_TOKENS, Drawn
from jflt.languages.tokens.source import Sizes, TokenSource, parameter


@dataclasses.dataclass(frozen=True)
class Mqar(TokenSource):
    """Draws MQAR. The length is not a parameter, but comes from a run's windows.

    After the pairs, every second position is a slot that may hold a query. An odd length ends in
    one more token of filler.

    Attributes:
        vocabulary: The keys are its lower half without 0, and the values are its upper half.
        pairs: How many there are in a string. Their keys differ, and so do their values.
        power: Slot j, counted from 1, has the weight j ** (power - 1). So a small power puts most
            queries early, and 1 spreads them evenly.
        random_filler: Whether the other positions hold uniform tokens, or else token 0.
    """

    name = "mqar"
    description = "recall the value of each key that is asked for"

    vocabulary: int = parameter(8_192, least=4, most=MAX_TOKENS)
    pairs: int = parameter(4, most=1_024)
    power: float = parameter(0.01, least=0, most=10)
    random_filler: bool = parameter(True)

    def __post_init__(self) -> None:
        if self.pairs >= self.vocabulary // 2:
            raise UsageError(
                f"mqar needs a different key for each of {self.pairs} pairs, so its vocabulary "
                f"must be at least {2 * self.pairs + 2}, not {self.vocabulary}."
            )

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.vocabulary, self.vocabulary)

    @property
    def defaults(self) -> Defaults:
        length = max(64, 4 * self.pairs)
        return Defaults(
            train_lengths=(length, length), further_bins=(), train_size=100_000, test_size=3_000
        )

    def obstacle(self, length: int) -> str | None:
        if length < 4 * self.pairs:
            return f"{self.pairs} pairs and their queries take {4 * self.pairs} tokens"
        return None

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        pairs, half, rows = self.pairs, self.vocabulary // 2, np.arange(count)[:, None]
        keys = 1 + distinct(rng, (count,), half - 1, pairs)
        values = half + distinct(rng, (count,), self.vocabulary - half, pairs)

        # Each slot waits for an exponential time at the rate of its weight. The order in which they
        # finish is a draw by weight without replacement.
        slots = length // 2 - pairs
        weights = np.arange(1, slots + 1) ** (self.power - 1)
        chosen = (rng.standard_exponential((count, slots)) / weights).argsort(axis=1)[:, :pairs]
        queries = 2 * (pairs + chosen)

        # Random filler may equal a key. It has no target, since targets come from `queries` alone.
        tokens = rng.integers(self.vocabulary if self.random_filler else 1, size=(count, length))
        tokens[:, 0 : 2 * pairs : 2] = keys
        tokens[:, 1 : 2 * pairs : 2] = values
        tokens[rows, queries] = keys
        targets = np.full((count, length), IGNORED)
        targets[rows, queries] = values
        return Drawn(tokens, targets)
