"""Holds a file's answers to a transduction, and makes one of them where there is none."""

from collections.abc import Sequence

from jflt._base.errors import UsageError
from jflt.data.files.corpus import Corpus, FileSplit, Tokens
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.machine import Word, checked_alphabet
from jflt.languages.transduction import (
    NoAnswerError,
    Transduction,
    definition_of,
    stored_transduction,
)


def transduction_of(corpus: Corpus, name: str, alphabet: Sequence[str]) -> Transduction:
    pairs = [
        pair
        for split in corpus.splits
        for pair in zip(split.strings, split.answers or (), strict=True)
    ]
    used = set().union(*(answer for _, answer in pairs))
    try:
        outputs = checked_alphabet(sorted(used, key=lambda symbol: (len(symbol), symbol)))
    except UsageError as error:
        raise UsageError(f"the answers of {corpus.splits[0].path}: {error}") from error
    length = AnswerLength.covering((len(string), len(answer)) for string, answer in pairs)
    return stored_transduction(name, alphabet, definition_of("pairs", outputs, length))


def own_answers(split: FileSplit, lang: Transduction) -> list[Word]:
    """`lang` was made of these files, though they may have changed since."""
    numbers = {symbol: number for number, symbol in enumerate(lang.output_alphabet)}
    found = []
    for index, (string, answer) in enumerate(zip(split.strings, split.answers or (), strict=True)):
        if set(answer) - numbers.keys() or not lang.answer_length.allows(len(string), len(answer)):
            raise UsageError(f"{split.where(index)}: this run's model cannot write this answer.")
        found.append(tuple(map(numbers.__getitem__, answer)))
    return found


def find_wrong_answers(split: FileSplit, words: list[Word], lang: Transduction) -> dict[int, str]:
    """Says what is wrong with each answer, and with each string that is not an input."""
    wrong = {}
    for index, word in enumerate(words):
        try:
            (expected,) = lang.answers([word])
        except NoAnswerError as error:
            wrong[index] = str(error).removesuffix(".")
            continue
        except UsageError as error:
            raise UsageError(f"{split.where(index)}: {error}") from error
        right = lang.answer_symbols(expected)
        if split.answers and split.answers[index] != right:
            wrong[index] = f"the answer is {_shown(split.answers[index])}, not {_shown(right)}"
    return wrong


def find_conflicts(splits: Sequence[FileSplit]) -> list[dict[int, str]]:
    """Finds in each split the rows whose input first had another answer."""
    first: dict[Tokens, tuple[Tokens, FileSplit, int]] = {}
    found: list[dict[int, str]] = []
    for split in splits:
        found.append({})
        for index, answer in enumerate(split.answers or ()):
            other, source, at = first.setdefault(split.strings[index], (answer, split, index))
            if other != answer:
                found[-1][index] = (
                    f"the answer is {_shown(answer)}, but {_shown(other)} at {source.where(at)}"
                )
    return found


def text_of(symbols: Tokens) -> str:
    return (" " * any(len(symbol) > 1 for symbol in symbols)).join(symbols)


def _shown(answer: Tokens) -> str:
    text = text_of(answer)
    return repr(text[:80] + "..." * (len(text) > 80))
