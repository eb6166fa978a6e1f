"""Writes a language's splits in the formats that `--data` reads, for `jflt sample --out`.

Each `Format` has a function that turns splits into the lines of its files. `export` draws the
splits, calls that function, and writes all the files or none.
"""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from jflt._base import parsing
from jflt._base.containers import Registry
from jflt._base.errors import UsageError, choose
from jflt._base.files import write_all_atomically
from jflt._base.progress import reported
from jflt._base.tables import comma_separated
from jflt.data.drawing import draw_splits
from jflt.data.spec import DataSpec
from jflt.data.splits import FileLabels, Split, Splits, file_labels_of
from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.languages.tokens.examples import IGNORED, IS_SCORED, TARGET, labels_of
from jflt.languages.tokens.token_task import TokenTask
from jflt.languages.transduction import Transduction
from jflt.tasks.classify import Classify
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.state import StateTracking
from jflt.tasks.task import Task

_Files = dict[str, Iterable[str]]  # Lines go by their path under the output; "" is the output.
_Pairs = list[tuple[Word, Word]]
_SUFFIXES = {".csv": "csv", ".jsonl": "jsonl", ".txt": "text", ".tsv": "text"}


@dataclasses.dataclass(frozen=True)
class Format:
    """One way to lay out a dataset.

    Attributes:
        name: The value of `--format`.
        lines: Returns the lines of each file, for a language.
        default_task: The task whose strings are exported unless `--task` names another.
        pairs: Returns the lines of the one file for a transduction, if the format can hold one.
    """

    name: str
    lines: Callable[[Task, Splits], _Files]
    default_task: type[Task] = NextSymbols
    pairs: Callable[[Transduction, _Pairs], list[str]] | None = None

    @property
    def is_one_file(self) -> bool:
        return self.name in _SUFFIXES.values()


def format_for(out: str | Path, name: str | None) -> Format:
    """Takes the format from its name, or else from the output's suffix."""
    path = parsing.path(out)
    name = name or _SUFFIXES.get(path.suffix.lower())
    if not name:
        raise UsageError(
            f"give --format, one of {', '.join(FORMATS)}, or end --out in .txt, .csv or .jsonl."
        )
    format = FORMATS[choose("format", name, FORMATS)]
    if format.is_one_file and _SUFFIXES.get(path.suffix.lower(), "text") != format.name:
        raise UsageError(
            f"the name {path.name} does not say {format.name}, so it would not be read back as "
            "that."
        )
    return format


def export(task: Task, data: DataSpec, out: str | Path, format: Format) -> list[Path]:
    """Writes the training strings to a single file, or every split to a folder.

    Nothing is overwritten, and an export that fails leaves nothing behind. The result lists the
    files that were written.
    """
    path = parsing.path(out)
    if path.exists() and (format.is_one_file or not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} exists already; choose another --out.")
    if any(symbol.isspace() for symbol in task.language.all_symbols):
        raise UsageError("white space cannot be a symbol in a dataset's files.")
    contents = {
        path / name: "".join(f"{line}\n" for line in lines).encode()
        for name, lines in _files(task, data, format).items()
    }
    try:
        write_all_atomically(contents)
    except OSError as error:
        raise UsageError(
            f"cannot write {path} ({error.strerror}). Nothing was exported; mend this and run the "
            "same command again, or choose another --out."
        ) from error
    return list(contents)


def _files(task: Task, data: DataSpec, format: Format) -> _Files:
    lang = task.language
    if isinstance(lang, TokenTask):
        if format.name != "jsonl":
            raise UsageError("a token task is written as JSON Lines; end --out in .jsonl.")
        words = draw_splits(task, data, train_only=True).train.words
        records = ({"tokens": word, "targets": _scored_targets(word)} for word in words)
        return {"": list(map(json.dumps, records))}
    if isinstance(task, StateTracking):
        return {"": _states(task, data, format)}
    if not isinstance(lang, Transduction):
        return format.lines(task, draw_splits(task, data, train_only=format.is_one_file))
    if format.pairs is None:
        raise UsageError(
            f"the format {format.name} cannot hold answers; end --out in .tsv, .csv or .jsonl."
        )
    words = draw_splits(task, data, train_only=True).train.words
    return {"": format.pairs(lang, list(zip(words, lang.answers(words), strict=True)))}


def _states(task: StateTracking, data: DataSpec, format: Format) -> list[str]:
    """Gives the lines of a table that has each string, and the state after each of its symbols."""
    if not format.is_one_file:
        raise UsageError(
            f"the format {format.name} cannot hold states; end --out in .tsv, .csv or .jsonl."
        )
    lang, headings = task.language, ("string", "targets")
    words = draw_splits(task, data, train_only=True).train.words
    if format.name == "jsonl":
        records = ({"string": lang.decode(word), "targets": task.states(word)} for word in words)
        return [json.dumps(record, ensure_ascii=False) for record in records]
    rows = [(lang.text(word), " ".join(task.states(word))) for word in words]
    if format.name == "csv":
        return _csv_lines(lang, headings, rows)
    return list(map("\t".join, [headings, *rows]))


def _scored_targets(example: Word) -> list[int]:
    """Every target in a file is scored, so one that is only trained on is written as -100."""
    labels = labels_of([example])
    return np.where(labels[:, IS_SCORED], labels[:, TARGET], IGNORED).tolist()


def _labelled(lang: Language, split: Split) -> list[tuple[str, int]]:
    return [(lang.text(word), int(lang.machine.is_member(word))) for word in split.words]


def _text(task: Task, splits: Splits) -> _Files:
    rows = _labelled(task.language, splits.train)
    with_labels = file_labels_of(task) is FileLabels.MEMBERSHIP
    return {"": [f"{text}\t{member}" if with_labels else text for text, member in rows]}


def _csv(task: Task, splits: Splits) -> _Files:
    lang = task.language
    return {"": _csv_lines(lang, ("string", "label"), _labelled(lang, splits.train))}


def _csv_lines(lang: Language, headings: Sequence[str], rows: Sequence[tuple]) -> list[str]:
    if any("'" in symbol for symbol in lang.all_symbols):
        raise UsageError("in CSV an apostrophe marks a cell as text; export to .jsonl or .txt.")
    return [comma_separated(headings, rows)]


def _jsonl(task: Task, splits: Splits) -> _Files:
    lang = task.language
    rows = (
        {"string": lang.decode(word), "label": int(lang.machine.is_member(word))}
        for word in splits.train.words
    )
    return {"": [json.dumps(row, ensure_ascii=False) for row in rows]}


def _as_text(lang: Transduction, pairs: _Pairs) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """Gives a table's headings and its rows. Any scratchpad is the last column."""
    columns = {
        "input": [lang.text(word) for word, _ in pairs],
        "answer": [lang.answer_text(answer) for _, answer in pairs],
    }
    if lang.scratchpad_format:
        scratchpads = lang.scratchpads([word for word, _ in pairs])
        columns["scratchpad"] = list(map(lang.scratchpad_format.text, scratchpads))
    return tuple(columns), list(zip(*columns.values(), strict=True))


def _text_pairs(lang: Transduction, pairs: _Pairs) -> list[str]:
    headings, rows = _as_text(lang, pairs)
    return list(map("\t".join, [headings, *rows]))


def _csv_pairs(lang: Transduction, pairs: _Pairs) -> list[str]:
    return _csv_lines(lang, *_as_text(lang, pairs))


def _jsonl_pairs(lang: Transduction, pairs: _Pairs) -> list[str]:
    rows = [
        {"input": lang.decode(word), "answer": lang.decode_answer(answer)} for word, answer in pairs
    ]
    if lang.scratchpad_format:
        scratchpads = lang.scratchpads([word for word, _ in pairs])
        for row, scratchpad in zip(rows, scratchpads, strict=True):
            row["scratchpad"] = lang.scratchpad_format.decode(scratchpad)
    return [json.dumps(row, ensure_ascii=False) for row in rows]


def _authors(task: Task, splits: Splits) -> _Files:
    """The layout of the paper's authors: each split has a file of strings and one of bits."""
    lang = task.language
    if lang.is_spaced or file_labels_of(task) is not FileLabels.POSITIONS:
        raise UsageError(
            "the authors' layout holds next-symbol targets for symbols of one character."
        )
    files: _Files = {}
    for split in (splits.train, *splits.tests):
        name = "train_{}.txt" if split.role == "train" else f"val_{{}}_{split.name}.txt"
        batch = task.encode(split.words)
        codes = (
            (targets[:length] + ord("0")).tobytes().decode()
            for targets, length in zip(batch.targets, batch.lengths, strict=True)
        )
        files |= {
            name.format("src"): list(map(lang.text, split.words)),
            name.format("tgt"): list(codes),
        }
    return files


def _flare(task: Task, splits: Splits) -> _Files:
    """FLaRe's layout: each split has a folder with strings, labels and sets of next symbols."""
    lang = task.language
    machine = lang.machine

    def next_sets(word: Word) -> str:
        sets = (lang.legal_in(state) for state in (machine.start, *machine.trace(word)))
        return json.dumps(
            [
                {"s": " ".join(s for s in lang.alphabet if s in legal), "e": END in legal}
                for legal in sets
            ],
            ensure_ascii=False,
        )

    files: _Files = {}
    for split in splits:
        folder = {"train": "", "validation": "datasets/validation-short/"}.get(
            split.role, f"datasets/test-{split.name}/"
        )
        members = list(map(machine.is_member, reported(split.words, "Labelling strings")))
        files[f"{folder}main.tok"] = [
            " ".join(lang.alphabet[s] for s in word) for word in split.words
        ]
        files[f"{folder}labels.txt"] = [str(int(member)) for member in members]
        files[f"{folder}next-symbols.jsonl"] = [
            next_sets(word)
            for word in reported(
                list(itertools.compress(split.words, members)), "Finding next symbols"
            )
        ]
    return files


def _mlregtest(task: Task, splits: Splits) -> _Files:
    """MLRegTest's layout: each split has a file of strings, each followed by TRUE or FALSE."""
    lang = task.language
    names = ["Train", "Dev", *(f"Test{number}" for number in range(1, len(splits.tests) + 1))]
    return {
        f"{lang.slug}_{name}.txt": [
            f"{s}\t{'TRUE' if member else 'FALSE'}" for s, member in _labelled(lang, split)
        ]
        for name, split in zip(names, splits, strict=True)
    }


FORMATS = Registry(
    Format("text", _text, pairs=_text_pairs),
    Format("csv", _csv, pairs=_csv_pairs),
    Format("jsonl", _jsonl, pairs=_jsonl_pairs),
    Format("authors", _authors),
    Format("flare", _flare, Classify),
    Format("mlregtest", _mlregtest, Classify),
)
