"""A language as users meet it: a machine, with the settings that experiments on it start from."""

import dataclasses
import enum
from collections.abc import Iterable
from random import Random

from jflt import memory, parsing
from jflt.errors import UsageError, choose
from jflt.languages.machine import Machine, Word
from jflt.languages.proposals import Proposal
from jflt.languages.sampling import Sampler
from jflt.parsing import Window

SAMPLERS = ("paper", "uniform")


class _Marker(enum.StrEnum):
    END = "END"

    def __repr__(self) -> str:
        return self.value


END = _Marker.END  # legal after a member: the string may end here


@dataclasses.dataclass(frozen=True)
class Defaults:
    """What a configuration leaves open. Bin 0 has the training window; `further_bins` follow it."""

    targets: str = "next"
    train_lengths: Window = (1, 50)
    further_bins: tuple[Window, ...] = ((51, 100), (101, 150))
    train_size: int = 10_000
    test_size: int = 2_000


class Language:
    """A set of strings. A string is a `str`, or a sequence of symbols."""

    def __init__(
        self,
        name: str,
        description: str,
        machine: Machine,
        defaults: Defaults,
        proposal: Proposal | None = None,
    ) -> None:
        self.name = name
        self.description = description
        self.alphabet = machine.alphabet
        self._machine = machine
        self._defaults = defaults
        self._proposal = proposal
        self._indices = {symbol: index for index, symbol in enumerate(self.alphabet)}

    def __repr__(self) -> str:
        return f"jflt.language({self.name!r})"

    def accepts(self, string: Iterable[str]) -> bool:
        state = self._machine.run(self._encode(string))
        return state is not None and self._machine.accepts(state)

    def next_symbols(self, prefix: Iterable[str]) -> set[str]:
        """The symbols that some member continues with, and END if the prefix is a member."""
        state = self._machine.run(self._encode(prefix))
        if state is None:
            return set()
        legal = {s for s, i in self._indices.items() if self._machine.step(state, i) is not None}
        return legal | {END} if self._machine.accepts(state) else legal

    def sample(
        self, count: int, lengths: Window | str | None = None, seed: int = 0, sampler: str = "paper"
    ) -> list[str]:
        """`count` members, the same for the same arguments. They repeat only if too few exist."""
        count = parsing.integer("count", count, least=0)
        window = self._defaults.train_lengths if lengths is None else lengths
        window = parsing.window("lengths", window, shortest=0)
        memory.require(
            f"{count:,} strings of up to {window[1]:,} symbols", count * (8 * window[1] + 200)
        )
        source = self._sampler(window, choose("sampler", sampler, SAMPLERS))
        sample = source.with_repeats_if_few(count, Random(parsing.seed("seed", seed)))
        return [self._decode(word) for word in sample.words]

    def _sampler(self, window: Window, sampler: str) -> Sampler:
        proposal = self._proposal if sampler == "paper" else None
        return Sampler(self.name, self._machine, window, proposal)

    def _encode(self, string: Iterable[str]) -> Word:
        symbols = list(string)
        for position, symbol in enumerate(symbols, start=1):
            if symbol not in self._indices:
                raise UsageError(
                    f"symbol {symbol!r} at position {position} is not in the alphabet of "
                    f"{self.name}: {' '.join(self.alphabet)}"
                )
        return tuple(self._indices[symbol] for symbol in symbols)

    def _decode(self, word: Word) -> str:
        return "".join(self.alphabet[symbol] for symbol in word)
