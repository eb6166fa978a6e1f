"""Breeds strings on which a network is ever less sure, in the hope of one that it gets wrong."""

from random import Random

import numpy as np

from jflt._base.parsing import Window
from jflt._base.progress import reported
from jflt.analysis.counterexamples.examiners import Examiner
from jflt.languages.machine import Word

_PARENTS, _CHILDREN = 12, 96


def bred_mistake(examiner: Examiner, span: Window, rounds: int, rng: Random) -> Word | None:
    if not examiner.knows_questions:
        return None
    symbols = len(examiner.network.task.language.alphabet)
    pool, doubts = examiner.draw(span, _CHILDREN, rng, frozenset()), {}
    for _ in reported(range(rounds), "Following the narrowest margins"):
        if found := examiner.mistakes(pool):
            return found[0]
        doubts.update(_doubts(examiner, pool))
        parents = sorted(doubts, key=lambda word: (-doubts[word], len(word)))[:_PARENTS]
        bred = (_mutated(rng.choice(parents), symbols, span[1], rng) for _ in range(_CHILDREN))
        near = (examiner.question_near(word[: span[1]]) for word in bred if word)
        pool = sorted({word for word in near if word} - doubts.keys())
    return next(iter(examiner.mistakes(pool)), None)


def _doubts(examiner: Examiner, words: list[Word]) -> dict[Word, float]:
    """Doubt is how far a probability lies from 0 or 1. A prefix is cut where it is greatest."""
    task, found = examiner.network.task, {}
    for word, outputs in zip(words, examiner.network.predict(words), strict=True):
        doubts = np.minimum(outputs, 1 - outputs).max(axis=1)
        if task.labels_each_symbol:
            found[word[: doubts.argmax() + 1]] = doubts.max()
        else:
            found[word] = doubts.max() if task.answering else doubts[-1]
    return found


def _mutated(word: Word, symbols: int, longest: int, rng: Random) -> Word:
    """Pumps, replaces or drops a piece, twice over as brackets need, and adds a short ending."""

    def noise(most: int) -> Word:
        return tuple(rng.choices(range(symbols), k=rng.randint(0, most)))

    repeats = round(longest ** rng.random())
    for _ in range(rng.randint(1, 2)):
        start = len(word) + 1 - round((len(word) + 1) ** rng.random())
        start = rng.choice((start, rng.randint(0, len(word))))
        piece = word[start : start + rng.choice((1, 1, 2, 2, 3, 4, 6))]
        instead = rng.choice((piece * repeats, piece * repeats, noise(3) * repeats, noise(4)))
        word = word[:start] + instead + word[start + len(piece) :]
    return word + noise(3)
