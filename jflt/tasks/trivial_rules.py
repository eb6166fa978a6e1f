"""The best trivial rule for some labelled strings.

Members and non-members come from different samplers, so a rule that knows nothing of the language
may tell them apart. A classifier's score means little unless it is higher.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jflt.languages.machine import Word

_STRINGS_A_CASE = 20  # A table with more cases than this allows would merely store the labels.


class Rule(NamedTuple):
    accuracy: float
    text: str


def best_rule(words: Sequence[Word], labels: np.ndarray, alphabet: Sequence[str]) -> Rule:
    """It is fitted to these very strings. Of equally good rules, the simplest is given."""
    share = float(labels.mean())
    rules = [Rule(max(share, 1 - share), "the commoner label")]
    rules += (_threshold(name, values, labels) for name, values in _measures(words, alphabet))
    rules += (
        _table(name, cases, labels)
        for name, cases in _ends(words, len(alphabet))
        if len(np.unique(cases)) * _STRINGS_A_CASE <= len(words)
    )
    return max(rules, key=lambda rule: rule.accuracy)


def _measures(words: Sequence[Word], alphabet: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    lengths = np.array(list(map(len, words)))
    rows = np.repeat(np.arange(len(words)), lengths)
    symbols = np.array([symbol for word in words for symbol in word], int)
    begins_run = (np.diff(symbols, prepend=-1) != 0) | (np.diff(rows, prepend=-1) != 0)
    counts = {"runs": np.bincount(rows[begins_run], minlength=len(words))}
    for index in np.unique(symbols):
        counts[repr(alphabet[index])] = np.bincount(rows[symbols == index], minlength=len(words))
    yield "the length", lengths
    yield from ((f"the number of {name}", count) for name, count in counts.items())
    for name, count in counts.items():
        yield f"the number of {name} over the length", count / np.maximum(lengths, 1)


def _ends(words: Sequence[Word], symbols: int) -> Iterator[tuple[str, np.ndarray]]:
    first, last = (np.array([w[end] if w else symbols for w in words]) for end in (0, -1))
    yield "the first symbol", first
    yield "the last symbol", last
    yield "whether the first and last symbols are equal", first == last
    yield "the first and last symbols", first * (symbols + 1) + last


def _tally(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the distinct values in order, and the members and the non-members that have each."""
    distinct, cases = np.unique(values, return_inverse=True)
    return distinct, np.bincount(cases, labels), np.bincount(cases, ~labels)


def _threshold(name: str, values: np.ndarray, labels: np.ndarray) -> Rule:
    distinct, members, others = _tally(values, labels)
    right_if_low = members.cumsum() + others.sum() - others.cumsum()
    right = np.stack([right_if_low, len(labels) - right_if_low])
    is_high, cut = np.unravel_index(right.argmax(), right.shape)
    text = f"a member if {name} is {'over' if is_high else 'at most'} {distinct[cut]:.5g}"
    return Rule(float(right.max()) / len(labels), text)


def _table(name: str, cases: np.ndarray, labels: np.ndarray) -> Rule:
    _, members, others = _tally(cases, labels)
    return Rule(float(np.maximum(members, others).sum()) / len(labels), f"by {name}")
