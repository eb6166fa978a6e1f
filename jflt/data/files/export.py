"""Writes a language's splits in the formats that `--data` reads."""

import dataclasses
import json
from collections.abc import Callable, Iterable
from pathlib import Path

from jflt import parsing
from jflt.config import Config, resolve
from jflt.data.splits import Split, draw_splits
from jflt.data.task import Task
from jflt.errors import UsageError, choose
from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.text import comma_separated

_Files = dict[str, Iterable[str]]  # lines, by path under the output; "" is the output itself
_Writer = Callable[[Language, list[Split], Config], _Files]
_SUFFIXES = {".csv": "csv", ".jsonl": "jsonl", ".txt": "text", ".tsv": "text"}


def export(config: Config, out: str | Path, format: str | None) -> list[Path]:
    """A single file gets the training strings, and a folder every split. Nothing is overwritten."""
    path = parsing.path(out)
    if not (format := format or _SUFFIXES.get(path.suffix.lower())):
        raise UsageError(
            f"give --format, one of {', '.join(FORMATS)}, or end --out in .txt, .csv or .jsonl."
        )
    format = choose("format", format, FORMATS)
    is_single = format in _SUFFIXES.values()
    if is_single and _SUFFIXES.get(path.suffix.lower(), "text") != format:
        raise UsageError(
            f"the name {path.name} does not say {format}, so it would not be read back as that."
        )
    if path.exists() and (is_single or not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} exists already; choose another --out.")
    if config.task is None and format in ("flare", "mlregtest"):
        config = dataclasses.replace(config, task="classify")
    config = resolve(config)
    lang = config.language
    if any(symbol.isspace() for symbol in lang.alphabet):
        raise UsageError("white space cannot be a symbol in a dataset's files.")
    files = FORMATS[format](lang, draw_splits(config, train_only=is_single), config)
    try:
        for name, lines in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path} ({error.strerror}).") from error
    return [path / name for name in files]


def _labelled(lang: Language, split: Split) -> list[tuple[str, int]]:
    return [(lang._text(word), int(lang._machine.is_member(word))) for word in split.words]


def _text(lang: Language, splits: list[Split], config: Config) -> _Files:
    rows = _labelled(lang, splits[0])
    return {"": [f"{s}\t{member}" if config.task == "classify" else s for s, member in rows]}


def _csv(lang: Language, splits: list[Split], config: Config) -> _Files:
    if any("'" in symbol for symbol in lang.alphabet):
        raise UsageError("in CSV an apostrophe marks a cell as text; export to .jsonl or .txt.")
    return {"": [comma_separated(("string", "label"), _labelled(lang, splits[0]))]}


def _jsonl(lang: Language, splits: list[Split], config: Config) -> _Files:
    rows = (
        {"string": lang._decode(w), "label": int(lang._machine.is_member(w))}
        for w in splits[0].words
    )
    return {"": [json.dumps(row, ensure_ascii=False) for row in rows]}


def _authors(lang: Language, splits: list[Split], config: Config) -> _Files:
    if lang._spaced or config.task != "next":
        raise UsageError(
            "the authors' layout holds next-symbol targets for symbols of one character."
        )
    files: _Files = {}
    for split in (split for split in splits if split.role != "validation"):
        name = "train_{}.txt" if split.role == "train" else f"val_{{}}_{split.name}.txt"
        batch = Task(lang, str(config.targets)).batch(split.words)
        codes = (
            (t[:n] + ord("0")).tobytes().decode()
            for t, n in zip(batch.targets, batch.lengths, strict=True)
        )
        files |= {
            name.format("src"): list(map(lang._text, split.words)),
            name.format("tgt"): list(codes),
        }
    return files


def _flare(lang: Language, splits: list[Split], config: Config) -> _Files:
    machine = lang._machine

    def next_sets(word: Word) -> str:
        sets = (lang._legal_in(state) for state in (machine.start, *machine.trace(word)))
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
        members = list(map(machine.is_member, split.words))
        files[f"{folder}main.tok"] = [
            " ".join(lang.alphabet[s] for s in word) for word in split.words
        ]
        files[f"{folder}labels.txt"] = [str(int(member)) for member in members]
        files[f"{folder}next-symbols.jsonl"] = [
            next_sets(w) for w, m in zip(split.words, members, strict=True) if m
        ]
    return files


def _mlregtest(lang: Language, splits: list[Split], config: Config) -> _Files:
    names = ["Train", "Dev", *(f"Test{number}" for number in range(1, len(splits) - 1))]
    return {
        f"{lang._slug}_{name}.txt": [
            f"{s}\t{'TRUE' if member else 'FALSE'}" for s, member in _labelled(lang, split)
        ]
        for name, split in zip(names, splits, strict=True)
    }


FORMATS: dict[str, _Writer] = {
    "text": _text,
    "csv": _csv,
    "jsonl": _jsonl,
    "authors": _authors,
    "flare": _flare,
    "mlregtest": _mlregtest,
}
