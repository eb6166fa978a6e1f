"""Word problems: the strings of a finite group's elements whose product is the identity."""

import itertools

from jflt.languages.machine import Dfa


def cyclic_group(order: int) -> Dfa:
    arcs = {a: {str(b): (a + b) % order for b in range(order)} for a in range(order)}
    return Dfa(arcs[0], arcs, {0})


def permutation_group(size: int, even_only: bool) -> Dfa:
    """A token such as `102` sends 0, 1 and 2 to its digits; tokens apply from left to right."""
    identity = "0123456789"[:size]
    elements = [
        "".join(p)
        for p in itertools.permutations(identity)
        if not even_only or sum(a > b for a, b in itertools.combinations(p, 2)) % 2 == 0
    ]
    applying = {element: str.maketrans(identity, element) for element in elements}
    arcs = {a: {b: a.translate(applying[b]) for b in elements} for a in elements}
    return Dfa(elements, arcs, {identity})
