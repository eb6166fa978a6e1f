"""Finds a short string that a classifier or a transducer gets wrong, and errors by edits."""

import contextlib
import itertools
from collections.abc import Sequence
from random import Random

from jflt._base.errors import UsageError
from jflt._base.parsing import Record, Window
from jflt.analysis.counterexamples import prefix_search
from jflt.analysis.counterexamples.examiners import Examiner
from jflt.languages.machine import Word

_MAX_STRINGS = 40_000  # The exhaustive search ends before a length that has more.
_MAX_LENGTH = 200  # It also ends here, as an alphabet of one symbol has one string a length.
_DRAWN_LENGTHS = 12  # Beyond it, so many lengths are drawn at, in growing steps.
_DRAWS = 200
_MOST_EDITS = 8


def search(examiner: Examiner, span: Window, suspects: Sequence[Word], seed: int) -> Record:
    """Every string of up to `exhaustive_to` symbols is right. `suspects` are tried as well."""
    rng = Random(seed)
    found, exhaustive_to = _exhaustive(examiner, span)
    if not found and exhaustive_to < span[1]:
        beyond = exhaustive_to + 1, min([span[1], *map(len, suspects)])
        stress = _stress_words(examiner, span[1], rng)
        found = _drawn(examiner, beyond, rng) or examiner.mistakes([*suspects, *stress])
    if not found:
        return {"counterexample": None, "exhaustive_to": exhaustive_to}

    def shortest_mistake(words: list[Word]) -> Word | None:
        return next(iter(examiner.mistakes(words)), None)

    least = exhaustive_to + 1
    word = prefix_search.shrink(found[0], least, examiner.is_question, shortest_mistake, rng)
    return {
        "counterexample": examiner.described(word, exhaustive_to),
        "exhaustive_to": exhaustive_to,
    }


def _exhaustive(examiner: Examiner, span: Window) -> tuple[list[Word], int]:
    symbols, first = range(len(examiner.network.task.language.alphabet)), min(span[0], 1)
    if not examiner.knows_questions:
        return [], first - 1
    for length in range(first, min(span[1], _MAX_LENGTH) + 1):
        if len(symbols) ** length > _MAX_STRINGS:
            return [], length - 1
        words = list(filter(examiner.is_question, itertools.product(symbols, repeat=length)))
        if found := examiner.mistakes(words):
            return found, length - 1
    return [], length


def _drawn(examiner: Examiner, span: Window, rng: Random) -> list[Word]:
    """Gives the mistakes in the first of some windows that has any."""
    lo, hi = span
    ends = (round((hi + 1 - lo) ** (n / _DRAWN_LENGTHS)) for n in range(_DRAWN_LENGTHS + 1))
    for start, stop in itertools.pairwise(sorted({0, *ends})):
        words: list[Word] = []
        with contextlib.suppress(UsageError):  # A narrow window may have nothing to draw.
            words = examiner.draw((lo + start, lo + stop - 1), _DRAWS, rng, frozenset())
        if found := examiner.mistakes(words):
            return found
    return []


def _stress_words(examiner: Examiner, longest: int, rng: Random) -> list[Word]:
    """Gives long runs and pumped cycles, which no sampler is likely to draw."""
    symbols = range(len(examiner.network.task.language.alphabet))

    def pumped() -> Word:
        blocks = (
            tuple(rng.choices(symbols, k=rng.randint(1, 3))) for _ in range(rng.randint(1, 4))
        )
        return sum((block * round(longest ** rng.random()) for block in blocks), ())[:longest]

    return list(filter(examiner.is_question, sorted({pumped() for _ in range(_DRAWS)})))


def errors_by_edits(examiner: Examiner, window: Window, seed: int) -> list[Record]:
    """Gives a classifier's error rate on members, and on non-members that so many edits made.

    An edit inserts, deletes or replaces one symbol. The nearest member may be fewer edits away.
    """
    lang, rng = examiner.network.task.language, Random(seed)
    members = lang.sampler(window, examiner.sampler).independent(2 * _DRAWS, rng)
    records = []
    for edits in range(_MOST_EDITS + 1):
        edited = {_edited(word, edits, len(lang.alphabet), rng) for word in members}
        words = sorted(
            word
            for word in edited
            if len(word) <= examiner.network.longest and lang.machine.is_member(word) == (not edits)
        )
        if words:
            rate = len(examiner.mistakes(words)) / len(words)
            records.append({"edits": edits, "strings": len(words), "error_rate": rate})
    return records


def _edited(word: Word, edits: int, symbols: int, rng: Random) -> Word:
    for _ in range(edits):
        place = rng.randrange(len(word) + 1)
        removed, added = rng.choice(((0, 1), (1, 0), (1, 1))) if place < len(word) else (0, 1)
        others = [symbol for symbol in range(symbols) if (symbol,) != word[place : place + removed]]
        word = *word[:place], *rng.sample(others, min(added, len(others))), *word[place + removed :]
    return word
