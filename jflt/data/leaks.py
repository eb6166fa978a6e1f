"""Keeps test strings away from whatever else trains the same network.

A network may have been trained by an earlier run (`--init_from`), and may be trained on further
languages in this one (`--also`). A string that it met there is no fair test. So validation and test
strings avoid such strings, and fresh batches avoid the validation and test strings of every
language. Where a language has too few strings for that, `Splits.describe` counts what is shared.
"""

from collections.abc import Iterable, Sequence

from jflt.data import cache, drawing
from jflt.data.spec import DataSpec
from jflt.data.splits import Split, Splits, words_in
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.tasks.rows import ScoredAt
from jflt.tasks.task import Task

# These name the two kinds of outside split.
FROM_SOURCE, FROM_OTHER_HEADS = "source", "also"


def splits_of_heads(
    tasks: Sequence[Task], data: DataSpec, inherited: Sequence[Split], stored: Splits | None = None
) -> list[Splits]:
    """Gives the splits of the run's own language, and then those of each further language.

    Args:
        task: The run's task, which has the further languages' tasks as its companions.
        data: The windows, sizes and seed, which all the languages share.
        inherited: What the run's source was trained on, as outside splits.
        stored: The splits of the run's own language, if they have been drawn before.
    """
    task, *companions = tasks
    if not companions:
        return [stored or cache.splits_of(task, data, inherited)]

    trains = [drawing.draw_splits(own, data, train_only=True).train for own in companions]
    trains.insert(0, (stored or drawing.draw_splits(task, data, train_only=True)).train)
    heads = []
    for own in tasks:
        outside = [translated(split, task.language, own.language) for split in inherited]
        others = [
            Split.outside(FROM_OTHER_HEADS, translated(train, other.language, own.language).words)
            for other, train in zip(tasks, trains, strict=True)
            if other is not own and not data.is_fresh
        ]
        avoided = [*outside, *others] if data.keeps_heads_apart else outside
        drawn = stored if stored and own is task else cache.splits_of(own, data, avoided)
        heads.append(Splits([*outside, *others, *drawn]))
    return _with_fresh_batches(tasks, heads, data) if data.is_fresh else heads


def _with_fresh_batches(tasks: Sequence[Task], heads: list[Splits], data: DataSpec) -> list[Splits]:
    """Tells each language's batches what to avoid, and notes what they cannot."""
    shortest, longest = data.train_lengths
    scored = [words_in(splits.scored) for splits in heads]
    if data.keeps_heads_apart:
        for number, own in enumerate(tasks):
            protected = [
                _words_in_alphabet(words, other.language, own.language)
                for other, words in zip(tasks, scored, strict=True)
            ]
            heads[number] = Splits([*heads[number].outside, *heads[number]], protected)

    def may_be_drawn(word: Word, task: Task, splits: Splits) -> bool:
        is_possible = (
            task.layout.scored_at is not ScoredAt.EVERY_SYMBOL
            or task.language.machine.run(word) is not None
        )
        return is_possible and shortest <= len(word) <= longest and word not in splits.kept_out

    found = []
    for own, splits, words in zip(tasks, heads, scored, strict=True):
        exposed: set[Word] = set()
        for other, others in zip(tasks, heads, strict=True):
            if other is not own:
                theirs = _words_in_alphabet(words, own.language, other.language)
                drawn = (word for word in theirs if may_be_drawn(word, other, others))
                exposed |= _words_in_alphabet(drawn, other.language, own.language)
        outside = [*splits.outside, Split.outside(FROM_OTHER_HEADS, exposed)]
        found.append(Splits([*outside, *splits], splits.protected))
    return found


def inherited_by(splits: Splits) -> list[Split]:
    """Gives the outside splits that came from the source of a fine-tuned run."""
    return [split for split in splits.outside if split.name == FROM_SOURCE]


def translated(split: Split, source: Language, target: Language) -> Split:
    """Writes a split's strings in another alphabet, without those that have a foreign symbol."""
    if source.alphabet == target.alphabet:
        return split
    words = sorted(_words_in_alphabet(split.words, source, target))
    return Split.of(split.name, split.role, split.window, words, is_fresh=split.is_fresh)


def _words_in_alphabet(
    words: Iterable[Word], source: Language, target: Language
) -> frozenset[Word]:
    places = {symbol: index for index, symbol in enumerate(target.alphabet)}
    index_of = [places.get(symbol, -1) for symbol in source.alphabet]
    rewritten = (tuple(map(index_of.__getitem__, word)) for word in words)
    return frozenset(word for word in rewritten if -1 not in word)
