"""The 8 algorithmic tasks of Huang et al. (2025), as their released code defines them."""

import string
from collections.abc import Callable, Sequence

import numpy as np

from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.benchmarks.transductions import binary_arithmetic
from jflt.languages.language import Defaults
from jflt.languages.machine import Word
from jflt.languages.sampling.transduction_inputs import (
    AllAtOnce,
    ByLength,
    Inputs,
    digits,
    uniform,
    words_of,
)
from jflt.languages.transduction import NoAnswerError, Rule, Transduction

_LETTERS = string.ascii_lowercase
_TOKENS = tuple(map(str, range(150)))
_PERIOD = 3


def _commoner_bit(word: Word) -> Word:
    if not (lead := 2 * sum(word) - len(word)):
        raise NoAnswerError("0 and 1 are tied.")
    return (int(lead > 0),)


def _commoner_bits(word: Word) -> Word:
    if len(word) % _PERIOD:
        raise NoAnswerError(f"its length must be a multiple of {_PERIOD}.")
    return _commoner_bit(word[::3]) + _commoner_bit(word[1::3]) + _commoner_bit(word[2::3])


def _commonest_letter(word: Word) -> Word:
    counts = [0] * len(_LETTERS)
    for letter in word:
        counts[letter] += 1
    if counts.count(most := max(counts)) > 1:
        raise NoAnswerError("the commonest letters are tied.")
    return (counts.index(most),)


def _distinct(word: Word) -> Word:
    if len(set(word)) < len(word):
        raise NoAnswerError("no token may occur twice.")
    return word


def _biased_bits(state: np.random.RandomState, count: int, length: int) -> np.ndarray:
    """A coin whose bias is uniform makes the number of 1s uniform, and their order too."""
    return state.random_sample((count, length)) < state.random_sample((count, 1))


def _untied_bits(state: np.random.RandomState, count: int, length: int) -> np.ndarray:
    rows = _biased_bits(state, count, length)
    if length % 2 == 0 and (tied := np.flatnonzero(rows.sum(axis=1) == length // 2)).size:
        rows[tied] = _untied_bits(state, len(tied), length)
    return rows


def _interleaved(state: np.random.RandomState, count: int, length: int) -> list[Word]:
    rows = _untied_bits(state, count * _PERIOD, length // _PERIOD).reshape(count, _PERIOD, -1)
    return words_of(rows.transpose(0, 2, 1).reshape(count, length))


def _untied_letters(state: np.random.RandomState, count: int, length: int) -> list[Word]:
    words: list[Word] = []
    while missing := count - len(words):
        # Half of all draws are tied, and nearly all of the very short ones.
        tries = 2 * missing + 1_000 // length
        rows = digits(state, len(_LETTERS), (tries, length))
        cells = (rows * np.intp(tries) + np.arange(tries)[:, None]).ravel()
        counts = np.bincount(cells, minlength=len(_LETTERS) * tries).reshape(-1, tries)
        words += words_of(rows[(counts == counts.max(axis=0)).sum(axis=0) == 1][:missing])
    return words


def _distinct_tokens(state: np.random.RandomState, count: int, length: int) -> list[Word]:
    """Each token is the low byte of a random key, so that sorting the keys shuffles the tokens."""
    keys = state.randint(1 << 55, size=(count, len(_TOKENS))) << 8 | np.arange(len(_TOKENS))
    keys.sort()
    return words_of(keys[:, :length] & 255)


def _task(
    name: str,
    description: str,
    alphabets: tuple[Sequence[str], Sequence[str]],
    length: AnswerLength,
    answer: Callable[[Word], Word],
    inputs: Inputs,
    shortest: int = 1,
) -> Transduction:
    defaults = Defaults(train_lengths=(shortest, 50), bos=True)
    return Transduction(
        f"huang-{name}", description, *alphabets, length, Rule(answer, inputs), defaults
    )


_ONE, _AS_LONG = AnswerLength(extra=1, is_exact=True), AnswerLength(per_symbol=1, is_exact=True)
_DISTINCT = ByLength(_distinct_tokens, lambda length: 0 < length <= len(_TOKENS))

TASKS = (
    _task(
        "bin-majority",
        "the commoner bit",
        ("01", "01"),
        _ONE,
        _commoner_bit,
        ByLength(lambda *arguments: words_of(_untied_bits(*arguments))),
    ),
    _task(
        "majority",
        "the commonest letter",
        (_LETTERS, _LETTERS),
        _ONE,
        _commonest_letter,
        ByLength(_untied_letters),
    ),
    _task(
        "bin-majority-interleave",
        "the commoner bits of three interleaved strings",
        ("01", "01"),
        AnswerLength(extra=_PERIOD, is_exact=True),
        _commoner_bits,
        ByLength(_interleaved, lambda length: length > 0 and length % _PERIOD == 0),
        shortest=_PERIOD,
    ),
    _task(
        "unique-copy",
        "the input, whose tokens are distinct",
        (_TOKENS, _TOKENS),
        _AS_LONG,
        _distinct,
        _DISTINCT,
    ),
    _task("repeat-copy", "the input", ("ab", "ab"), _AS_LONG, tuple, ByLength(uniform(2))),
    _task(
        "sort",
        "distinct tokens in ascending order",
        (_TOKENS, _TOKENS),
        _AS_LONG,
        lambda word: tuple(sorted(_distinct(word))),
        _DISTINCT,
    ),
    _task(
        "parity",
        "e if the number of 1s is even, else o",
        ("01", "eo"),
        _ONE,
        lambda word: (sum(word) % 2,),
        ByLength(lambda *arguments: words_of(_biased_bits(*arguments)), lambda _: True),
        shortest=0,
    ),
    _task(
        "addition",
        "the sum, highest bit first",
        ("01+=", "01"),
        AnswerLength(per_symbol=1, extra=-2),
        binary_arithmetic.sum_highest_first,
        AllAtOnce(binary_arithmetic.sums_without_leading_zeros, lambda length: length >= 4),
        shortest=4,
    ),
)
