"""Proposes a counterexample by evolving strings on which a model is ever less sure.

A model can be right on every string that the search tries and still come close to a mistake. The
*doubt* of an output is its distance from the nearer of 0 and 1, so a large doubt is a narrow
margin. Each round here mutates the strings with the most doubt, in the hope of pushing one over the
threshold. `prove` runs this when `search.py` has found nothing, and hands the result back to it.
"""

from random import Random

import numpy as np

from jflt._base.parsing import Window
from jflt._base.progress import reported
from jflt.analysis.counterexamples.examiners import ClassifierExaminer, Examiner
from jflt.analysis.counterexamples.stress import log_uniform
from jflt.languages.machine import Word

_PARENTS = 12
_CHILDREN = 96


def evolve_mistake(examiner: Examiner, lengths: Window, rounds: int, rng: Random) -> Word | None:
    """Returns a question that the model answers wrongly, or None if no round met one.

    Args:
        examiner: The model and its task.
        lengths: The first generation is drawn at these lengths, and no later word is longer.
        rounds: The number of generations.
        rng: Makes the random choices.
    """
    if not examiner.knows_questions:
        return None
    alphabet_size, max_length = len(examiner.task.language.alphabet), lengths[1]
    generation = examiner.random_questions(lengths, _CHILDREN, rng)
    doubts: dict[Word, float] = {}
    for _ in reported(range(rounds), "Following the narrowest margins"):
        if (mistake := examiner.shortest_mistake(generation)) is not None:
            return mistake
        doubts.update(_doubts(examiner, generation))
        parents = sorted(doubts, key=lambda word: (-doubts[word], len(word)))[:_PARENTS]
        children = set()
        for _ in range(_CHILDREN):
            mutant = _mutate(rng.choice(parents), alphabet_size, max_length, rng)
            if mutant and (child := examiner.question_near(mutant[:max_length])):
                children.add(child)
        generation = sorted(children - doubts.keys())
    return examiner.shortest_mistake(generation)


def _doubts(examiner: Examiner, words: list[Word]) -> dict[Word, float]:
    """Returns each word's greatest doubt. Where prefixes are asked, the word is cut there."""
    doubts = {}
    for word, outputs in zip(words, examiner.predict(words), strict=True):
        by_position = np.minimum(outputs, 1 - outputs).max(axis=1)
        if examiner.checks_prefixes:
            doubts[word[: by_position.argmax() + 1]] = by_position.max()
        elif isinstance(examiner, ClassifierExaminer):  # Only its last output is scored.
            doubts[word] = by_position[-1]
        else:
            doubts[word] = by_position.max()
    return doubts


def _mutate(word: Word, alphabet_size: int, max_length: int, rng: Random) -> Word:
    """Pumps, replaces or drops one or two pieces of the word, and adds a short random ending.

    Two pieces are pumped equally often, so that brackets can stay balanced.
    """

    def noise(most_symbols: int) -> Word:
        return tuple(rng.choices(range(alphabet_size), k=rng.randint(0, most_symbols)))

    repeats = log_uniform(max_length, rng)
    for _ in range(rng.randint(1, 2)):
        near_the_end = len(word) + 1 - log_uniform(len(word) + 1, rng)
        start = rng.choice((near_the_end, rng.randint(0, len(word))))
        piece = word[start : start + rng.choice((1, 1, 2, 2, 3, 4, 6))]
        replacement = rng.choice((piece * repeats, piece * repeats, noise(3) * repeats, noise(4)))
        word = word[:start] + replacement + word[start + len(piece) :]
    return word + noise(3)
