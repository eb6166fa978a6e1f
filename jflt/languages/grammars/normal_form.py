"""A grammar's Chomsky normal form, with weights that keep its counts or its probabilities.

In this form a symbol becomes either two symbols or one terminal, which lets `derivations.py` work
length by length. Long rules are first cut into rules of two symbols. Two kinds of rule then have to
go, and their weights are folded into the rest:

- Empty rules. Each symbol gets the weight with which it derives the empty string.
- Unit rules, by which one symbol becomes one other, perhaps because a sibling vanished. A chain is
  a sequence of those, and each rule is copied to every symbol from which a chain leads to it.
"""

import dataclasses
import graphlib
import itertools
from typing import NamedTuple

import numpy as np

from jflt.languages.grammars.grammar import Grammar, Symbol

_ROUNDS = 64  # Each round of an iteration doubles the length of chains, or halves an error.


class _Rule(NamedTuple):
    """A weighted rule `left` -> `right`, whose symbols are given by their numbers."""

    left: int
    right: tuple[int, ...]  # It has at most two symbols.
    weight: float


@dataclasses.dataclass(frozen=True, eq=False)
class NormalForm:
    """A weighted grammar in normal form. Symbols are numbered, with the terminals first.

    Attributes:
        start: The start symbol.
        empty: The weight with which the start derives the empty string.
        pairs: int [pairs, 2]. The right sides that have two symbols.
        to_pair: [symbols, pairs]. The weight with which a symbol becomes a pair, or 0.
        to_terminal: [symbols, terminals]. The weight with which it becomes a terminal, or 0.
    """

    start: int
    empty: float
    pairs: np.ndarray
    to_pair: np.ndarray
    to_terminal: np.ndarray


def normal_form(grammar: Grammar, by_probability: bool) -> NormalForm:
    """Converts a grammar. A string's weight is its probability, or its number of derivations.

    A cycle makes that number infinite. Then all derivations of the empty string from a symbol
    count as one, and so do all chains from one symbol to another.

    Args:
        grammar: The grammar.
        by_probability: Whether to weigh by the rules' probabilities, and not to count.
    """
    terminals = len(grammar.alphabet)
    rules, size = _binarised(grammar, by_probability)
    nullable = _nullable(rules, size)
    units = _units(rules, nullable)
    exact = by_probability or _is_acyclic(units)
    if exact:
        with np.errstate(over="ignore", invalid="ignore"):
            empty = _empty_weights(rules, nullable, by_probability)
            chains = _chains(_units(rules, empty), most=np.inf)
        exact = bool(np.isfinite(chains).all() and np.isfinite(empty).all())
    if not exact:
        empty, chains = nullable, _chains(np.minimum(1, np.ceil(units)), most=1)
    binary = [rule for rule in rules if len(rule.right) == 2]
    return NormalForm(
        start=terminals,
        empty=float(empty[terminals]),
        pairs=np.array([rule.right for rule in binary], int).reshape(-1, 2),
        to_pair=chains[:, [rule.left for rule in binary]] * [rule.weight for rule in binary],
        to_terminal=chains[:, :terminals],
    )


def _binarised(grammar: Grammar, by_probability: bool) -> tuple[list[_Rule], int]:
    """Cuts right sides to at most two symbols. Returns the rules and the number of symbols.

    Each tail of a long right side gets a new symbol.
    """
    names = [*range(len(grammar.alphabet)), grammar.start, *(rule.left for rule in grammar.useful)]
    numbers: dict[Symbol, int] = {name: i for i, name in enumerate(dict.fromkeys(names))}
    fresh, rules = itertools.count(len(numbers)), []
    for rule in grammar.useful:
        left, right = numbers[rule.left], tuple(numbers[symbol] for symbol in rule.right)
        weight = rule.probability if by_probability and rule.probability else 1.0
        for symbol in right[:-2]:
            rest = next(fresh)
            rules.append(_Rule(left, (symbol, rest), weight))
            left, weight = rest, 1.0
        rules.append(_Rule(left, right[-2:], weight))
    return rules, next(fresh)


def _nullable(rules: list[_Rule], size: int) -> np.ndarray:
    """Returns [symbols]: 1 for each symbol that derives the empty string, and 0 for the others."""
    nullable = np.zeros(size)
    while True:
        more = np.minimum(1, _empty_step(rules, nullable, weighted=False))
        if more.sum() <= nullable.sum():
            return nullable
        nullable = more


def _empty_step(rules: list[_Rule], empty: np.ndarray, weighted: bool = True) -> np.ndarray:
    """Takes one step towards the weight with which each symbol derives the empty string.

    `empty` has the present estimate for each symbol. The new estimate is the sum, over the symbol's
    rules, of the rule's weight times the estimates of the symbols on its right side.
    """
    known, more = [*empty.tolist(), 1.0], np.zeros_like(empty)
    for left, right, weight in rules:
        first, second, *_ = *right, -1, -1  # A missing symbol reads the 1 at the end of `known`.
        more[left] += (weight if weighted else 1) * known[first] * known[second]
    return more


def _empty_weights(rules: list[_Rule], nullable: np.ndarray, by_probability: bool) -> np.ndarray:
    """Returns [symbols]: the weight with which each symbol derives the empty string.

    That is the least fixed point of `_empty_step`. Newton's method finds it, as plain iteration
    can crawl.
    """
    empty = np.zeros_like(nullable)
    among = np.flatnonzero(nullable)
    for _ in range(_ROUNDS if by_probability else len(among)):
        gap = np.maximum(0, _empty_step(rules, empty) - empty)[among]
        if not (gap > 1e-14 * empty[among]).any():
            break
        # The unit rules' weights are the derivatives of the step.
        empty[among] += _chains(_units(rules, empty)[np.ix_(among, among)], np.inf) @ gap
    return empty


def _units(rules: list[_Rule], empty: np.ndarray) -> np.ndarray:
    """Returns [from, to]: the weight of the unit rules, counting those whose sibling vanishes."""
    units = np.zeros((len(empty), len(empty)))
    for left, right, weight in rules:
        for place, symbol in enumerate(right):
            units[left, symbol] += weight * (empty[right[1 - place]] if len(right) == 2 else 1)
    return units


def _is_acyclic(units: np.ndarray) -> bool:
    try:
        graph = {symbol: np.flatnonzero(row).tolist() for symbol, row in enumerate(units)}
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return False
    return True


def _chains(units: np.ndarray, most: float) -> np.ndarray:
    """Returns [from, to]: the total weight of all chains, the empty one too, capped at `most`.

    It sums the powers of `units`. Unlike a matrix inverse, that leaves every zero exact.
    """
    sources = np.flatnonzero(units.any(axis=1))
    power, total = units[np.ix_(sources, sources)], np.eye(len(sources))
    for _ in range(_ROUNDS):
        last, total = total, np.minimum(most, total + power @ total)
        if np.array_equal(last, total):
            break
        power = np.minimum(most, power @ power)
    chains = np.eye(len(units))
    chains[sources] = np.minimum(most, chains[sources] + total @ units[sources])
    return chains
