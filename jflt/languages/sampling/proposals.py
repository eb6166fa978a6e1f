"""The distributions with which the papers drew the strings of their languages.

Each function here is a proposal, or becomes one when `catalogue.py` binds its first arguments. A
proposal takes a random generator and the window's ends, `lo` and `hi`, and returns one word. It
need not be exact: `MemberSampler` discards words that are outside the window or the language.
"""

import functools
from collections.abc import Callable, Sequence
from random import Random

from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.brackets import draw_pairs, expand, sample_brackets
from jflt.languages.sampling.census import LONG

# A proposal returns None to give up on one attempt.
Proposal = Callable[[Random, int, int], Sequence[int] | None]

_SIZES_TRIED = 500
# Most draws miss a window that is long or narrow, so `reset` then draws the sizes first.
_NARROW = 20
_LONG_IF_NARROW = 1_000
_RESET_SYMBOL = 2


def operators(max_arity: int, rng: Random, lo: int, hi: int) -> list[int] | None:
    """For `boolexp-n`: writes operators and values from left to right until the expression ends.

    Symbols 0 and 1 are the values, and symbol 1 + k is the operator with k operands.
    """
    word: list[int] = []
    operands_due, operator_chance = 1, 2 / (max_arity + 1)
    while operands_due:
        if len(word) + operands_due > hi:
            return None
        if rng.random() < operator_chance:
            arity = rng.randint(1, max_arity)
            word.append(1 + arity)
            operands_due += arity - 1
        else:
            word.append(rng.getrandbits(1))
            operands_due -= 1
    return word


def coin(rng: Random, lo: int, hi: int) -> list[int]:
    """For `tomita-5` and `tomita-6`: fair bits, with a constant chance of stopping before each."""
    stop_chance = 1 / ((lo + hi) // 2 + 1)
    word: list[int] = []
    while len(word) < hi and rng.random() >= stop_chance:
        word.append(rng.getrandbits(1))
    return word


def coin_made_even(rng: Random, lo: int, hi: int) -> list[int]:
    """For `parity`: as `coin`, with a 1 appended if the number of 1s is odd."""
    word = coin(rng, lo, hi)
    return [*word, 1] if sum(word) % 2 else word


def walk(machine: Machine, rng: Random, lo: int, hi: int) -> list[int]:
    """For `tomita-4`: a uniform length, and each symbol uniform among those that may follow."""
    word, state = [], machine.start
    symbols = range(len(machine.alphabet))
    for _ in range(rng.randint(lo, hi)):
        legal = [symbol for symbol in symbols if machine.step(state, symbol) is not None]
        word.append(rng.choice(legal))
        state = machine.step(state, word[-1])
    return word


def runs(rng: Random, lo: int, hi: int) -> list[int]:
    """For `tomita-3`: runs of random sizes. A run of 0s after an odd run of 1s has an even size."""
    length = rng.randint(lo, hi)
    word: list[int] = []
    last_ones = 0  # The size of the latest run of 1s.
    while len(word) < length:
        room = length - len(word)
        if rng.getrandbits(1):
            size = rng.randint(0, room)
            if size:
                last_ones = size + (last_ones if word and word[-1] else 0)
            word += [1] * size
        elif last_ones % 2:
            word += [0] * (2 * rng.randint(0, room // 2))
        else:
            word += [0] * rng.randint(0, room)
    return word


def four_blocks(rng: Random, lo: int, hi: int) -> list[int]:
    """For `tomita-7`: runs of 0, 1, 0 and 1, each of a uniform size in the room that is left."""
    word: list[int] = []
    for symbol in (0, 1, 0, 1):
        word += [symbol] * rng.randint(0, hi - len(word))
    return word


def five_blocks(rng: Random, lo: int, hi: int) -> list[int]:
    """For `abcde`: each letter gets a fifth of `lo`, and a uniform part of the spare length."""
    word: list[int] = []
    spare = hi - lo + 1
    for symbol in range(5):
        taken = rng.randint(1, spare) if spare else 0
        spare -= taken
        word += [symbol] * (taken + lo // 5)
    return word


def pivot(before: Word, middle: int, after: Word, rng: Random, lo: int, hi: int) -> list[int]:
    """For `ab-d-bc` and `012-02`: symbols from `before`, then `middle`, then some from `after`."""
    word = [*rng.choices(before, k=rng.randint(0, hi - 1)), middle]
    return word + rng.choices(after, k=rng.randint(0, hi - len(word)))


def budget(depth: int, rng: Random, lo: int, hi: int) -> list[int] | None:
    """For `d-n`: each level repeats `a`, an inner level and `b` until its budget is spent.

    A level's budget is a length, which is drawn at random below that of the level around it.
    """

    def shrink(size: int) -> int:
        # The paper used two rules: a uniform budget up to `d-4`, and a normal one for `d-12`. Any
        # other depth takes the rule of the nearer of the two.
        if depth <= 8:
            return rng.randint(0, max(size - 1, 0))
        return int(rng.gauss(0.75 * size, 0.075 * size))

    word: list[int] = []

    def fill(level: int, size: int) -> bool:
        """Appends one level. Returns False as soon as the word is bound to outgrow the window."""
        end = len(word) + size
        while len(word) < end:
            word.append(0)
            if end + level > hi:  # `level` counts the closing b's that outer levels still owe.
                return False
            if level + 1 < depth and not fill(level + 1, shrink(size)):
                return False
            word.append(1)
        return True

    return word if fill(0, shrink(hi)) else None


def reset(rng: Random, lo: int, hi: int) -> Word | None:
    """For `reset-dyck-1`: a prefix of one balanced string, `#`, and another balanced string."""
    if hi > (_LONG_IF_NARROW if hi - lo < _NARROW else LONG):
        return _long_reset(rng, lo, hi)
    first, second = (sample_brackets(1, rng, 1, hi) for _ in range(2))
    if first is None or second is None:
        return None
    return (*first[: rng.randint(0, len(first))], _RESET_SYMBOL, *second)


def _long_reset(rng: Random, lo: int, hi: int) -> Word | None:
    """Draws as `reset` does, but the sizes first, since nearly all attempts miss a long window."""
    for _ in range(_SIZES_TRIED):
        first, second = draw_pairs(rng, 1, hi), draw_pairs(rng, 1, hi)
        kept = rng.randint(0, 2 * first)
        if lo <= kept + 1 + 2 * second <= hi:
            return (*expand(1, rng, first, hi)[:kept], _RESET_SYMBOL, *expand(1, rng, second, hi))
    return None


def flip_flop(ignores: float, rng: Random, lo: int, hi: int) -> list[int] | None:
    """For `flip-flop`, as in Liu et al. (2023): a write, independent instructions, and a read.

    The symbols are w, r, i, 0 and 1. `ignores` is the chance that an instruction is `i`.
    """
    write, read, ignore, zero = range(4)
    fewest, most = max(2, (lo + 1) // 2), hi // 2
    if fewest > most:
        return None
    shares = (1 - ignores) / 2, (1 - ignores) / 2, ignores
    between = rng.choices((write, read, ignore), shares, k=rng.randint(fewest, most) - 2)
    word, stored = [], 0
    for instruction in (write, *between, read):
        bit = stored if instruction == read else rng.getrandbits(1)
        stored = bit if instruction == write else stored
        word += [instruction, zero + bit]  # The symbol for 1 follows the symbol for 0.
    return word


# Liu et al. train with 80% ignores, and test with 98% and with 10%.
FLIP_FLOP_SAMPLERS: dict[str, Proposal] = {
    f"ignore-{percent}": functools.partial(flip_flop, percent / 100) for percent in (80, 98, 10)
}
