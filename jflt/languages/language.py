"""A language as users meet it."""

import dataclasses
import logging
import operator
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any

from jflt._base import parsing
from jflt._base.errors import choose
from jflt._base.parsing import Window
from jflt._base.resources import require_memory
from jflt.languages.automata import tables as automata
from jflt.languages.machine import Machine
from jflt.languages.sampling.proposals import Proposal
from jflt.languages.spec import SAMPLERS, Defaults, LanguageSpec


class Language:
    """A set of strings, made by `jflt.language`, `dfa`, `grammar`, `counter_machine` or `machine`.

    A string is a `str` or a sequence of symbols. If some symbols are longer than a character, a
    `str` has spaces between them. Regular languages combine with `|`, `&` and `~`.

    Attributes:
        description: Its members, in a few words.
        alphabet: Its symbols, in the order of a model's tokens.
    """

    def __init__(
        self,
        name: str,
        description: str,
        machine: Machine,
        defaults: Defaults,
        proposal: Proposal | None = None,
        definition: dict[str, Any] | None = None,
        further_samplers: Mapping[str, Proposal] | None = None,
    ) -> None:
        self.description = description
        self.alphabet = machine.alphabet
        self._spec = LanguageSpec(
            name, description, machine, defaults, proposal, definition, further_samplers or {}
        )

    @property
    def name(self) -> str:
        """Results call the language this. It may be set, as after combining two languages."""
        return self._spec.name

    @name.setter
    def name(self, name: str) -> None:
        self._spec = dataclasses.replace(self._spec, name=name)

    def __repr__(self) -> str:
        return f"jflt.language({self.name!r})"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Language) and self._spec == other._spec

    def __hash__(self) -> int:
        return hash(self._spec)

    def __or__(self, other: "Language") -> "Language":
        table = automata.combine(self._spec.minimal, spec_of(other).minimal, operator.or_)
        return regular_language(f"({self} or {other})", table)

    def __and__(self, other: "Language") -> "Language":
        table = automata.combine(self._spec.minimal, spec_of(other).minimal, operator.and_)
        return regular_language(f"({self} and {other})", table)

    def __invert__(self) -> "Language":
        return regular_language(f"not {self}", self._spec.table.complement())

    def accepts(self, string: Iterable[str]) -> bool:
        """Tests a string for membership.

        Args:
            string: A `str`, or a sequence of symbols.

        Returns:
            Whether it is a member.

        Raises:
            UsageError: A symbol is not in the alphabet.
        """
        return self._spec.machine.is_member(self._spec.encode(string))

    def next_symbols(self, prefix: Iterable[str]) -> set[str]:
        """Finds what may follow a prefix.

        Args:
            prefix: A `str`, or a sequence of symbols.

        Returns:
            The symbols with which some member continues, and `jflt.END` if the prefix is a member.
            The set is empty if no member starts with the prefix.

        Raises:
            UsageError: A symbol is not in the alphabet.
        """
        return self._spec.legal_in(self._spec.machine.run(self._spec.encode(prefix)))

    def sample(
        self, count: int, lengths: Window | str | None = None, seed: int = 0, sampler: str = "paper"
    ) -> list[Any]:
        """Draws members, the same ones for the same arguments.

        Args:
            count: How many to draw. They repeat only if too few exist.
            lengths: The shortest and longest length, by default the training window.
            seed: Fixes the draw.
            sampler: "paper" for the language's own sampler if it has one, or "uniform".
                `flip-flop` also has "ignore-80", "ignore-98" and "ignore-10".

        Returns:
            The members. Each is a `str`, or a tuple of tokens if some symbols are longer than a
            character.

        Raises:
            UsageError: No member has such a length, the language lacks the sampler, or the sample
                would take too much memory or time.
        """
        count = parsing.integer("count", count, least=0)
        window = self._spec.defaults.train_lengths if lengths is None else lengths
        window = parsing.window("lengths", window, shortest=0)
        require_memory(
            f"{count:,} strings of up to {window[1]:,} symbols", count * (8 * window[1] + 200)
        )
        source = self._spec.sampler(window, choose("sampler", sampler, SAMPLERS))
        sample = source.with_repeats_if_few(count, Random(parsing.seed("seed", seed)))
        if sample.topped_up:
            logging.getLogger("jflt").warning(
                "The sampler ran dry: %d of these strings are uniform draws.", sample.topped_up
            )
        return [self._spec.decode(word) for word in sample.words]


def spec_of(lang: Language) -> LanguageSpec:
    return lang._spec  # noqa: SLF001 (a method would be part of the public interface)


def language_of(spec: LanguageSpec) -> Language:
    return Language(
        spec.name,
        spec.description,
        spec.machine,
        spec.defaults,
        spec.proposal,
        spec.definition,
        spec.further_samplers,
    )


def regular_language(name: str, minimal: automata.Table) -> Language:
    tables = {"arcs": minimal.arcs.tolist(), "accepting": minimal.accepting.tolist()}
    definition = {"kind": "dfa", **tables}
    return Language(name, "a regular language", minimal.to_dfa(), Defaults(), definition=definition)
