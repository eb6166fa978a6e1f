"""Non-members for recognition: half uniform strings, half near misses, each as long as a member."""

from collections.abc import Sequence, Set
from random import Random

from jflt.errors import UsageError
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.parsing import Window

_TRIES = 12  # at each length
_SHIFTS = (0, 1, -1, 2, -2)  # other lengths serve where one has no non-members, as in `aa-star`
_MAX_MISSES = 100  # in a row


def draw_non_members(
    lang: Language, members: Sequence[Word], window: Window, rng: Random, avoid: Set[Word]
) -> list[Word]:
    """One for each member where one can be found, and new for as long as new ones can."""
    found: list[Word] = []
    taken, misses = set(avoid), 0
    for index, member in enumerate(members):
        word = _non_member(lang, member, window, rng, taken, near=index % 2 == 1)
        misses = misses + 1 if word is None else 0
        if word is not None:
            found.append(word)
            taken.add(word)
        elif misses == _MAX_MISSES:
            break
    if 2 * len(found) < len(members):
        raise UsageError(
            f"{lang} has too few non-members of lengths {window[0]}-{window[1]} to classify."
        )
    return found


def _non_member(
    lang: Language, member: Word, window: Window, rng: Random, taken: Set[Word], near: bool
) -> Word | None:
    symbols, used = range(len(lang.alphabet)), None
    lengths = [
        len(member) + shift for shift in _SHIFTS if window[0] <= len(member) + shift <= window[1]
    ]
    for length in lengths:
        for attempt in range(_TRIES):
            # Each kind falls back on the other: uniform strings of `majority` are often members.
            if member and near != (attempt >= _TRIES // 2):
                word = (*_edited(member, symbols, rng), *rng.choices(symbols, k=2))[:length]
            else:
                word = tuple(rng.choices(symbols, k=length))
            if word in taken:
                used = word if used is None and not lang._machine.is_member(word) else used
            elif not lang._machine.is_member(word):
                return word
        if used is not None:  # a repeat keeps the lengths balanced
            return used
    return None


def _edited(member: Word, symbols: range, rng: Random) -> list[int]:
    """A geometric number of edits: a substitution, or a deletion with an insertion elsewhere."""
    word = list(member)
    while True:
        place = rng.randrange(len(word))
        del word[place]
        word.insert(place if rng.random() < 0.5 else rng.randint(0, len(word)), rng.choice(symbols))
        if rng.random() < 0.5:
            return word
