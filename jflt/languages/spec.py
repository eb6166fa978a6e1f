"""What jflt itself knows of a language: its machine, its sampler and its stored form."""

import dataclasses
import enum
import functools
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt._base.parsing import Window
from jflt.languages.automata import tables
from jflt.languages.benchmarks.stacks import BoundedStack
from jflt.languages.custom.machines import CodeMachine, UnknownMachine
from jflt.languages.machine import Dfa, Machine, State, Word
from jflt.languages.sampling.proposals import FLIP_FLOP_SAMPLERS, Proposal
from jflt.languages.sampling.samplers import MemberSampler, Sampler, SelfSampling

SAMPLERS = ("paper", "uniform", *FLIP_FLOP_SAMPLERS)


class _Marker(enum.StrEnum):
    END = "END"

    def __repr__(self) -> str:
        return self.value


END = _Marker.END  # It is legal after a member, where the string may end.


@dataclasses.dataclass(frozen=True)
class Defaults:
    """What a configuration leaves open. Bin 0 has the training window; `further_bins` follow it."""

    targets: str = "next"
    train_lengths: Window = (1, 50)
    further_bins: tuple[Window, ...] = ((51, 100), (101, 150))
    train_size: int = 10_000
    test_size: int = 2_000
    bos: bool = False  # If set, every run has a start symbol.
    one_length_a_batch: bool = False  # This holds for fresh batches.
    task: str | None = None  # If set, it names the task of a run that names none.

    def bins_for(self, window: Window) -> tuple[Window, ...]:
        """Moves the further bins so that they start where this training window ends."""
        shift = window[1] + 1 - self.further_bins[0][0]
        return window, *((lo + shift, hi + shift) for lo, hi in self.further_bins)


@dataclasses.dataclass(frozen=True, eq=False)
class LanguageSpec:
    """The layers below work on this, and on words. `Language` is its public face."""

    name: str
    description: str
    machine: Machine
    defaults: Defaults
    proposal: Proposal | None = None
    definition: dict[str, Any] | None = None  # The catalogue has none, as a name is enough there.
    further_samplers: Mapping[str, Proposal] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LanguageSpec) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @property
    def alphabet(self) -> tuple[str, ...]:
        return self.machine.alphabet

    @functools.cached_property
    def is_spaced(self) -> bool:
        """Says whether some symbols are longer than a character, so that text needs spaces."""
        return any(len(symbol) > 1 for symbol in self.alphabet)

    @functools.cached_property
    def table(self) -> tables.Table:
        if isinstance(self.machine, BoundedStack):
            raise UsageError(
                f"this needs the table of an automaton, and that of {self} would have more than "
                f"{tables.most_states(len(self.alphabet)):,} states, the limit."
            )
        if not isinstance(self.machine, Dfa):
            raise UsageError(
                f"this needs a regular language, given as an automaton; {self} is not."
            )
        return tables.table_of(self.machine)

    @functools.cached_property
    def minimal(self) -> Dfa:
        return self.table.to_dfa()

    @property
    def is_known(self) -> bool:
        """Says whether there is a machine to label any string."""
        return not isinstance(self.machine, UnknownMachine)

    @property
    def is_code(self) -> bool:
        """Says whether the machine is a user's code, which a run does not store."""
        return isinstance(self.machine, CodeMachine)

    @property
    def file_columns(self) -> tuple[str, ...]:
        """Gives the columns of a file's own labels, if the language is known only by them."""
        return self.machine.columns if isinstance(self.machine, UnknownMachine) else ()

    @property
    def slug(self) -> str:
        """Gives the name, made safe for a file's."""
        return re.sub(r"[^A-Za-z0-9]+", "-", self.name).strip("-")[:40] or "language"

    @property
    def stored(self) -> dict[str, Any] | None:
        about = {"name": self.name, "alphabet": list(self.alphabet)}
        return self.definition and about | self.definition

    @functools.cached_property
    def fingerprint(self) -> str:
        """Gives the name in the catalogue, or else a digest of the definition alone."""
        if self.definition is None:
            return self.name
        content = json.dumps([self.alphabet, self.definition], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    def legal_in(self, state: State) -> set[str]:
        if state is None:
            return set()
        legal = {s for s, i in self._indices.items() if self.machine.allows(state, i)}
        return legal | {END} if self.machine.accepts(state) else legal

    def proposal_of(self, sampler: str) -> Proposal | None:
        """Gives what one of `SAMPLERS` proposes strings with, or None if it is uniform."""
        own = {"paper": self.proposal, "uniform": None, **self.further_samplers}
        if sampler not in own:
            raise ImpossibleConfigError(
                f"{self} has no sampler {sampler!r}, which is for flip-flop. Choices: "
                f"{', '.join(own)}."
            )
        return own[sampler]

    def is_uniform(self, sampler: str) -> bool:
        """Says whether this sampler draws all the members of one length equally often."""
        is_own = isinstance(self.machine, SelfSampling) or self.proposal_of(sampler) is not None
        return sampler == "uniform" or not is_own

    def sampler(self, window: Window, kind: str) -> Sampler:
        proposal = self.proposal_of(kind)
        if isinstance(self.machine, SelfSampling):
            return self.machine.sampler(self.name, window, is_uniform=kind == "uniform")
        return MemberSampler(self.name, self.machine, window, proposal)

    def encode(self, string: Iterable[str]) -> Word:
        symbols = string.split() if self.is_spaced and isinstance(string, str) else list(string)
        for position, symbol in enumerate(symbols, start=1):
            if symbol not in self._indices:
                raise UsageError(
                    f"symbol {symbol!r} at position {position} is not in the alphabet of "
                    f"{self.name}: {' '.join(self.alphabet)[:200]}"
                )
        return tuple(self._indices[symbol] for symbol in symbols)

    def symbols(self, word: Word) -> tuple[str, ...]:
        return tuple(self.alphabet[symbol] for symbol in word)

    def decode(self, word: Word) -> Any:
        """Gives a `str`, or a tuple of tokens if the alphabet is spaced."""
        return self.symbols(word) if self.is_spaced else self.text(word)

    def text(self, word: Word) -> str:
        return (" " * self.is_spaced).join(self.symbols(word))

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.alphabet)}
