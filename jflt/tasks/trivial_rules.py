"""The baseline of a classifier: the best trivial rule for some labelled strings.

Members and non-members come from different samplers, so a rule that knows nothing of the language
may tell them apart. A classifier's score means little unless it is higher.

A rule is of one of three kinds. It always gives the commoner label, or it compares one count with a
threshold, or it looks the label up in a table by the first and last symbols.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jflt.languages.machine import Word

# A table must have this many strings for each of its cases, or it would merely store the labels.
_STRINGS_A_CASE = 20


class Rule(NamedTuple):
    """A rule's accuracy, and the rule in words, such as "by the last symbol"."""

    accuracy: float
    text: str


def best_rule(words: Sequence[Word], labels: np.ndarray, alphabet: Sequence[str]) -> Rule:
    """Fits every rule to these very strings, and gives the simplest of the best.

    Args:
        words: The strings.
        labels: bool [strings], which says whether each is a member.
        alphabet: The symbols, to name them in the rule's text.
    """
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
    """Yields the name of each thing that a threshold may test, and its value for each word."""
    lengths = np.array(list(map(len, words)))
    rows = np.repeat(np.arange(len(words)), lengths)  # This is the word of each symbol.
    symbols = np.array([symbol for word in words for symbol in word], int)
    begins_run = (np.diff(symbols, prepend=-1) != 0) | (np.diff(rows, prepend=-1) != 0)
    counts = {"blocks of equal symbols": np.bincount(rows[begins_run], minlength=len(words))}
    for index in np.unique(symbols):
        counts[repr(alphabet[index])] = np.bincount(rows[symbols == index], minlength=len(words))
    yield "the length", lengths
    yield from ((f"the number of {name}", count) for name, count in counts.items())
    for name, count in counts.items():
        yield f"the number of {name} divided by the length", count / np.maximum(lengths, 1)


def _ends(words: Sequence[Word], symbols: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the name of each thing that a table may go by, and its case for each word."""
    # The empty string's ends count as one more symbol.
    first = np.array([word[0] if word else symbols for word in words])
    last = np.array([word[-1] if word else symbols for word in words])
    yield "the first symbol", first
    yield "the last symbol", last
    yield "whether the first and last symbols are equal", first == last
    yield "the first and last symbols", first * (symbols + 1) + last


def _tally(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the distinct values in order, and counts the members and non-members with each."""
    distinct, cases = np.unique(values, return_inverse=True)
    return distinct, np.bincount(cases, labels), np.bincount(cases, ~labels)


def _threshold(name: str, values: np.ndarray, labels: np.ndarray) -> Rule:
    """Finds the best cut of the values, with the members either below it or above it."""
    distinct, members, non_members = _tally(values, labels)
    right_if_low = members.cumsum() + non_members.sum() - non_members.cumsum()
    right = np.stack([right_if_low, len(labels) - right_if_low])
    is_high, cut = np.unravel_index(right.argmax(), right.shape)
    text = f"accept if {name} is {'over' if is_high else 'at most'} {distinct[cut]:.5g}"
    return Rule(float(right.max()) / len(labels), text)


def _table(name: str, cases: np.ndarray, labels: np.ndarray) -> Rule:
    """Gives each case its commoner label."""
    _, members, non_members = _tally(cases, labels)
    return Rule(float(np.maximum(members, non_members).sum()) / len(labels), f"by {name}")
