"""Holds a file's labels to a machine, and turns them into targets where there is none."""

from collections.abc import Callable, Sequence

import numpy as np

from jflt._base.errors import UsageError
from jflt.data.files import answers, positions
from jflt.data.files.corpus import Corpus, FileSplit, NextSet
from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.languages.transduction import Transduction
from jflt.tasks.next_symbols import legal_after_each

_Code = Callable[[np.ndarray, Sequence[str]], np.ndarray]  # legal sets to [positions, characters]


def _bits(columns: slice) -> _Code:
    return lambda legal, _: legal[:, columns].astype(np.uint32) + ord("0")


def _last_letter(legal: np.ndarray, alphabet: Sequence[str]) -> np.ndarray:
    letters = np.array([ord(symbol[0]) for symbol in (*alphabet, "T")])
    return letters[len(alphabet) - legal[:, ::-1].argmax(axis=1), None]


def _only_letter(legal: np.ndarray, alphabet: Sequence[str]) -> np.ndarray:
    either = max(ord(symbol[0]) for symbol in alphabet) + 1
    return np.where(legal.sum(axis=1, keepdims=True) > 1, either, _last_letter(legal, alphabet))


# The authors' files do not say which of these they use.
_CODES: dict[str, _Code] = {
    "a bit for END": _bits(slice(-1, None)),
    "a bit for each symbol": _bits(slice(-1)),
    "a bit for each symbol and END": _bits(slice(None)),
    "a bit for each closing bracket": _bits(slice(1, -1, 2)),
    "the legal letter": _only_letter,
    "the last legal letter": _last_letter,
}


def words_of(split: FileSplit, lang: Language) -> list[Word]:
    words = []
    for index, string in enumerate(split.strings):
        try:
            words.append(lang.encode(string))
        except UsageError as error:
            raise UsageError(f"{split.where(index)}: {error}") from error
    return words


def check_kind(corpus: Corpus, lang: Language) -> None:
    """Answers go with a transduction, and every other kind of label with a language."""
    path, is_transduction = corpus.splits[0].path, isinstance(lang, Transduction)
    if corpus.has_answers and not is_transduction:
        raise UsageError(
            f"{path} holds inputs with answers, and {lang} is a language; name a transduction or "
            "leave out --lang. For labels of membership give --columns=string=NAME,label=NAME."
        )
    if is_transduction and not corpus.has_answers and not corpus.splits[0].is_unlabelled:
        raise UsageError(f"{path} has the labels of a language, and {lang} is a transduction.")


def find_wrong_labels(corpus: Corpus, lang: Language) -> list[dict[int, str]]:
    """Says for each split what is wrong with each string that has any wrong label."""
    check_kind(corpus, lang)
    words = [words_of(split, lang) for split in corpus.splits]
    if isinstance(lang, Transduction):
        return [
            answers.find_wrong_answers(split, own, lang)
            for split, own in zip(corpus.splits, words, strict=True)
        ]
    if corpus.has_targets:
        return positions.best_meaning(corpus.splits, words, lang)[1]
    coded = [
        (s, own, legal_after_each(lang.machine, own))
        for s, own in zip(corpus.splits, words, strict=True)
        if s.codes
    ]
    readings = [
        {
            s.name: _wrong_codes(s, own, _CODES[name](legal, lang.alphabet), name)
            for s, own, legal in coded
        }
        for name in _CODES
    ]
    best = min(readings, key=lambda reading: sum(map(len, reading.values())))
    return [
        dict(
            sorted(
                (
                    best.get(split.name, {})
                    | _wrong_next_sets(split, own, lang)
                    | _wrong_members(split, own, lang)
                ).items()
            )
        )
        for split, own in zip(corpus.splits, words, strict=True)
    ]


def find_non_members(split: FileSplit, lang: Language) -> dict[int, str]:
    """A file without labels lists members, unless it says that its labels are withheld."""
    if not split.is_unlabelled or split.withheld or isinstance(lang, Transduction):
        return {}
    machine = lang.machine
    return {
        index: "listed without a label, but is "
        + ("not a member" if machine.run(word) is None else "only the prefix of a member")
        for index, word in enumerate(words_of(split, lang))
        if not machine.is_member(word)
    }


def _wrong_members(split: FileSplit, words: list[Word], lang: Language) -> dict[int, str]:
    return {
        index: "labelled a member, but is not" if claimed else "labelled a non-member, but is one"
        for index, claimed in enumerate(split.members or ())
        if claimed != lang.machine.is_member(words[index])
    }


def _wrong_codes(
    split: FileSplit, words: list[Word], expected: np.ndarray, code: str
) -> dict[int, str]:
    text, width = expected.astype("<u4").tobytes().decode("utf-32-le"), expected.shape[1]
    wrong, start = {}, 0
    for index, (word, given) in enumerate(zip(words, split.codes or (), strict=True)):
        right, start = text[start : start + width * len(word)], start + width * len(word)
        if given != right:
            place = next(
                (i for i, (a, b) in enumerate(zip(given, right, strict=False)) if a != b), 0
            ) // max(1, width)
            shown = slice(place * width, (place + 1) * width)
            wrong[index] = (
                f"after symbol {place + 1} the label is {given[shown]}, not {right[shown]} ({code})"
            )
    return wrong


def _wrong_next_sets(split: FileSplit, words: list[Word], lang: Language) -> dict[int, str]:
    own = [index for index, sets in enumerate(split.next_sets or ()) if sets]
    if not own or not split.next_sets:
        return {}
    at_start = lang.legal_in(lang.machine.start)
    first_row = [[column in at_start for column in (*lang.alphabet, END)]]
    wrong = {}
    for index in own:
        given = _as_rows(split.next_sets[index] or [], lang.alphabet)
        expected = np.concatenate([first_row, legal_after_each(lang.machine, [words[index]])])
        if (differs := (given != expected).any(axis=1)).any():
            wrong[index] = f"the next symbols after {differs.argmax()} symbols are wrong"
    return wrong


def _as_rows(sets: list[NextSet], alphabet: Sequence[str]) -> np.ndarray:
    """A set with a symbol from outside the alphabet gets an END of 2, which equals no target."""
    rows = {}
    for text, may_end in set(sets):
        legal = set(text.split())
        rows[text, may_end] = [
            *(s in legal for s in alphabet),
            may_end if legal <= set(alphabet) else 2,
        ]
    return np.array([rows[one] for one in sets], np.uint8)


def own_columns(corpus: Corpus, alphabet: Sequence[str]) -> tuple[str, ...]:
    """Gives what the files' labels of each position stand for, when no machine says."""
    if corpus.has_targets:
        return positions.target_columns(corpus.splits)
    for split in corpus.splits:
        if not (split.codes or split.next_sets):
            raise UsageError(
                f"{split.path} has no labels for its positions; give --lang, whose machine has."
            )
    if corpus.format == "flare":
        return (*alphabet, END)
    used = set().union(*(code for split in corpus.splits for code in split.codes or ()))
    widths = {
        len(split.codes[0]) // len(split.strings[0]) for split in corpus.splits if split.codes
    }
    if len(widths) > 1 or (widths != {1} and not used <= set("01")):
        raise UsageError(
            f"the labels beside {corpus.splits[0].path} must be equally many bits, or one letter, "
            "a position."
        )
    return (
        tuple(f"bit{i}" for i in range(widths.pop())) if used <= set("01") else tuple(sorted(used))
    )


def own_targets(split: FileSplit, alphabet: Sequence[str], columns: Sequence[str]) -> np.ndarray:
    """Gives [positions of all strings, columns]."""
    if split.targets:
        return positions.one_hot(split, columns)
    if split.next_sets:
        return _as_rows([one for sets in split.next_sets for one in (sets or [])[1:]], alphabet)
    characters = np.frombuffer("".join(split.codes or ()).encode("utf-32-le"), "<u4")
    if columns[0] == "bit0":
        return (characters == ord("1")).reshape(-1, len(columns)).astype(np.uint8)
    return (characters[:, None] == np.array([ord(letter) for letter in columns])).astype(np.uint8)
