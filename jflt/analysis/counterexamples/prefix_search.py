"""Finds a short live prefix that a predictor gets wrong: exhaustively, then by stress."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

from jflt._base.progress import reported
from jflt.analysis.counterexamples.judge import Judge
from jflt.languages.machine import Machine, State, Word

# The exhaustive search ends before a length that has more prefixes, or positions, than these.
_MAX_PREFIXES = 50_000
_MAX_POSITIONS = 1_000_000
_STRESS_WORDS = 300
_STRESS_POSITIONS = 300_000
_SHRINK_CANDIDATES = 200  # in each round
_SHRINK_POSITIONS = 1_500_000  # in all


def search(judge: Judge, longest: int, suspects: Sequence[Word], seed: int) -> dict[str, Any]:
    """Every live prefix of up to `exhaustive_to` symbols is right. `suspects` are tried as well."""
    mistake, exhaustive_to = _exhaustive(judge, longest)
    if mistake is None and exhaustive_to < longest:
        machine, rng = judge.task.language.machine, Random(seed)
        mistake = judge.shortest_mistake([*suspects, *stress_words(machine, longest, rng)])

        def is_live(word: Word) -> bool:
            return machine.run(word) is not None

        if mistake:
            mistake = shrink(mistake, exhaustive_to + 1, is_live, judge.shortest_mistake, rng)
    if mistake is None:
        return {"counterexample": None, "exhaustive_to": exhaustive_to}

    counterexample = {
        "prefix": judge.task.language.text(mistake),
        "length": len(mistake),
        "shortest": len(mistake) == exhaustive_to + 1,
        **judge.outcome(mistake),
    }
    return {"counterexample": counterexample, "exhaustive_to": exhaustive_to}


def _exhaustive(judge: Judge, longest: int) -> tuple[Word | None, int]:
    """A word's outputs cover its prefixes, so only the leaves of the tree of prefixes are run."""
    judged_positions = reached = 0
    leaves: list[Word] = []
    for reached, leaves in _levels(judge.task.language.machine, longest):
        if (
            reached * len(leaves) > 4 * judged_positions
        ):  # so all rounds cost little more than the last
            judged_positions = reached * len(leaves)
            if mistake := judge.shortest_mistake(leaves):
                return mistake, len(mistake) - 1
    mistake = judge.shortest_mistake(leaves) if reached * len(leaves) > judged_positions else None
    return mistake, len(mistake) - 1 if mistake else reached


def _levels(machine: Machine, longest: int) -> Iterator[tuple[int, list[Word]]]:
    """Yields the live prefixes of each length, with the shorter ones that nothing extends."""
    frontier: list[tuple[Word, State]] = [((), machine.start)]
    ended: list[Word] = []
    for length in range(1, longest + 1):
        grown = []
        for word, state in frontier:
            steps = ((s, machine.step(state, s)) for s in range(len(machine.alphabet)))
            children = [((*word, symbol), after) for symbol, after in steps if after is not None]
            grown += children
            ended += [word] * bool(word and not children)
            if len(grown) + len(ended) > min(_MAX_PREFIXES, _MAX_POSITIONS // length):
                return
        frontier = grown
        yield length, ended + [word for word, _ in frontier]


def stress_words(machine: Machine, longest: int, rng: Random) -> list[Word]:
    """Gives live prefixes of long runs, of deep nesting and its unwinding, and of pumped cycles."""
    symbols = range(len(machine.alphabet))
    plans: list[list[tuple[Word, int]]] = [[((s,), longest)] for s in symbols]
    for down, up in itertools.permutations(symbols, 2):
        plans += [[((down,), longest // 2), ((up,), longest)], [((down, up), longest)]]
    count = max(len(symbols), min(_STRESS_WORDS, _STRESS_POSITIONS // longest))
    plans[len(symbols) :] = rng.sample(
        plans[len(symbols) :], min(len(plans) - len(symbols), count // 2)
    )
    while len(plans) < count:
        blocks = (tuple(rng.choices(symbols, k=rng.choice((1, 1, 2, 3, 4)))) for _ in range(12))
        plans.append([(block, round(longest ** rng.random())) for block in blocks])
    words = {_follow(machine, plan, longest) for plan in reported(plans, "Building long prefixes")}
    return sorted(words - {()})


def _follow(machine: Machine, plan: list[tuple[Word, int]], longest: int) -> Word:
    """Repeats each block as often as planned, or until the prefix would die."""
    word: list[int] = []
    state = machine.start
    for block, repeats in plan:
        for symbol in block * min(repeats, longest):
            if len(word) == longest or (after := machine.step(state, symbol)) is None:
                break
            word.append(symbol)
            state = after
    return tuple(word)


def shrink(
    mistake: Word,
    least: int,
    is_question: Callable[[Word], bool],
    shortest_mistake: Callable[[list[Word]], Word | None],
    rng: Random,
) -> Word:
    """Deletes ever smaller pieces, singly or in pairs as brackets need, while a mistake remains."""
    size, budget = len(mistake) // 2, _SHRINK_POSITIONS
    while size and len(mistake) > least and budget > 0:
        starts = range(0, len(mistake), size)
        cuts = [(start, start) for start in starts]
        cuts = rng.sample(cuts, min(len(cuts), _SHRINK_CANDIDATES))
        cuts += [(rng.choice(starts), rng.choice(starts)) for _ in range(_SHRINK_CANDIDATES)]
        shorter = {
            mistake[:a] + mistake[a + size : b] + mistake[b + size :] for a, b in map(sorted, cuts)
        }
        live = sorted(word for word in shorter if word and is_question(word))
        budget -= sum(map(len, live))
        if found := shortest_mistake(live):
            mistake, size = found, min(size, len(found) // 2)
        else:
            size //= 2
    return mistake
