"""Verifies a certificate. It searches for nothing, and trusts nothing that the search did.

By induction on the length, every string's hidden state lies in a box, or fewer than `depth` symbols
after one; and the outputs along all those steps are checked here.
"""

from collections.abc import Iterator

import numpy as np

from jflt.analysis.proofs.certificates import LEAF, Certificate
from jflt.analysis.proofs.ranges import DECISIVE, Ranges, lead
from jflt.analysis.proofs.recurrence import Recurrence
from jflt.analysis.specification import UNASKED, Automaton

MAX_DEPTH = 8
_NUMBERS_AT_ONCE = 100_000


def flaw(certificate: Certificate, network: Recurrence, automaton: Automaton) -> str | None:
    """Says why the certificate does not prove the network right at every length, if it does not."""
    if certificate.digest != network.digest:
        return "it is about other weights"
    if not _is_well_formed(certificate, network.features, len(automaton.arcs)):
        return "its trees are malformed, or are for another automaton"
    with np.errstate(all="ignore"):
        return next(_flaws(certificate, network, automaton), None)


def _flaws(certificate: Certificate, network: Recurrence, automaton: Automaton) -> Iterator[str]:
    def follow(states: np.ndarray, hidden: Ranges, depth: int) -> Iterator[str]:
        sources, symbols = np.nonzero(automaton.arcs[states] != UNASKED)
        at_once = max(1, _NUMBERS_AT_ONCE // ((len(hidden.terms) + 1) * network.features * 4))
        for first in range(0, len(sources), at_once):
            source, symbol = sources[first : first + at_once], symbols[first : first + at_once]
            reached = automaton.arcs[states[source], symbol]
            after, logits = network.step(hidden.take(source).promoted(), symbol)
            if not is_right(logits, automaton, reached).all():
                yield "an output may be wrong"
            origin, leaves, low, high = certificate.pieces(reached, after.low, after.high)
            outside = np.unique(origin[~certificate.holds(leaves, low, high)])
            if len(outside) and depth == 1:
                yield "a string may lead out of the boxes"
            elif len(outside):
                yield from follow(reached[outside], after.take(outside), depth - 1)

    start, first = Ranges.exactly(np.zeros((network.features, 1))), np.zeros(1, int)
    if automaton.start_token is not None:
        start, logits = network.step(start, np.array([automaton.start_token]))
        if automaton.asks_empty and not is_right(logits, automaton, first).all():
            yield "the output for the empty string may be wrong"
    yield from follow(first, Ranges.box(start.low, start.high), certificate.depth)
    boxes = certificate.boxes
    hidden = Ranges.box(certificate.low[:, boxes], certificate.high[:, boxes])
    yield from follow(certificate.state[boxes], hidden, certificate.depth)


def is_right(logits: Ranges, automaton: Automaton, states: np.ndarray) -> np.ndarray:
    """Says for each set whether all of its logits decide as its state of the automaton asks."""
    low, high = logits.low, logits.high
    if automaton.is_softmax:
        low, high = lead(low, high), lead(high, low)
    return np.all(np.where(automaton.targets[states].T, low > DECISIVE, high < -DECISIVE), axis=0)


def _is_well_formed(c: Certificate, features: int, states: int) -> bool:
    """A child comes after its parent and shares its state, so every walk ends at a proper leaf."""
    nodes = c.state.size
    if (
        {own.shape for own in (c.state, c.feature, c.cut, c.child)} != {(nodes,)}
        or {c.low.shape, c.high.shape} != {(features, nodes)}
        or not 1 <= c.depth <= MAX_DEPTH
        or not np.array_equal(c.state[:states], np.arange(states))
        or not ((c.state >= 0) & (c.state < states)).all()
        or not ((c.feature >= LEAF) & (c.feature < features) & np.isfinite(c.cut)).all()
    ):
        return False
    inner = np.flatnonzero(c.feature != LEAF)
    child = c.child[inner]
    return bool(
        ((inner < child) & (child < nodes - 1)).all()
        and (c.state[child] == c.state[inner]).all()
        and (c.state[child + 1] == c.state[inner]).all()
    )
