"""Finds the negative examples for classification: one non-member for each member.

Half are uniformly random strings, and half are near misses, made by editing a member. Each is as
long as its member wherever that is possible, so that length does not give the label away.
"""

from collections.abc import Iterable, Iterator, Sequence, Set
from random import Random

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt._base.progress import reported
from jflt.languages.language import Language
from jflt.languages.machine import Dfa, Word
from jflt.languages.sampling.census import Census, take_census

_TRIES = 12  # This many candidates are tried at each length.
# Nearby lengths serve where a member's length has no non-members, as in `aa-star`.
_SHIFTS = (0, 1, -1, 2, -2)
_MAX_MISSES = 100  # The search ends after this many members in a row found no partner.


class TooFewNonMembersError(UsageError):
    """Nearly every string in the window is a member, so there is nothing to tell apart."""

    def __init__(self, lang: Language, window: Window) -> None:
        super().__init__(
            f"too few non-members of {lang} were found at lengths {window[0]}-{window[1]} to "
            "classify. Choose other lengths, or another task."
        )


def with_non_members(
    lang: Language, members: Sequence[Word], window: Window, rng: Random, avoid: Set[Word]
) -> list[Word]:
    """Returns what `paired` does, but raises `TooFewNonMembersError` if most members drop out."""
    words = paired(lang, members, window, rng, avoid)
    if len(words) < len(members):
        raise TooFewNonMembersError(lang, window)
    return words


def paired(
    lang: Language, members: Sequence[Word], window: Window, rng: Random, avoid: Set[Word]
) -> list[Word]:
    """Pairs each member with a non-member. A member for which none is found is left out.

    Args:
        lang: The language.
        members: Its members, in the order in which they are paired.
        window: The lengths that a non-member may have.
        rng: The source of all randomness.
        avoid: Words that are taken only if no new non-member is found.

    Returns:
        Members and non-members in turn, starting with a member.
    """
    complement = None
    if isinstance(lang.machine, Dfa):
        complement = take_census(lang.table.complement().to_dfa(), window[1])
    words: list[Word] = []
    taken, misses = set(avoid), 0
    for index, member in enumerate(reported(members, "Finding non-members")):
        word = None
        for length in (len(member) + shift for shift in _SHIFTS):
            if word is None and window[0] <= length <= window[1]:
                candidates = _candidates(lang, complement, member, length, rng, near=index % 2 == 1)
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
    lang: Language, complement: Census | None, member: Word, length: int, rng: Random, near: bool
) -> Iterator[Word]:
    """Yields non-members of one length: near misses first if `near`, else random strings first.

    Each kind falls back on the other. The last resort is `complement`, the census of all
    non-members, which only a regular language has.
    """
    symbols = range(len(lang.alphabet))
    for attempt in range(_TRIES):
        wants_near = near if attempt < _TRIES // 2 else not near
        if member and wants_near:
            # Two more symbols let the word be cut to any of the shifted lengths.
            word = (*_edited(member, symbols, rng), *rng.choices(symbols, k=2))[:length]
        else:
            word = tuple(rng.choices(symbols, k=length))
        if not lang.machine.is_member(word):
            yield word
    if complement and (count := complement.count(length)):
        yield from (complement.member(length, rng.randrange(count)) for _ in range(_TRIES))


def _edited(member: Word, symbols: range, rng: Random) -> list[int]:
    """Makes a geometric number of edits: a substitution, or a deletion with an insertion."""
    word = list(member)
    while True:
        place = rng.randrange(len(word))
        del word[place]
        word.insert(place if rng.random() < 0.5 else rng.randint(0, len(word)), rng.choice(symbols))
        if rng.random() < 0.5:
            return word
