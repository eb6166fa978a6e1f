"""The papers' samplers. Each proposes one word; the caller keeps members inside the window."""

import functools
from collections.abc import Callable, Sequence
from random import Random

from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.brackets import draw_pairs, expand, sample_brackets
from jflt.languages.sampling.census import LONG

# Takes a generator and the window's ends. None gives up on this attempt.
Proposal = Callable[[Random, int, int], Sequence[int] | None]

_SIZES_TRIED = 500
_LONG_IF_NARROW, _NARROW = 1_000, 20  # Such a window is missed as often as a longer one.


def operators(max_arity: int, rng: Random, lo: int, hi: int) -> list[int] | None:
    word: list[int] = []
    owed, operator_chance = 1, 2 / (max_arity + 1)
    while owed:
        if len(word) + owed > hi:
            return None
        if rng.random() < operator_chance:
            arity = rng.randint(1, max_arity)
            word.append(1 + arity)
            owed += arity - 1
        else:
            word.append(rng.getrandbits(1))
            owed -= 1
    return word


def coin(rng: Random, lo: int, hi: int) -> list[int]:
    stop_chance = 1 / ((lo + hi) // 2 + 1)
    word: list[int] = []
    while len(word) < hi and rng.random() >= stop_chance:
        word.append(rng.getrandbits(1))
    return word


def coin_made_even(rng: Random, lo: int, hi: int) -> list[int]:
    word = coin(rng, lo, hi)
    return word + [1] * (sum(word) % 2)


def walk(machine: Machine, rng: Random, lo: int, hi: int) -> list[int]:
    word, state = [], machine.start
    symbols = range(len(machine.alphabet))
    for _ in range(rng.randint(lo, hi)):
        word.append(rng.choice([s for s in symbols if machine.step(state, s) is not None]))
        state = machine.step(state, word[-1])
    return word


def runs(rng: Random, lo: int, hi: int) -> list[int]:
    """For `tomita-3`: a run of 0s after an odd run of 1s has an even size."""
    length = rng.randint(lo, hi)
    word: list[int] = []
    last_ones = 0
    while room := length - len(word):
        if rng.getrandbits(1):
            size = rng.randint(0, room)
            if size:
                last_ones = size + (last_ones if word and word[-1] else 0)
            word += [1] * size
        else:
            word += [0] * (2 * rng.randint(0, room // 2) if last_ones % 2 else rng.randint(0, room))
    return word


def four_blocks(rng: Random, lo: int, hi: int) -> list[int]:
    word: list[int] = []
    for symbol in (0, 1, 0, 1):
        word += [symbol] * rng.randint(0, hi - len(word))
    return word


def five_blocks(rng: Random, lo: int, hi: int) -> list[int]:
    word: list[int] = []
    spare = hi - lo + 1
    for symbol in range(5):
        taken = rng.randint(1, spare) if spare else 0
        spare -= taken
        word += [symbol] * (taken + lo // 5)
    return word


def pivot(before: Word, middle: int, after: Word, rng: Random, lo: int, hi: int) -> list[int]:
    word = [*rng.choices(before, k=rng.randint(0, hi - 1)), middle]
    return word + rng.choices(after, k=rng.randint(0, hi - len(word)))


def budget(depth: int, rng: Random, lo: int, hi: int) -> list[int] | None:
    """For `d-n`: each level repeats `a`, an inner level and `b` until its budget is spent."""

    def shrink(size: int) -> int:
        if depth <= 8:  # nearer to the paper's `d-4` than to its `d-12`
            return rng.randint(0, max(size - 1, 0))
        return int(rng.gauss(0.75 * size, 0.075 * size))

    word: list[int] = []

    def fill(level: int, size: int) -> bool:
        """Gives False as soon as the word is bound to outgrow the window."""
        end = len(word) + size
        while len(word) < end:
            word.append(0)
            if end + level > hi or (level + 1 < depth and not fill(level + 1, shrink(size))):
                return False
            word.append(1)
        return True

    return word if fill(0, shrink(hi)) else None


def reset(rng: Random, lo: int, hi: int) -> Word | None:
    if hi > (_LONG_IF_NARROW if hi - lo < _NARROW else LONG):
        return _long_reset(rng, lo, hi)
    first, second = (sample_brackets(1, rng, 1, hi) for _ in range(2))
    if first is None or second is None:
        return None
    return (*first[: rng.randint(0, len(first))], 2, *second)


def _long_reset(rng: Random, lo: int, hi: int) -> Word | None:
    """Nearly all attempts miss a long window, so the sizes are drawn before the strings."""
    for _ in range(_SIZES_TRIED):
        first, second = draw_pairs(rng, 1, hi), draw_pairs(rng, 1, hi)
        kept = rng.randint(0, 2 * first)
        if lo <= kept + 1 + 2 * second <= hi:
            return (*expand(1, rng, first, hi)[:kept], 2, *expand(1, rng, second, hi))
    return None


def flip_flop(ignores: float, rng: Random, lo: int, hi: int) -> list[int] | None:
    """Liu et al. (2023): a write, independent instructions, and a read, over the symbols wri01."""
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
        word += [instruction, zero + bit]
    return word


# They train on the first share of ignores, and test on the other two.
FLIP_FLOP_SAMPLERS: dict[str, Proposal] = {
    f"ignore-{percent}": functools.partial(flip_flop, percent / 100) for percent in (80, 98, 10)
}
