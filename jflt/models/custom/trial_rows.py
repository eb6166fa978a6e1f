"""Random rows on which a user's module is tried, in the form that its task gives to rows."""

from typing import NamedTuple

import numpy as np

from jflt.models.spec import Shape

ROWS = 6


class TrialRows(NamedTuple):
    tokens: np.ndarray
    others: np.ndarray  # They differ from `tokens` wherever the form lets them.
    cuts: np.ndarray  # A row may end after this many tokens.
    first: np.ndarray  # A row's logits count from this position on.


def trial_rows(shape: Shape, time: int) -> TrialRows:
    answering, places = shape.answering, np.arange(time)
    cuts = np.clip([1, 2, 3, time // 3, time // 2 | 1, time - 1], 1, time, dtype=np.int32)
    symbols = np.arange(shape.vocabulary, dtype=np.int32)
    if answering:
        symbols = np.delete(symbols, answering.separator)
    drawn = np.random.default_rng(0).integers(len(symbols), size=(ROWS, time), dtype=np.int32)
    tokens, others = symbols[drawn], np.roll(symbols, -1)[drawn]
    if not answering:
        return TrialRows(tokens, others, cuts, np.zeros_like(cuts))
    # Every second row is cut at its separator, which shows a leak of the answer's first token.
    first = np.where(np.arange(ROWS) % 2, cuts - 1, cuts // 2)
    ends = first + 1 if answering.is_fed_back else cuts
    is_separator = (first[:, None] <= places) & (places < ends[:, None])
    tokens[is_separator] = others[is_separator] = answering.separator
    return TrialRows(tokens, others, cuts, first)
