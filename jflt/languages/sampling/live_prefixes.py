"""Draws the live prefixes of a regular language: the strings that some member starts with.

State tracking trains on these, since a prefix has a state whether or not it is a member.
"""

import math
from random import Random

from jflt._base.parsing import Window
from jflt.languages.machine import Dfa, State
from jflt.languages.sampling.samplers import MemberSampler, Sampler


def prefix_sampler(name: str, dfa: Dfa, window: Window, by_walking: bool) -> Sampler:
    """Returns a sampler of live prefixes, whose lengths are uniform in the window.

    Args:
        name: The language's name, for messages.
        dfa: The language's automaton.
        window: The shortest and the longest length.
        by_walking: Whether each symbol is chosen uniformly among those that may come next. If
            not, all the live prefixes of one length are equally likely. On a group the two agree.
    """
    arcs = {state: dict(_arcs_from(dfa, state)) for state in dfa.states}
    by_name = {
        state: {dfa.alphabet[symbol]: target for symbol, target in row.items()}
        for state, row in arcs.items()
    }
    # The prefixes are the members of this automaton, in which every live state accepts.
    prefixes = Dfa(dfa.alphabet, by_name, dfa.states) if dfa.states else dfa
    return MemberSampler(name, prefixes, window, _Walk(dfa.start, arcs) if by_walking else None)


def _arcs_from(dfa: Dfa, state: State) -> list[tuple[int, State]]:
    targets = ((symbol, dfa.step(state, symbol)) for symbol in range(len(dfa.alphabet)))
    return [(symbol, target) for symbol, target in targets if target is not None]


class _Walk:
    """Proposes a random walk. It never takes an arc that ends before the walk is long enough."""

    def __init__(self, start: State, arcs: dict[State, dict[int, State]]) -> None:
        self._start = start
        self._arcs = {state: list(row.items()) for state, row in arcs.items()}
        self._reach = _longest_walks(arcs)
        self._has_dead_ends = any(map(math.isfinite, self._reach.values()))

    def __call__(self, rng: Random, shortest: int, longest: int) -> list[int]:
        word, state = [], self._start
        length = rng.randint(shortest, int(min(longest, self._reach[state])))
        for left in reversed(range(length)):
            arcs = self._arcs[state]
            if self._has_dead_ends:
                arcs = [arc for arc in arcs if self._reach[arc[1]] >= left]
            symbol, state = rng.choice(arcs)
            word.append(symbol)
        return word


def _longest_walks(arcs: dict[State, dict[int, State]]) -> dict[State, float]:
    """Returns the most symbols that each state can read: infinity if it leads to a cycle."""
    open_targets = {state: set(row.values()) for state, row in arcs.items()}
    sources: dict[State, list[State]] = {state: [] for state in arcs}
    for state, targets in open_targets.items():
        for target in targets:
            sources[target].append(state)

    reach = dict.fromkeys(arcs, math.inf)
    settled = [state for state, targets in open_targets.items() if not targets]
    for state in settled:  # The list grows as we go backwards from the dead ends.
        reach[state] = max((1 + reach[target] for target in arcs[state].values()), default=0)
        for source in sources[state]:
            open_targets[source].remove(state)
            if not open_targets[source]:
                settled.append(source)
    return reach
