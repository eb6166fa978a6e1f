"""Applies a configuration to a dataset on disk: its language, its task and its splits."""

import dataclasses
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from jflt.config import Config, resolve
from jflt.data.files import labels
from jflt.data.files.corpus import Corpus, FileSplit
from jflt.data.files.layouts import read_corpus
from jflt.data.splits import Split
from jflt.errors import UsageError
from jflt.languages.definitions import file_language, language
from jflt.languages.language import Language
from jflt.languages.machine import checked_alphabet
from jflt.recent import Recent

_HELD_OUT = 10  # one string in this many goes to a split that the files lack
_completed = Recent(16)


def corpus_for(path: str | Path, lang: Language | None) -> Corpus:
    return read_corpus(path, spaced=True if lang and lang._spaced else None)


def complete(config: Config) -> Config:
    """`resolve`, with what a dataset on disk decides filled in first."""
    if config.data is None:
        return resolve(config)
    if config.sampler != "paper":
        raise UsageError("--sampler has no effect on --data; leave it out.")
    lang = language(config.lang) if config.lang else None
    corpus = corpus_for(config.data, lang)
    asked = (
        config.labels,
        config.task,
        config.targets,
        config.data_seed,
        config.train_size,
        config.test_size,
    )
    decided = _completed.get((corpus, lang, *asked), lambda: _decide(config, corpus, lang))
    for name in ("train_lengths", "bins"):
        if getattr(config, name) not in (None, decided[name]):
            raise UsageError(f"with --data, the files decide --{name}; leave it out.")
    return resolve(dataclasses.replace(config, **decided))


def _decide(config: Config, corpus: Corpus, lang: Language | None) -> dict[str, Any]:
    has_non_members = any(not all(split.members or ()) for split in corpus.splits)
    task = config.task or ("classify" if has_non_members and not config.targets else "next")
    if lang is None or not lang._is_known or _files_prevail(config, corpus, lang):
        if config.labels == "machine" or task == "state":
            raise UsageError(
                "these targets come from a machine; give a --lang that the labels agree with."
            )
        if task == "classify" and corpus.splits[0].members is None:
            raise UsageError(f"{config.data} has no labels of membership; give --lang.")
        alphabet = lang.alphabet if lang else _alphabet_of(corpus)
        columns = () if task == "classify" else labels.own_columns(corpus, alphabet)
        lang = file_language(Path(str(config.data)).absolute().name, alphabet, columns)
    splits = _splits(corpus, lang, task, config)
    return {
        "lang": lang,
        "task": task,
        "train_size": len(splits[0].lengths),
        "test_size": max(len(split.lengths) for split in splits[1:]),
        "train_lengths": splits[0].window,
        "bins": tuple(split.window for split in splits[2:]),
    }


def _alphabet_of(corpus: Corpus) -> tuple[str, ...]:
    symbols = set().union(*(string for split in corpus.splits for string in split.strings))
    sets = {
        text for split in corpus.splits for own in split.next_sets or () for text, _ in own or ()
    }
    try:
        return checked_alphabet(sorted(symbols.union(*map(str.split, sets))))
    except UsageError as error:
        raise UsageError(f"{corpus.splits[0].path}: {error}") from error


def _files_prevail(config: Config, corpus: Corpus, lang: Language) -> bool:
    if config.labels == "machine":
        return False
    wrong = labels.find_wrong_labels(corpus, lang)
    for split, own in zip(corpus.splits, wrong, strict=True):
        for index, cause in own.items():
            if config.labels == "file":
                return True
            raise UsageError(
                f"the labels of {sum(map(len, wrong)):,} strings disagree with {lang}, first at "
                f"{split.where(index)}: {cause}. Choose with --labels=file or --labels=machine, "
                "or see `jflt audit`."
            )
    return False


def load_splits(config: Config) -> list[Split]:
    """For a completed configuration."""
    assert config.data and config.lang and config.task
    lang = language(config.lang)
    return _splits(corpus_for(config.data, lang), lang, config.task, config)


def _splits(corpus: Corpus, lang: Language, task: str, config: Config) -> list[Split]:
    found = [split if task == "classify" else _members_only(split, lang) for split in corpus.splits]
    splits = []
    for split in _with_every_role(found, Random(config.data_seed)):
        most = config.train_size if split.role == "train" else config.test_size
        split = split.subset(list(range(len(split.strings)))[:most])
        if not split.strings:
            raise UsageError(
                f"{split.path} leaves no strings for the split {split.name}; it needs "
                f"more{'' if task == 'classify' else ' members'}."
            )
        words, targets = labels.words_of(split, lang), None
        if not lang._is_known and task == "classify":
            targets = np.array(split.members, np.uint8)[:, None]
        elif not lang._is_known:
            targets = labels.own_targets(split, lang.alphabet, lang._file_columns)
        window = min(map(len, words)), max(map(len, words))
        splits.append(Split.of(split.name, split.role, window, words, targets=targets))
    return splits


def _members_only(split: FileSplit, lang: Language) -> FileSplit:
    """Only members and their prefixes have targets, and the empty string has no position."""
    if lang._is_known:
        words = labels.words_of(split, lang)
        test = (
            lang._machine.is_member if split.members else lambda w: lang._machine.run(w) is not None
        )
        kept = list(map(test, words))
        if not split.members and not all(kept):
            raise UsageError(
                f"{split.where(kept.index(False))}: no member of {lang} starts with this string; "
                "for non-members use --task=classify."
            )
    else:
        kept = split.members or [True] * len(split.strings)
    return split.subset([i for i, string in enumerate(split.strings) if string and kept[i]])


def _with_every_role(splits: list[FileSplit], rng: Random) -> list[FileSplit]:
    """A missing validation or test split is held out of the training strings."""
    train, *others = splits
    if train.role != "train" and others:
        raise UsageError(f"none of the splits beside {train.path} is named train.")
    distinct = list(dict.fromkeys(train.strings))
    rng.shuffle(distinct)
    size, mostly_repeats = (
        max(1, len(distinct) // _HELD_OUT),
        2 * len(distinct) < len(train.strings),
    )
    first_index = {string: index for index, string in reversed(list(enumerate(train.strings)))}
    for role in ("test", "validation"):
        if any(split.role == role for split in others):
            continue
        if role == "validation" and mostly_repeats:  # as for a sampled language with few members
            held = distinct
        else:
            held, distinct = distinct[:size], distinct[size:]
        others.append(
            dataclasses.replace(train.subset([first_index[s] for s in held]), name=role, role=role)
        )
    kept, name = set(distinct), train.name if train.role == "train" else "train"
    train = train.subset([index for index, string in enumerate(train.strings) if string in kept])
    return [
        dataclasses.replace(train, role="train", name=name),
        *sorted(others, key=lambda split: split.role == "test"),
    ]
