"""Draws a grammar's members: a length that has some, and then a derivation of that length."""

import collections
import functools
import itertools
from collections.abc import Iterator, Set
from random import Random

from jflt._base.parsing import Window
from jflt._base.progress import reported
from jflt.languages.grammars.derivations import Derivations
from jflt.languages.grammars.grammar import Grammar
from jflt.languages.grammars.normal_form import normal_form
from jflt.languages.grammars.parser import Parser
from jflt.languages.machine import Word
from jflt.languages.sampling.census import TooManyStatesError
from jflt.languages.sampling.samplers import (
    MAX_REPEATS,
    EmptyWindowError,
    Sample,
    Sampler,
    SelfSampling,
)

# In the parser's units, of which it does about ten million a second.
_MAX_WORK = 10**10  # for the strings of one split
_MAX_WORK_OF_ONE = 10**7
_TRIALS = 3
_TRIES = 12  # After so many repeats in a row, the members of a length are listed.


class GrammarMachine(Parser, SelfSampling):
    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar)
        self.grammar = grammar
        self.derivations = functools.cache(
            lambda by_probability: Derivations(normal_form(grammar, by_probability))
        )

    def sampler(self, name: str, window: Window, is_uniform: bool) -> Sampler:
        return GrammarSampler(name, self, window, self.grammar.is_probabilistic and not is_uniform)


class GrammarSampler(Sampler):
    def __init__(
        self, name: str, machine: GrammarMachine, window: Window, by_probability: bool
    ) -> None:
        self.window = window
        self._machine, self._by_probability = machine, by_probability
        self._derivations = machine.derivations(by_probability)
        self._derivations.reach(window[1])
        self._lengths = list(filter(self._derivations.has, range(window[0], window[1] + 1)))
        if not self._lengths:
            raise EmptyWindowError.of(name, window)

    def require(self, count: int) -> None:
        """Parses a few of the longest strings, since an ambiguous grammar can take cubic time."""
        if (work := self._work_of_one) > _MAX_WORK_OF_ONE:
            advice = "Ask for shorter strings"
        elif count * work > _MAX_WORK:
            advice = f"Ask for at most {int(_MAX_WORK / work):,} strings, or for shorter ones"
        else:
            return
        raise TooManyStatesError(
            self._lengths[-1], f"{advice}, or make the grammar less ambiguous.", doing="parsing"
        )

    def independent(self, count: int, rng: Random) -> list[Word]:
        lengths = reported(rng.choices(self._lengths, k=count), "Drawing strings")
        return [self._derivations.draw(length, rng) for length in lengths]

    def with_repeats_if_few(
        self, count: int, rng: Random, avoid: Set[Word] = frozenset()
    ) -> Sample:
        if len((sample := self.distinct(count, rng, avoid)).words) == count:
            return sample
        if self._by_probability:
            return Sample(self.independent(count, rng))
        return Sample(rng.choices(sample.words, k=count))

    def distinct(self, count: int, rng: Random, avoid: Set[Word] = frozenset()) -> Sample:
        self.require(count)
        taken, spent = set(avoid), list[Word]()
        likely = self._likely(rng, taken) if self._by_probability else ()
        words = list(reported(itertools.islice(likely, count), "Drawing strings", count))
        missing = count - len(words)
        even = itertools.islice(self._even(rng, taken, spent), missing)
        words += reported(even, "Drawing strings", missing)
        if len(words) == count:
            return Sample(words, missing if self._by_probability else 0)
        last_resort = [word for word in spent if word in avoid]
        rng.shuffle(last_resort)
        return Sample((words + last_resort)[:count])

    @functools.cached_property
    def _work_of_one(self) -> float:
        """A new parser remembers no steps, so the answer is the same every time."""
        rng, works = Random(0), list[int]()
        while len(works) < _TRIALS and sum(works) < _MAX_WORK_OF_ONE / _TRIALS:
            parser = Parser(self._machine.grammar)
            word = self._derivations.draw(self._lengths[-1], rng)
            for _state in itertools.accumulate(word, parser.step, initial=parser.start):
                if parser.work > _MAX_WORK_OF_ONE:
                    return parser.work
            works.append(parser.work)
        return sum(works) / len(works)

    def _likely(self, rng: Random, taken: set[Word]) -> Iterator[Word]:
        """Yields words that are not `taken`, and adds them to it, until they all repeat."""
        repeats = 0
        while repeats < MAX_REPEATS:
            word = self._derivations.draw(rng.choice(self._lengths), rng)
            repeats = repeats + 1 if word in taken else 0
            if not repeats:
                taken.add(word)
                yield word

    def _even(self, rng: Random, taken: set[Word], spent: list[Word]) -> Iterator[Word]:
        """Does so by counting derivations, until none is left. `spent` then has every member.

        Derivations cannot say how many members there are. So where draws repeat, the members are
        listed, with a bound that grows with the number taken.
        """
        derivations = self._machine.derivations(False)
        derivations.reach(self.window[1])
        lengths, used = list(self._lengths), collections.Counter(map(len, taken))
        pools: dict[int, list[Word]] = collections.defaultdict(list)
        parts: dict[int, dict] = collections.defaultdict(dict)
        while lengths:
            pool = pools[length := rng.choice(lengths)]
            draws = (derivations.draw(length, rng) for _ in range(0 if pool else _TRIES))
            if (word := next(itertools.filterfalse(taken.__contains__, draws), None)) is None:
                if not pool:
                    most = 4 ** (1 + (used[length].bit_length() + 1) // 2)
                    members = derivations.members(length, most, parts[most])
                    pool += itertools.filterfalse(taken.__contains__, members)
                    rng.shuffle(pool)
                    if not pool:
                        lengths.remove(length)
                        spent += members
                        continue
                word = pool.pop()
            taken.add(word)
            used[length] += 1
            yield word
