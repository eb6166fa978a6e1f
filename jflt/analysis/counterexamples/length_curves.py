"""Accuracy against length, and errors by the machine's state."""

import collections
import itertools
import logging
import math
from collections.abc import Callable, Sequence, Set
from random import Random
from typing import Any

import numpy as np

from jflt._base.parsing import Record, Window
from jflt._base.progress import reported
from jflt.languages.machine import Dfa, Machine, Word
from jflt.languages.sampling.census import TooManyStatesError
from jflt.languages.sampling.samplers import EmptyWindowError

Draw = Callable[[Window, int, Random, Set[Word]], list[Word]]  # It avoids the words in the set.

_WINDOWS = 20
_STRINGS = 100  # in each window
_Z = 1.96


def sample_windows(
    draw: Draw, span: Window, seed: int, seen: Set[Word]
) -> dict[Window, list[Word]]:
    """Draws strings in up to 20 equal windows that cover `span`, leaving out the empty ones."""
    width = math.ceil(span[1] / _WINDOWS)
    samples = {}
    for first in range(1, span[1] + 1, width):
        window = max(first, span[0]), min(first + width - 1, span[1])
        try:
            samples[window] = draw(window, _STRINGS, Random(f"{seed} {window}"), seen)
        except EmptyWindowError:
            continue
        except TooManyStatesError:
            logging.getLogger("jflt").warning("The length curve ends at the sampler's limit.")
            break
    return samples


def curve_point(window: Window, wrong: Sequence[np.ndarray]) -> Record:
    """Gives one window's accuracy, with Wilson's 95% interval."""
    count = len(wrong)
    accuracy = sum(not flags.any() for flags in wrong) / count
    spread = _Z**2 / count
    middle = (accuracy + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (accuracy * (1 - accuracy) + spread / 4)) / (1 + spread)
    return {
        "lengths": list(window),
        "strings": count,
        "accuracy": accuracy,
        "low": min(accuracy, max(0.0, middle - half)),
        "high": max(accuracy, min(1.0, middle + half)),
        "token_accuracy": 1 - float(np.concatenate(wrong).mean()),
    }


def first_window_under(curve: list[Record], accuracy: float) -> list[int] | None:
    return next((point["lengths"] for point in curve if point["accuracy"] < accuracy), None)


def errors_by_state(
    machine: Machine, words: Sequence[Word], wrong: Sequence[np.ndarray]
) -> list[Record]:
    """Positions by an automaton's state, or else by depth: the sum of the counters' sizes."""
    is_automaton = isinstance(machine, Dfa)
    positions: collections.Counter[Any] = collections.Counter()
    errors: collections.Counter[Any] = collections.Counter()
    for word, flags in zip(reported(words, "Tracing strings"), wrong, strict=True):
        keys = machine.trace(word)
        if not is_automaton:  # Other states are too many, and too large, to keep.
            keys = [sum(map(abs, machine.counters(state))) for state in keys]
        positions.update(keys)
        errors.update(itertools.compress(keys, flags.tolist()))
    return [
        {
            "state" if is_automaton else "depth": key,
            "positions": count,
            "error_rate": errors[key] / count,
        }
        for key, count in sorted(positions.items())
    ]
