"""Builds long, repetitive strings on which a model that only approximates its language fails.

A random string keeps its counters near zero and seldom repeats itself. A model that saturates or
drifts is caught by *pumping*: repeating a short block many times. The search for counterexamples
tries these strings, and so does the extraction of automata.
"""

import itertools
from random import Random

from jflt._base.progress import reported
from jflt.languages.machine import Machine, Word

_MAX_PREFIXES = 300
_MAX_POSITIONS = 300_000  # in all the prefixes together
_STRINGS = 200

# A plan for a prefix: blocks of symbols, each with the number of times to repeat it.
_Plan = list[tuple[Word, int]]


def log_uniform(high: int, rng: Random) -> int:
    """Draws a number from 1 to `high`, with every order of magnitude equally likely."""
    return round(high ** rng.random())


def pumped_prefixes(machine: Machine, max_length: int, rng: Random) -> list[Word]:
    """Returns up to about 300 distinct live prefixes, each of at most `max_length` symbols.

    They are runs of one symbol (aaaa), deep nesting and its unwinding (aaabbb), alternations
    (ababab), and sequences of random blocks that are each pumped.
    """
    symbols = range(len(machine.alphabet))
    count = max(len(symbols), min(_MAX_PREFIXES, _MAX_POSITIONS // max_length))
    plans: list[_Plan] = [[((symbol,), max_length)] for symbol in symbols]

    pair_plans: list[_Plan] = []
    for first, second in itertools.permutations(symbols, 2):
        pair_plans.append([((first,), max_length // 2), ((second,), max_length)])
        pair_plans.append([((first, second), max_length)])
    plans += rng.sample(pair_plans, min(len(pair_plans), count // 2))

    while len(plans) < count:
        plan = []
        for _ in range(12):
            block = tuple(rng.choices(symbols, k=rng.choice((1, 1, 2, 3, 4))))
            plan.append((block, log_uniform(max_length, rng)))
        plans.append(plan)
    words = {
        _follow_plan(machine, plan, max_length)
        for plan in reported(plans, "Building long prefixes")
    }
    return sorted(words - {()})


def _follow_plan(machine: Machine, plan: _Plan, max_length: int) -> Word:
    """Repeats each block as often as planned, but moves on where the prefix would not be live."""
    word: list[int] = []
    state = machine.start
    for block, repeats in plan:
        for symbol in block * min(repeats, max_length):
            if len(word) == max_length or (next_state := machine.step(state, symbol)) is None:
                break
            word.append(symbol)
            state = next_state
    return tuple(word)


def pumped_strings(alphabet_size: int, max_length: int, rng: Random) -> list[Word]:
    """Returns up to 200 distinct strings of one to four pumped blocks, whether members or not."""
    words = set()
    for _ in range(_STRINGS):
        word: Word = ()
        for _ in range(rng.randint(1, 4)):
            block = tuple(rng.choices(range(alphabet_size), k=rng.randint(1, 3)))
            word += block * log_uniform(max_length, rng)
        words.add(word[:max_length])
    return sorted(words)
