"""Turns a pattern of Python's `re`, matched against whole strings, into an automaton.

Python's own parser reads the pattern, and Glushkov's construction does the rest. A set of
positions is an integer with a bit for each.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from jflt._base.errors import UsageError
from jflt.languages.automata import tables
from jflt.languages.machine import MAX_SYMBOLS, checked_alphabet

_MAX_POSITIONS = 2_000  # symbols in the pattern, once counted repeats are written out
_MAX_NODES = 50_000
_MAX_WORK = 5_000_000  # positions visited while the states are found
_ATOMS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_REFUSED = {
    "GROUPREF": "a back-reference",
    "GROUPREF_EXISTS": "a conditional group",
    "ASSERT": "a look-around",
    "ASSERT_NOT": "a look-around",
    "FAILURE": "a look-around",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
    "AT": "an anchor inside the pattern",
    "SUBPATTERN": "a flag",
}


class _Fragment(NamedTuple):
    may_be_empty: bool = True
    first: int = 0
    last: int = 0


def compile_regex(pattern: str, alphabet: Sequence[str] | None) -> tables.Table:
    builder = _Builder()
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _parser.parse(pattern)
        if parsed.state.flags & ~(re.UNICODE | re.VERBOSE):
            raise _unsupported("a flag")
        whole = builder.sequence(parsed, at_start=True, at_end=True)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"the regex cannot be read: {error}.") from error
    symbols = _alphabet(builder.atoms, alphabet)
    distinct = {repr(atom): atom for atom in builder.atoms}
    matched = {key: [_matches(*atom, s) for s in symbols] for key, atom in distinct.items()}
    rows = [matched[repr(atom)] for atom in builder.atoms]
    masks = [sum(row[s] << place for place, row in enumerate(rows)) for s in range(len(symbols))]

    # A state is the positions that may come next, and whether the string may end.
    def successors(state: tuple[int, bool]) -> list[tuple[int, bool]]:
        taken = {mask: state[0] & mask for mask in masks}
        after = {m: (builder.following(t), bool(t & whole.last)) for m, t in taken.items()}
        return [after[mask] for mask in masks]

    start = whole.first, whole.may_be_empty
    return tables.minimize(tables.explore(symbols, start, successors, lambda state: state[1]))


def _unsupported(what: str) -> UsageError:
    return UsageError(f"the regex has {what}, which jflt cannot turn into an automaton.")


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (place := mask.bit_length() - 1)
        mask ^= 1 << place


class _Builder:
    def __init__(self) -> None:
        self.atoms: list[tuple[str, Any]] = []
        self._follow: list[int] = []
        self._nodes = self._work = 0

    def following(self, positions: int) -> int:
        self._work += positions.bit_count()
        if self._work > _MAX_WORK:
            raise UsageError("this regex is too ambiguous to turn into an automaton; simplify it.")
        found = 0
        for place in _bits(positions):
            found |= self._follow[place]
        return found

    def sequence(self, nodes: Any, at_start: bool = False, at_end: bool = False) -> _Fragment:
        self._nodes += 1
        if self._nodes > _MAX_NODES or len(self.atoms) + len(nodes) > _MAX_POSITIONS:
            raise UsageError(
                f"with its repeats written out, the regex has more than {_MAX_POSITIONS:,} "
                "symbols, the limit."
            )
        whole = _Fragment()
        for index, (kind, value) in enumerate(nodes):
            edges = at_start and index == 0, at_end and index == len(nodes) - 1
            whole = self._then(whole, self._node(kind.name, value, *edges))
        return whole

    def _node(self, kind: str, value: Any, at_start: bool, at_end: bool) -> _Fragment:
        if kind in _ATOMS:
            position = 1 << len(self.atoms)
            self.atoms.append((kind, value))
            self._follow.append(0)
            return _Fragment(False, position, position)
        if kind == "BRANCH":
            empties, firsts, lasts = zip(
                *(self.sequence(b, at_start, at_end) for b in value[1]), strict=True
            )
            return _Fragment(any(empties), sum(firsts), sum(lasts))
        if kind == "SUBPATTERN" and not (value[1] or value[2]):
            return self.sequence(value[3], at_start, at_end)
        if kind in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(*value)
        if kind == "AT" and (
            (at_start and "BEGINNING" in value.name) or (at_end and "END" in value.name)
        ):
            return _Fragment()
        raise _unsupported(_REFUSED.get(kind, kind))

    def _repeat(self, least: int, most: int, nodes: Any) -> _Fragment:
        whole = optional = _Fragment()
        for _ in range(least):
            whole = self._then(whole, self.sequence(nodes))
        if most == _parser.MAXREPEAT:
            optional = self.sequence(nodes)._replace(may_be_empty=True)
            self._then(optional, optional)
        else:
            for _ in range(most - least):  # nested, as in (x(x)?)?, which keeps the sets small
                optional = self._then(self.sequence(nodes), optional)._replace(may_be_empty=True)
        return self._then(whole, optional)

    def _then(self, a: _Fragment, b: _Fragment) -> _Fragment:
        for place in _bits(a.last):
            self._follow[place] |= b.first
        first, last = a.first | b.first * a.may_be_empty, b.last | a.last * b.may_be_empty
        return _Fragment(a.may_be_empty and b.may_be_empty, first, last)


def _matches(kind: str, value: Any, symbol: str) -> bool:
    if kind == "IN":
        negated = value[0][0].name == "NEGATE"
        return negated != any(_matches(k.name, v, symbol) for k, v in value[negated:])
    if kind == "CATEGORY":
        return bool(re.match(_CATEGORIES[value.name.split("_")[-1]], symbol)) != (
            "NOT" in value.name
        )
    if kind == "RANGE":
        return value[0] <= ord(symbol) <= value[1]
    return symbol != "\n" if kind == "ANY" else (ord(symbol) == value) == (kind == "LITERAL")


def _alphabet(atoms: list[tuple[str, Any]], given: Sequence[str] | None) -> tuple[str, ...]:
    """Unless it is given, the characters that the pattern names."""
    parts = {(k.name, v) for kind, value in atoms if kind == "IN" for k, v in value}
    parts |= {atom for atom in atoms if atom[0] != "IN"}
    named = {chr(value) for kind, value in parts if kind.endswith("LITERAL")}
    if given:
        if any(len(symbol) > 1 for symbol in given):
            raise UsageError("the symbols of a regex are single characters; write --alphabet=abc.")
        if foreign := named - set(given):
            raise UsageError(f"the regex names {min(foreign)!r}, which is not in its alphabet.")
        return tuple(given)
    for kind, value in parts:
        if kind == "RANGE":
            named |= set(map(chr, range(value[0], min(value[1], value[0] + MAX_SYMBOLS) + 1)))
        elif kind == "CATEGORY" and value.name == "CATEGORY_DIGIT":
            named |= set("0123456789")
        elif kind in ("CATEGORY", "NEGATE", "NOT_LITERAL"):
            named = set()
            break
    if not named:
        raise UsageError("the regex does not show what its symbols are; give --alphabet.")
    return checked_alphabet(sorted(named))
