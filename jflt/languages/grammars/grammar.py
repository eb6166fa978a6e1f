"""A context-free grammar, and what can be told from its rules alone.

`notation.py` reads a `Grammar` from text, and the parser and the sampler are built from it.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

Symbol = str | int  # A nonterminal is its name, and a terminal its index in the alphabet.
_Node = TypeVar("_Node", bound=Hashable)


class Rule(NamedTuple):
    """The rule `left -> right`. Its probability is None in a grammar without probabilities."""

    left: str
    right: tuple[Symbol, ...]
    probability: float | None


@dataclasses.dataclass(frozen=True)
class Grammar:
    """A context-free grammar, in which either every rule has a probability or none has.

    Attributes:
        alphabet: The terminals. A rule refers to one by its index here.
        start: The name of the start symbol.
        rules: The rules.
    """

    alphabet: tuple[str, ...]
    start: str
    rules: tuple[Rule, ...]

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Grammar":
        rules = (Rule(left, tuple(right), chance) for left, right, chance in stored["rules"])
        return cls(tuple(stored["alphabet"]), stored["start"], tuple(rules))

    @property
    def definition(self) -> dict[str, Any]:
        """The JSON data that a run stores. With the alphabet, `from_stored` reads it back."""
        rules = [[left, list(right), chance] for left, right, chance in self.rules]
        return {"kind": "grammar", "start": self.start, "rules": rules}

    @property
    def is_probabilistic(self) -> bool:
        return self.rules[0].probability is not None

    @functools.cached_property
    def useful(self) -> tuple[Rule, ...]:
        """The rules that occur in the derivation of some member."""
        productive = _deriving(self.rules, range(len(self.alphabet)))
        rules = [rule for rule in self.rules if productive.issuperset(rule.right)]
        used: dict[Symbol, list[Symbol]] = collections.defaultdict(list)
        for rule in rules:
            used[rule.left] += rule.right
        reached: dict[Symbol, None] = reachable([self.start], used.__getitem__)
        return tuple(rule for rule in rules if rule.left in reached)

    @functools.cached_property
    def nullable(self) -> set[Symbol]:
        """The nonterminals that derive the empty string."""
        return _deriving(self.useful, ())


def reachable(
    starts: Iterable[_Node], successors: Callable[[Any], Iterable[_Node]]
) -> dict[_Node, None]:
    """Returns the starts and all that they lead to, as the keys of a dictionary, breadth first."""
    found = dict.fromkeys(starts)
    waiting = list(found)
    for node in waiting:
        for successor in successors(node):
            if successor not in found:
                found[successor] = None
                waiting.append(successor)
    return found


def _deriving(rules: tuple[Rule, ...], given: Iterable[Symbol]) -> set[Symbol]:
    """Returns the symbols that derive some string over the `given` ones, which are included."""
    found = set(given)
    while new := {rule.left for rule in rules if found.issuperset(rule.right)} - found:
        found |= new
    return found
