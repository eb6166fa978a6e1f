"""Non-members for recognition: half uniform strings, half near misses, each as long as a member."""

from collections.abc import Iterable, Iterator, Sequence, Set
from random import Random

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt._base.progress import reported
from jflt.languages.language import Language
from jflt.languages.machine import Dfa, Word
from jflt.languages.sampling.census import Census, take_census

_TRIES = 12  # at each length
_SHIFTS = (0, 1, -1, 2, -2)  # other lengths serve where one has no non-members, as in `aa-star`
_MAX_MISSES = 100  # in a row


class TooFewNonMembersError(UsageError):
    def __init__(self, lang: Language, window: Window) -> None:
        super().__init__(
            f"too few non-members of {lang} were found at lengths {window[0]}-{window[1]} to "
            "classify."
        )


def with_non_members(
    lang: Language, members: Sequence[Word], window: Window, rng: Random, avoid: Set[Word]
) -> list[Word]:
    """Gives what `paired` does, and raises if that leaves out most of the members."""
    words = paired(lang, members, window, rng, avoid)
    if len(words) < len(members):
        raise TooFewNonMembersError(lang, window)
    return words


def paired(
    lang: Language, members: Sequence[Word], window: Window, rng: Random, avoid: Set[Word]
) -> list[Word]:
    """Pairs each member with a non-member, new if it can be, or else leaves the member out."""
    others = (
        take_census(lang.table.complement().to_dfa(), window[1])
        if isinstance(lang.machine, Dfa)
        else None
    )
    words: list[Word] = []
    taken, misses = set(avoid), 0
    for index, member in enumerate(reported(members, "Finding non-members")):
        word = None
        for length in (len(member) + shift for shift in _SHIFTS):
            if word is None and window[0] <= length <= window[1]:
                candidates = _candidates(lang, others, member, length, rng, near=index % 2 == 1)
                word = _first_new(candidates, taken)
        misses = misses + 1 if word is None else 0
        if word is not None:
            words += [member, word]
            taken.add(word)
        elif misses == _MAX_MISSES:
            break
    return words


def _first_new(candidates: Iterable[Word], taken: Set[Word]) -> Word | None:
    """Takes the first new word, or else a repeat, which keeps the lengths balanced."""
    word = None
    for word in candidates:
        if word not in taken:
            break
    return word


def _candidates(
    lang: Language, others: Census | None, member: Word, length: int, rng: Random, near: bool
) -> Iterator[Word]:
    """Yields non-members of one length. Each kind falls back on the other, then on counting."""
    symbols = range(len(lang.alphabet))
    for attempt in range(_TRIES):
        if member and near != (attempt >= _TRIES // 2):
            word = (*_edited(member, symbols, rng), *rng.choices(symbols, k=2))[:length]
        else:
            word = tuple(rng.choices(symbols, k=length))
        if not lang.machine.is_member(word):
            yield word
    if others and (count := others.count(length)):
        yield from (others.member(length, rng.randrange(count)) for _ in range(_TRIES))


def _edited(member: Word, symbols: range, rng: Random) -> list[int]:
    """Makes a geometric number of edits: a substitution, or a deletion with an insertion."""
    word = list(member)
    while True:
        place = rng.randrange(len(word))
        del word[place]
        word.insert(place if rng.random() < 0.5 else rng.randint(0, len(word)), rng.choice(symbols))
        if rng.random() < 0.5:
            return word
