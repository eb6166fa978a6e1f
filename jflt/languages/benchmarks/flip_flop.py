"""The flip-flop tasks of Liu et al. (2023), which are scored only on the bits after reads.

A string is pairs of an instruction and a bit, and a read's bit repeats that of the last write:

    tokens     write 1  ignore 0  read 1  write 0  read 0
    targets                       1                0

All three tasks train and validate on one distribution. They differ in how many instructions of
their test strings are ignores. The language `flip-flop` has the same strings, but asks what may
follow at every position.
"""

import dataclasses

import numpy as np

from jflt.languages.language import Defaults
from jflt.languages.tokens.examples import IGNORED, Drawn
from jflt.languages.tokens.source import Sizes, TokenSource, parameter

WRITE, READ, IGNORE = 2, 3, 4  # The tokens 0 and 1 are the bits.


@dataclasses.dataclass(frozen=True)
class FlipFlopReads(TokenSource):
    """The first instruction is a write and the last is a read. The others are independent.

    Attributes:
        ignores: The chance that an instruction of a training or validation string is an ignore.
            Writes and reads share the rest equally.
        test_ignores: The same for a test string.
    """

    name = "flip-flop-reads"
    description = "at each read, the bit last written"

    ignores: float = parameter(0.8, least=0, most=1)
    test_ignores: float = parameter(0.8, least=0, most=1)

    @property
    def sizes(self) -> Sizes:
        return Sizes(vocabulary=5, outputs=2)

    @property
    def defaults(self) -> Defaults:
        return Defaults(train_lengths=(512, 512), further_bins=())

    def obstacle(self, length: int) -> str | None:
        if length < 4 or length % 2:
            return "a string is two or more pairs, so its length is even and at least 4"
        return None

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        ignores = self.test_ignores if split == "test" else self.ignores
        shape = count, length // 2
        shares = (1 - ignores) / 2, (1 - ignores) / 2, ignores
        instructions = rng.choice([WRITE, READ, IGNORE], shape, p=shares)
        instructions[:, 0], instructions[:, -1] = WRITE, READ
        bits = rng.integers(2, size=shape)
        written_at = np.where(instructions == WRITE, np.arange(shape[1]), 0)
        stored = np.take_along_axis(bits, np.maximum.accumulate(written_at, axis=1), axis=1)

        tokens, targets = np.empty((count, length), int), np.full((count, length), IGNORED)
        tokens[:, 0::2] = instructions
        tokens[:, 1::2] = np.where(instructions == READ, stored, bits)
        targets[:, 0::2] = np.where(instructions == READ, stored, IGNORED)
        return Drawn(tokens, targets)


@dataclasses.dataclass(frozen=True)
class SparseFlipFlop(FlipFlopReads):
    """In its test strings, a bit must be kept across long runs of ignores."""

    name = "flip-flop-sparse"
    description = "flip-flop-reads, tested with 98% ignores"

    test_ignores: float = parameter(0.98, least=0, most=1)


@dataclasses.dataclass(frozen=True)
class DenseFlipFlop(FlipFlopReads):
    """In its test strings, the last write must be told from many earlier ones."""

    name = "flip-flop-dense"
    description = "flip-flop-reads, tested with 10% ignores"

    test_ignores: float = parameter(0.1, least=0, most=1)
