"""The 8 algorithmic tasks of Huang et al. (2025), as their released code defines them.

First come the functions that answer an input, then those that draw inputs, and `TASKS` joins them.
Every task has a start symbol, and a model ends its answer with END.
"""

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
_PERIOD = 3  # This many strings are interleaved.


def _commoner_bit(word: Word) -> Word:
    lead = 2 * sum(word) - len(word)  # This is the number of 1s minus the number of 0s.
    if not lead:
        raise NoAnswerError("0 and 1 are tied.")
    return (int(lead > 0),)


def _commoner_bits(word: Word) -> Word:
    """Returns the commoner bit of each of three interleaved strings."""
    if len(word) % _PERIOD:
        raise NoAnswerError(f"its length must be a multiple of {_PERIOD}.")
    return _commoner_bit(word[::3]) + _commoner_bit(word[1::3]) + _commoner_bit(word[2::3])


def _commonest_letter(word: Word) -> Word:
    counts = [0] * len(_LETTERS)
    for letter in word:
        counts[letter] += 1
    most = max(counts)
    if counts.count(most) > 1:
        raise NoAnswerError("the commonest letters are tied.")
    return (counts.index(most),)


def _distinct(word: Word) -> Word:
    """Returns the word itself, once it is known to repeat no token."""
    if len(set(word)) < len(word):
        raise NoAnswerError("no token may occur twice.")
    return word


def _biased_bits(generator: np.random.RandomState, count: int, length: int) -> np.ndarray:
    """Draws bool [count, length], in which the number of 1s is uniform, and so is their order.

    Each row is tossed with a coin of its own, whose bias is uniform.
    """
    return generator.random_sample((count, length)) < generator.random_sample((count, 1))


def _untied_bits(generator: np.random.RandomState, count: int, length: int) -> np.ndarray:
    """Draws as `_biased_bits`, but draws a row again if it has as many 0s as 1s."""
    rows = _biased_bits(generator, count, length)
    if length % 2 == 0:
        tied = np.flatnonzero(rows.sum(axis=1) == length // 2)
        if tied.size:
            rows[tied] = _untied_bits(generator, len(tied), length)
    return rows


def _interleaved(generator: np.random.RandomState, count: int, length: int) -> list[Word]:
    """Draws inputs that interleave three strings from `_untied_bits`."""
    rows = _untied_bits(generator, count * _PERIOD, length // _PERIOD).reshape(count, _PERIOD, -1)
    return words_of(rows.transpose(0, 2, 1).reshape(count, length))


def _untied_letters(generator: np.random.RandomState, count: int, length: int) -> list[Word]:
    """Draws uniform strings of letters, and keeps those in which one letter is the commonest."""
    words: list[Word] = []
    while len(words) < count:
        missing = count - len(words)
        # Half of all draws are tied, and nearly all of the very short ones.
        tries = 2 * missing + 1_000 // length
        rows = digits(generator, len(_LETTERS), (tries, length))
        # One call of bincount gives counts[letter, row] for all rows.
        cells = (rows * np.intp(tries) + np.arange(tries)[:, None]).ravel()
        counts = np.bincount(cells, minlength=len(_LETTERS) * tries).reshape(-1, tries)
        is_untied = (counts == counts.max(axis=0)).sum(axis=0) == 1
        words += words_of(rows[is_untied][:missing])
    return words


def _distinct_tokens(generator: np.random.RandomState, count: int, length: int) -> list[Word]:
    """Draws inputs that repeat no token.

    Each token is the low byte of a random key, so that sorting the keys shuffles the tokens.
    """
    keys = generator.randint(1 << 55, size=(count, len(_TOKENS))) << 8 | np.arange(len(_TOKENS))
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
    """Makes one task.

    Args:
        name: Its name, without the prefix.
        description: Its answers, in a few words.
        alphabets: The symbols of its inputs, and those of its answers.
        length: The length of an answer.
        answer: Answers an input. Both are words, so their symbols are indices into the alphabets.
        inputs: Draws inputs.
        shortest: The shortest length in the training window.
    """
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
