"""A language as users meet it: a machine, with the settings that experiments on it start from."""

import dataclasses
import enum
import functools
import hashlib
import json
import operator
import re
from collections.abc import Iterable
from random import Random
from typing import Any

from jflt import memory, parsing
from jflt.errors import UsageError, choose
from jflt.languages import automata
from jflt.languages.machine import Dfa, Machine, State, Word
from jflt.languages.own import UnknownMachine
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
    """A set of strings. A string is a `str`, or a sequence of symbols.

    If some symbols are longer than a character, a `str` has spaces between them. Regular languages
    combine with `|`, `&` and `~`.
    """

    def __init__(
        self,
        name: str,
        description: str,
        machine: Machine,
        defaults: Defaults,
        proposal: Proposal | None = None,
        definition: dict[str, Any] | None = None,
    ) -> None:
        self.name = name
        self.description = description
        self.alphabet = machine.alphabet
        self._machine = machine
        self._defaults = defaults
        self._proposal = proposal
        self._definition = definition  # None in the catalogue, where the name is enough
        self._spaced = any(len(symbol) > 1 for symbol in self.alphabet)
        self._indices = {symbol: index for index, symbol in enumerate(self.alphabet)}

    def __repr__(self) -> str:
        return f"jflt.language({self.name!r})"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Language) and self._fingerprint == other._fingerprint

    def __hash__(self) -> int:
        return hash(self._fingerprint)

    def __or__(self, other: "Language") -> "Language":
        table = automata.combine(self._minimal, other._minimal, operator.or_)
        return regular_language(f"({self} or {other})", table)

    def __and__(self, other: "Language") -> "Language":
        table = automata.combine(self._minimal, other._minimal, operator.and_)
        return regular_language(f"({self} and {other})", table)

    def __invert__(self) -> "Language":
        flipped = dataclasses.replace(self._table, accepting=~self._table.accepting)
        return regular_language(f"not {self}", flipped)

    def accepts(self, string: Iterable[str]) -> bool:
        return self._machine.is_member(self._encode(string))

    def next_symbols(self, prefix: Iterable[str]) -> set[str]:
        """The symbols that some member continues with, and END if the prefix is a member."""
        return self._legal_in(self._machine.run(self._encode(prefix)))

    def _legal_in(self, state: State) -> set[str]:
        if state is None:
            return set()
        legal = {s for s, i in self._indices.items() if self._machine.step(state, i) is not None}
        return legal | {END} if self._machine.accepts(state) else legal

    def sample(
        self, count: int, lengths: Window | str | None = None, seed: int = 0, sampler: str = "paper"
    ) -> list[Any]:
        """`count` members, the same for the same arguments. They repeat only if too few exist.

        Each is a `str`, or a tuple of tokens if some symbols are longer than a character.
        """
        count = parsing.integer("count", count, least=0)
        window = self._defaults.train_lengths if lengths is None else lengths
        window = parsing.window("lengths", window, shortest=0)
        memory.require(
            f"{count:,} strings of up to {window[1]:,} symbols", count * (8 * window[1] + 200)
        )
        source = self._sampler(window, choose("sampler", sampler, SAMPLERS))
        sample = source.with_repeats_if_few(count, Random(parsing.seed("seed", seed)))
        return [self._decode(word) for word in sample.words]

    @functools.cached_property
    def _table(self) -> automata.Table:
        if not isinstance(self._machine, Dfa):
            raise UsageError(
                f"this needs a regular language, given as an automaton; {self} is not."
            )
        return automata.table_of(self._machine)

    @functools.cached_property
    def _minimal(self) -> Dfa:
        return self._table.to_dfa()

    @property
    def _is_known(self) -> bool:
        return not isinstance(self._machine, UnknownMachine)

    @property
    def _file_columns(self) -> tuple[str, ...]:
        return self._machine.columns if isinstance(self._machine, UnknownMachine) else ()

    @property
    def _slug(self) -> str:
        """The name, made safe for a file's."""
        return re.sub(r"[^A-Za-z0-9]+", "-", self.name).strip("-")[:40] or "language"

    @property
    def _stored(self) -> dict[str, Any] | None:
        about = {"name": self.name, "alphabet": list(self.alphabet)}
        return self._definition and about | self._definition

    @functools.cached_property
    def _fingerprint(self) -> str:
        """The name in the catalogue; otherwise a digest of the definition, whatever its name."""
        if self._definition is None:
            return self.name
        content = json.dumps([self.alphabet, self._definition], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def _sampler(self, window: Window, sampler: str) -> Sampler:
        proposal = self._proposal if sampler == "paper" else None
        return Sampler(self.name, self._machine, window, proposal)

    def _encode(self, string: Iterable[str]) -> Word:
        symbols = string.split() if self._spaced and isinstance(string, str) else list(string)
        for position, symbol in enumerate(symbols, start=1):
            if symbol not in self._indices:
                raise UsageError(
                    f"symbol {symbol!r} at position {position} is not in the alphabet of "
                    f"{self.name}: {' '.join(self.alphabet)[:200]}"
                )
        return tuple(self._indices[symbol] for symbol in symbols)

    def _decode(self, word: Word) -> Any:
        return tuple(self.alphabet[symbol] for symbol in word) if self._spaced else self._text(word)

    def _text(self, word: Word) -> str:
        return (" " * self._spaced).join(self.alphabet[symbol] for symbol in word)


def regular_language(name: str, minimal: automata.Table) -> Language:
    tables = {"arcs": minimal.arcs.tolist(), "accepting": minimal.accepting.tolist()}
    definition = {"kind": "dfa", **tables}
    return Language(name, "a regular language", minimal.to_dfa(), Defaults(), definition=definition)
