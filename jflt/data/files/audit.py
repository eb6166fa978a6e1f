"""`audit`: wrong labels, repeats, overlap and lengths in a dataset on disk."""

import itertools
import os
from typing import Any

from jflt.data.files.corpus import Tokens
from jflt.data.files.labels import find_wrong_labels
from jflt.data.files.loading import corpus_for
from jflt.languages.definitions import language
from jflt.languages.language import Language

_EXAMPLES = 3  # from each split


def audit(data: str | os.PathLike[str], lang: str | Language | None = None) -> dict[str, Any]:
    """`wrong_labels` counts strings with any wrong label, and is None without a language."""
    lang = language(lang) if lang else None
    corpus = corpus_for(os.fspath(data), lang)
    wrong = find_wrong_labels(corpus, lang) if lang else [{} for _ in corpus.splits]
    train = {string for split in corpus.splits if split.role == "train" for string in split.strings}
    earlier: set[Tokens] = set()
    splits: list[dict[str, Any]] = []
    examples = []
    for split, own in zip(corpus.splits, wrong, strict=True):
        lengths, distinct = [len(string) for string in split.strings], set(split.strings)
        splits.append(
            {
                "name": split.name,
                "role": split.role,
                "strings": len(lengths),
                "lengths": [min(lengths), max(lengths)],
                "members": split.members and sum(split.members),
                "repeats": len(lengths) - len(distinct),
                "also_in_train": 0 if split.role == "train" else len(distinct & train),
                "shared": len(distinct & earlier),
                "wrong_labels": len(own) if lang else None,
            }
        )
        earlier |= distinct
        for index, cause in itertools.islice(own.items(), _EXAMPLES):
            assert lang
            string = lang._text(lang._encode(split.strings[index]))
            examples.append(
                {
                    "file": str(split.path),
                    "line": split.lines[index],
                    "string": string,
                    "cause": cause,
                }
            )
    return {
        "data_format": corpus.format,
        "lang": lang and lang.name,
        "wrong_labels": sum(map(len, wrong)) if lang else None,
        "leaked": sum(split["also_in_train"] for split in splits),
        "splits": splits,
        "examples": examples,
    }
