"""The answers in a dataset of input and answer pairs.

With a known transduction, `find_wrong_answers` checks them against it. Without one,
`transduction_of` makes a transduction that has only the files' alphabets and answer lengths, and
`file_answers` supplies the answers to train on.
"""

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
    """Returns a transduction that can write the corpus's answers, but cannot compute any."""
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


def file_answers(split: FileSplit, lang: Transduction) -> list[Word]:
    """Encodes a split's answers. `lang` was made from these files, which may have changed since."""
    numbers = {symbol: number for number, symbol in enumerate(lang.output_alphabet)}
    found = []
    for index, (string, answer) in enumerate(zip(split.strings, split.answers or (), strict=True)):
        if set(answer) - numbers.keys() or not lang.answer_length.allows(len(string), len(answer)):
            raise UsageError(f"{split.where(index)}: this run's model cannot write this answer.")
        found.append(tuple(map(numbers.__getitem__, answer)))
    return found


def find_wrong_answers(split: FileSplit, words: list[Word], lang: Transduction) -> dict[int, str]:
    """Returns the fault of each row, by its index, that has a wrong answer or no valid input."""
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
    """Joins symbols, with spaces between them if any has more than one character."""
    separator = " " if any(len(symbol) > 1 for symbol in symbols) else ""
    return separator.join(symbols)


def _shown(answer: Tokens) -> str:
    text = text_of(answer)
    return repr(f"{text[:80]}..." if len(text) > 80 else text)
