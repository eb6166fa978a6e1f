"""Turns a pattern of Python's `re`, matched against whole strings, into an automaton.

Python's own parser reads the pattern, and Glushkov's construction does the rest. An atom is a piece
of the pattern that matches one character, such as `a`, `.` or `[a-c]`, and each occurrence of an
atom is a position. The construction finds which positions may come first, which may come last, and
which may follow each other. A set of positions is an integer with a bit for each.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

from jflt._base.errors import UsageError
from jflt.languages.automata import tables
from jflt.languages.machine import MAX_SYMBOLS, checked_alphabet

_MAX_POSITIONS = 2_000  # This counts the pattern with its counted repeats written out.
_MAX_NODES = 50_000
_MAX_WORK = 5_000_000  # This many positions may be visited while the states are found.
_ATOMS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
# What a message calls each kind of node that cannot become an automaton.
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
    """What the construction knows of a piece of the pattern. The default is the empty piece.

    Attributes:
        may_be_empty: Whether the piece matches the empty string.
        first: The positions at which a match may start.
        last: The positions at which a match may end.
    """

    may_be_empty: bool = True
    first: int = 0
    last: int = 0


def compile_regex(pattern: str, alphabet: Sequence[str] | None) -> tables.Table:
    """Returns the minimal automaton of a pattern.

    Args:
        pattern: The regular expression.
        alphabet: The symbols, by default the characters that the pattern names.

    Raises:
        UsageError: The pattern is malformed or too large, uses a feature such as a back-reference,
            or does not fit the alphabet.
    """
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
    masks = _positions_matching(builder.atoms, symbols)

    # A state is the positions that may come next, and whether the string may end.
    def successors(state: tuple[int, bool]) -> list[tuple[int, bool]]:
        after = {}
        for mask in dict.fromkeys(masks):  # Symbols that match the same positions share the work.
            taken = state[0] & mask
            after[mask] = builder.following(taken), bool(taken & whole.last)
        return [after[mask] for mask in masks]

    start = whole.first, whole.may_be_empty
    return tables.minimize(tables.explore(symbols, start, successors, lambda state: state[1]))


def _positions_matching(atoms: list[tuple[str, Any]], symbols: Sequence[str]) -> list[int]:
    """Returns, for each symbol, the set of positions whose atom matches it."""
    # Counted repeats copy an atom many times, so each distinct atom is tested only once.
    distinct = {repr(atom): atom for atom in atoms}
    matched = {
        key: [_matches(*atom, symbol) for symbol in symbols] for key, atom in distinct.items()
    }
    rows = [matched[repr(atom)] for atom in atoms]
    return [
        sum(1 << place for place, row in enumerate(rows) if row[index])
        for index in range(len(symbols))
    ]


def _unsupported(what: str) -> UsageError:
    return UsageError(f"the regex has {what}, which jflt cannot turn into an automaton.")


def _bits(mask: int) -> Iterator[int]:
    """Yields the positions in a set."""
    while mask:
        place = mask.bit_length() - 1
        yield place
        mask ^= 1 << place


class _Builder:
    """Walks the tree from Python's parser, numbering the positions and noting what follows each.

    `at_start` and `at_end` say that a piece is at an edge of the pattern, where `^` or `$` is
    harmless.

    Attributes:
        atoms: For each position, the kind and the value that the parser gave its atom.
    """

    def __init__(self) -> None:
        self.atoms: list[tuple[str, Any]] = []
        self._follow: list[int] = []
        self._nodes = self._work = 0

    def following(self, positions: int) -> int:
        """Returns the positions that may follow any of these."""
        self._work += positions.bit_count()
        if self._work > _MAX_WORK:
            raise UsageError("this regex is too ambiguous to turn into an automaton; simplify it.")
        found = 0
        for place in _bits(positions):
            found |= self._follow[place]
        return found

    def sequence(self, nodes: Any, at_start: bool = False, at_end: bool = False) -> _Fragment:
        """Adds nodes that are matched one after the other."""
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
            branches = [self.sequence(branch, at_start, at_end) for branch in value[1]]
            empties, firsts, lasts = zip(*branches, strict=True)
            # The branches have no position in common, so the sums are unions.
            return _Fragment(any(empties), sum(firsts), sum(lasts))
        if kind == "SUBPATTERN":
            _group, added_flags, removed_flags, nodes = value
            if not added_flags and not removed_flags:
                return self.sequence(nodes, at_start, at_end)
        if kind in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._repeat(*value)
        if kind == "AT" and (
            (at_start and "BEGINNING" in value.name) or (at_end and "END" in value.name)
        ):
            return _Fragment()
        raise _unsupported(_REFUSED.get(kind, kind))

    def _repeat(self, least: int, most: int, nodes: Any) -> _Fragment:
        """Adds `nodes{least,most}`, with new positions for each copy."""
        whole = optional = _Fragment()
        for _ in range(least):
            whole = self._then(whole, self.sequence(nodes))
        if most == _parser.MAXREPEAT:
            optional = self.sequence(nodes)._replace(may_be_empty=True)
            self._then(optional, optional)  # The piece may follow itself.
        else:
            for _ in range(most - least):  # Nesting them, as in (x(x)?)?, keeps the sets small.
                optional = self._then(self.sequence(nodes), optional)._replace(may_be_empty=True)
        return self._then(whole, optional)

    def _then(self, left: _Fragment, right: _Fragment) -> _Fragment:
        """Concatenates two pieces: the first positions of `right` follow the last of `left`."""
        for place in _bits(left.last):
            self._follow[place] |= right.first
        first = left.first | right.first if left.may_be_empty else left.first
        last = right.last | left.last if right.may_be_empty else right.last
        return _Fragment(left.may_be_empty and right.may_be_empty, first, last)


def _matches(kind: str, value: Any, symbol: str) -> bool:
    r"""Says whether an atom, or one item of a set such as `[a-c\d]`, matches a character."""
    if kind == "IN":
        is_negated = value[0][0].name == "NEGATE"
        items = value[1:] if is_negated else value
        is_listed = any(_matches(item_kind.name, item, symbol) for item_kind, item in items)
        return not is_listed if is_negated else is_listed
    if kind == "CATEGORY":  # Its name is like CATEGORY_DIGIT or CATEGORY_NOT_DIGIT.
        is_in_category = bool(re.match(_CATEGORIES[value.name.split("_")[-1]], symbol))
        return not is_in_category if "NOT" in value.name else is_in_category
    if kind == "RANGE":
        return value[0] <= ord(symbol) <= value[1]
    if kind == "ANY":
        return symbol != "\n"
    return ord(symbol) == value if kind == "LITERAL" else ord(symbol) != value


def _alphabet(atoms: list[tuple[str, Any]], given: Sequence[str] | None) -> tuple[str, ...]:
    """Checks the given alphabet against the pattern, or else infers it from the pattern's atoms."""
    parts = {
        (item_kind.name, item) for kind, items in atoms if kind == "IN" for item_kind, item in items
    }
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
            named = set()  # Such an atom matches characters that the pattern does not name.
            break
    if not named:
        raise UsageError("the regex does not show what its symbols are; give --alphabet.")
    return checked_alphabet(sorted(named))
