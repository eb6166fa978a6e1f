"""Weighs a grammar's derivations by length, and draws or lists the members of one length."""

import bisect
import functools
import itertools
from collections.abc import Iterator
from random import Random

import numpy as np

from jflt.languages.grammars.normal_form import NormalForm
from jflt.languages.machine import Word
from jflt.languages.sampling.census import TooManyStatesError

MAX_LENGTH = 5_000
_MAX_SPLITS = 10**9  # pairs times length squared, which takes some seconds
_MAX_TERMS = 3 * 10**8  # rules of the normal form times length
_REMEMBERED_OPTIONS = 5_000_000

_Cell = tuple[int, int]  # a symbol, and the length of what it derives
_Options = tuple[memoryview, memoryview]  # the options, and their cumulative weights


class Derivations:
    """Weights are kept as logarithms, since counts overflow and probabilities vanish."""

    def __init__(self, form: NormalForm) -> None:
        self._form = form
        self._pairs = form.pairs.tolist()
        self._owners, self._bodies = np.nonzero(form.to_pair)
        self._weights = np.log(form.to_pair[self._owners, self._bodies])
        self._of_symbol = np.stack([_log(0 * (one := form.to_terminal.sum(axis=1))), _log(one)], 1)
        self._of_pair = np.full((len(self._pairs), 2), -np.inf)  # Both are [.., length].
        self.reach(2)

    def reach(self, longest: int) -> None:
        """Extends the tables to this length."""
        if longest < (known := self._of_symbol.shape[1]):
            return
        most = min(
            MAX_LENGTH,
            int((_MAX_SPLITS / max(1, len(self._pairs))) ** 0.5),
            _MAX_TERMS // max(1, len(self._weights)),
        )
        if longest > most:
            raise TooManyStatesError(longest, f"This grammar's limit is {most:,} symbols.")
        of_symbol, of_pair = (
            np.pad(table, ((0, 0), (0, longest + 1 - known)), constant_values=-np.inf)
            for table in (self._of_symbol, self._of_pair)
        )
        first, second = self._form.pairs.T
        for n in range(known, longest + 1):
            terms = of_symbol[first, 1:n] + of_symbol[second, n - 1 : 0 : -1]
            top = terms.max(axis=1, initial=-1e300)
            of_pair[:, n] = top + _log(np.exp(terms - top[:, None]).sum(axis=1))
            np.logaddexp.at(of_symbol[:, n], self._owners, self._weights + of_pair[self._bodies, n])
        self._of_symbol, self._of_pair = of_symbol, of_pair
        self._rules = functools.lru_cache(_REMEMBERED_OPTIONS // 100)(self._weigh_rules)
        self._splits = functools.lru_cache(_REMEMBERED_OPTIONS // longest)(self._weigh_splits)

    def has(self, length: int) -> bool:
        if length == 0:
            return self._form.empty > 0
        return bool(self._of_symbol[self._form.start, length] > -np.inf)

    def draw(self, length: int, rng: Random) -> Word:
        """Draws a derivation by its weight, among those of a length that has some."""
        word, pending = [], [(self._form.start, length)] * bool(length)
        terminals = self._form.to_terminal.shape[1]
        while pending:
            symbol, size = pending.pop()
            if size == 1:
                word.append(symbol if symbol < terminals else _pick(self._rules(symbol, 1), rng))
            else:
                pair = _pick(self._rules(symbol, size), rng)
                split, (first, second) = _pick(self._splits(pair, size), rng), self._pairs[pair]
                pending += [(second, size - split), (first, split)]
        return tuple(word)

    def members(self, length: int, most: int, listed: dict[_Cell, list[str]]) -> list[Word]:
        """Lists `most` different members, or all if there are fewer.

        `listed` keeps the parts, for further calls with the same `most`.
        """
        if length == 0:
            return [()]
        # A derivation can be deeper than Python's stack, so each cell yields those that it needs.
        pending = [self._list(top := (self._form.start, length), most, listed)]
        while pending:
            if (needed := next(pending[-1], None)) is None:
                pending.pop()
            else:
                pending.append(self._list(needed, most, listed))
        return [tuple(map(ord, text)) for text in listed[top]]

    def _list(self, cell: _Cell, most: int, listed: dict[_Cell, list[str]]) -> Iterator[_Cell]:
        options, size = self._rules(*cell)[0], cell[1]
        if size == 1:
            listed[cell] = list(map(chr, options[:most]))
            return
        found: dict[str, None] = {}
        for pair, split in ((p, s) for p in options for s in self._splits(p, size)[0]):
            parts = (self._pairs[pair][0], split), (self._pairs[pair][1], size - split)
            yield from (part for part in parts if part not in listed)
            joined = map("".join, itertools.product(*(listed[part] for part in parts)))
            found |= dict.fromkeys(itertools.islice(joined, most))
            if len(found) >= most:
                break
        listed[cell] = list(found)[:most]

    def _weigh_rules(self, symbol: int, size: int) -> _Options:
        if size == 1:
            return _options(_log(self._form.to_terminal[symbol]))
        return _options(_log(self._form.to_pair[symbol]) + self._of_pair[:, size])

    def _weigh_splits(self, pair: int, size: int) -> _Options:
        first, second = self._of_symbol[self._pairs[pair]]
        return _options(first[:size] + second[size:0:-1])


def _log(weights: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(weights)


def _options(logs: np.ndarray) -> _Options:
    possible = np.flatnonzero(logs > -np.inf)
    return possible.data, np.exp(logs[possible] - logs.max()).cumsum().data


def _pick(options: _Options, rng: Random) -> int:
    choices, totals = options
    if len(choices) == 1:
        return choices[0]
    return choices[bisect.bisect(totals, rng.random() * totals[-1])]
