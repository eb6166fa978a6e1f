"""Keeps test strings away from whatever else trains the same network.

A network may have been trained by an earlier run (`--init_from`), and may be trained on further
languages in this one (`--also`). A string that it met there is no fair test. So validation and test
strings avoid such strings, and fresh batches avoid the validation and test strings of every
language. Where a language has too few strings for that, `Splits.describe` counts what is shared.

Such strings are held in *outside* splits. A word is a tuple of indices into one alphabet, so it has
to be translated whenever it passes from one language to another.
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
FROM_SOURCE = "source"
FROM_OTHER_HEADS = "also"


def splits_of_heads(
    tasks: Sequence[Task], data: DataSpec, inherited: Sequence[Split], stored: Splits | None = None
) -> list[Splits]:
    """Gives the splits of each language of a run.

    Args:
        tasks: The task on `--lang`, followed by one for each language of `--also`.
        data: The windows, sizes and seed, which all the languages share.
        inherited: What the run's source was trained on, as outside splits.
        stored: The splits of the first language, if they have been drawn before.
    """
    first, *companions = tasks
    if not companions:
        return [stored or cache.splits_of(first, data, inherited)]

    # A training split avoids nothing, so all of them can be drawn before any test split.
    trains = [(stored or drawing.draw_splits(first, data, train_only=True)).train]
    trains += [drawing.draw_splits(task, data, train_only=True).train for task in companions]
    heads = []
    for task in tasks:
        from_source = [translated(split, first.language, task.language) for split in inherited]
        from_other_heads = [
            Split.outside(FROM_OTHER_HEADS, translated(train, other.language, task.language).words)
            for other, train in zip(tasks, trains, strict=True)
            if other is not task and not data.is_fresh
        ]
        outside = [*from_source, *from_other_heads]
        if stored and task is first:
            drawn = stored
        else:
            drawn = cache.splits_of(task, data, outside if data.keeps_heads_apart else from_source)
        heads.append(Splits([*outside, *drawn]))
    if not data.is_fresh:
        return heads
    if data.keeps_heads_apart:
        heads = _protecting_all_tests(tasks, heads)
    return _with_exposed_tests(tasks, heads, data)


def inherited_by(splits: Splits) -> list[Split]:
    """Gives the outside splits that came from the source of a fine-tuned run."""
    return [split for split in splits.outside if split.name == FROM_SOURCE]


def translated(split: Split, source: Language, target: Language) -> Split:
    """Writes a split's strings in another alphabet, without those that have a foreign symbol."""
    if source.alphabet == target.alphabet:
        return split
    words = sorted(_words_in_alphabet(split.words, source, target))
    return Split.of(split.name, split.role, split.window, words, is_fresh=split.is_fresh)


def _protecting_all_tests(tasks: Sequence[Task], heads: list[Splits]) -> list[Splits]:
    """Tells each language's fresh batches to avoid the scored strings of every language."""
    protecting = []
    for task, splits in zip(tasks, heads, strict=True):
        protected = [
            _words_in_alphabet(words_in(other_splits.scored), other.language, task.language)
            for other, other_splits in zip(tasks, heads, strict=True)
        ]
        protecting.append(Splits([*splits.outside, *splits], protected))
    return protecting


def _with_exposed_tests(tasks: Sequence[Task], heads: list[Splits], data: DataSpec) -> list[Splits]:
    """Adds an outside split with the scored strings that another language's batches may draw."""
    shortest, longest = data.train_lengths

    def may_be_drawn(word: Word, task: Task, splits: Splits) -> bool:
        draws_only_live_words = task.layout.scored_at is ScoredAt.EVERY_SYMBOL
        if draws_only_live_words and task.language.machine.run(word) is None:
            return False
        return shortest <= len(word) <= longest and word not in splits.kept_out

    with_exposed = []
    for task, splits in zip(tasks, heads, strict=True):
        scored = words_in(splits.scored)
        exposed: set[Word] = set()
        for other, other_splits in zip(tasks, heads, strict=True):
            if other is not task:
                words = _words_in_alphabet(scored, task.language, other.language)
                drawable = [word for word in words if may_be_drawn(word, other, other_splits)]
                exposed |= _words_in_alphabet(drawable, other.language, task.language)
        outside = [*splits.outside, Split.outside(FROM_OTHER_HEADS, exposed)]
        with_exposed.append(Splits([*outside, *splits], splits.protected))
    return with_exposed


def _words_in_alphabet(
    words: Iterable[Word], source: Language, target: Language
) -> frozenset[Word]:
    """Translates words, and drops those with a symbol that `target` lacks."""
    target_indices = {symbol: index for index, symbol in enumerate(target.alphabet)}
    translation = [target_indices.get(symbol, -1) for symbol in source.alphabet]
    rewritten = (tuple(translation[symbol] for symbol in word) for word in words)
    return frozenset(word for word in rewritten if -1 not in word)
