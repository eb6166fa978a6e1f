"""A grammar's Chomsky normal form, with weights that keep its counts or its probabilities."""

import dataclasses
import graphlib
import itertools
from typing import NamedTuple

import numpy as np

from jflt.languages.grammars.grammar import Grammar, Symbol

_ROUNDS = 64  # Each doubles the length of the chains, or halves an error at least.


class _Rule(NamedTuple):
    left: int
    right: tuple[int, ...]  # It has at most two symbols.
    weight: float


@dataclasses.dataclass(frozen=True, eq=False)
class NormalForm:
    """Symbols are numbered, the terminals first. A pair is a right side of two symbols."""

    start: int
    empty: float  # the weight with which the start derives the empty string
    pairs: np.ndarray  # [pairs, 2]
    to_pair: np.ndarray  # [symbols, pairs]: the weight of each rule, or 0
    to_terminal: np.ndarray  # [symbols, terminals]


def normal_form(grammar: Grammar, by_probability: bool) -> NormalForm:
    """Without probabilities, a string's weight is its number of derivations.

    A cycle makes that number infinite. Then all derivations of the empty string from a symbol
    count as one, and so do all chains from one symbol to another.
    """
    terminals = len(grammar.alphabet)
    rules, size = _binarised(grammar, by_probability)
    nullable = np.zeros(size)
    while (more := np.minimum(1, _empty_step(rules, nullable, False))).sum() > nullable.sum():
        nullable = more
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
    """Gives each end of a long right side a symbol of its own, and says how many there are now."""
    names = [*range(len(grammar.alphabet)), grammar.start, *(rule.left for rule in grammar.useful)]
    numbers: dict[Symbol, int] = {name: i for i, name in enumerate(dict.fromkeys(names))}
    fresh, rules = itertools.count(len(numbers)), []
    for rule in grammar.useful:
        left, right = numbers[rule.left], tuple(numbers[symbol] for symbol in rule.right)
        weight = (by_probability and rule.probability) or 1.0
        for symbol in right[:-2]:
            rules.append(_Rule(left, (symbol, rest := next(fresh)), weight))
            left, weight = rest, 1.0
        rules.append(_Rule(left, right[-2:], weight))
    return rules, next(fresh)


def _empty_step(rules: list[_Rule], empty: np.ndarray, weighted: bool = True) -> np.ndarray:
    known, more = [*empty.tolist(), 1.0], np.zeros_like(empty)
    for left, right, weight in rules:
        first, second, *_ = *right, -1, -1
        more[left] += (weight if weighted else 1) * known[first] * known[second]
    return more


def _empty_weights(rules: list[_Rule], nullable: np.ndarray, by_probability: bool) -> np.ndarray:
    """Finds the least fixed point by Newton's method, as plain iteration can crawl."""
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
    """Gives the weight with which a symbol becomes another in one step, as any sibling vanishes."""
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
    """Sums the powers of `units`. Unlike an inverse, this leaves every zero exact."""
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
