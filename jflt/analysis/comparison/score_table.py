"""Arranges entries as a table of languages by models, with one score in each cell.

`ScoreTable` decides what each cell holds and what the reader must be warned of, and returns rows of
plain text. `output.py` and the command line put those rows into their formats.

Cells in one row must be comparable. So a row's score is taken only from bins that all of its
entries have, and a cell says if its model trained for a different number of steps.
"""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jflt._base.parsing import Record
from jflt._base.text import not_finite_remark, percent, window, with_remarks
from jflt.analysis.comparison.entries import CLASSES
from jflt.sweeps.aggregate import interval
from jflt.sweeps.scores import SCORES

MARGIN = 0.05  # A model is ahead of another if its mean is higher by more than this.
STORED = "†"  # It marks the name of a stored baseline.
# The statuses of a member that did not train to its end, each with the table's words for it.
ENDINGS = {"stopped": "stopped early", "stalled": "stalled", "diverged": "diverged"}
_EXPLANATIONS = {
    "unequal steps": "steps: the models of that row did not train for equally many steps.",
    "stopped early": "stopped early: the early stop, which looks at the test bins, ended a seed.",
    "stalled": "stalled: a seed ended when its validation score no longer improved.",
    "diverged": "diverged: a seed's loss stopped being finite; it counts with its selected epoch.",
    "not finite": "not finite: the percent of strings on which an output was NaN or infinite.",
}
_MODELS_PER_BLOCK, _ROWS_PER_BLOCK = 8, 36  # These fit a terminal, and a printed page.


class Cell(NamedTuple):
    """One model's score on one language: the mean over its seeds, and each seed's score.

    `least` is the lowest value that the score can have.
    """

    mean: float
    samples: list[float]
    least: float = 0.0

    def __str__(self) -> str:
        low, high = interval(self.samples, self.least)
        bounds = "" if low is None or high is None else f" [{100 * low:.0f}, {100 * high:.0f}]"
        return percent(self.mean) + bounds


class Block(NamedTuple):
    """A part of the table, as text. A row with one cell is the heading of a class of languages."""

    headings: list[str]
    rows: list[list[str]]


def name_of(entry: Record) -> str:
    """Returns the name of an entry's model, as the table shows it."""
    return entry["model"] + STORED if entry["stored"] else entry["model"]


class _BinKey(NamedTuple):
    """Bins are the same if they have the same lengths and were drawn in the same way."""

    lengths: tuple[int, ...]
    split: str


def _bins_by_key(entry: Record) -> dict[_BinKey, Record]:
    return {
        _BinKey(tuple(record["lengths"]), record.get("split", f"bin{number}")): record
        for number, record in enumerate(entry["bins"])
    }


def _have_unequal_steps(entries: Iterable[Record]) -> bool:
    return len({steps for entry in entries for steps in entry.get("steps", ())}) > 1


@dataclasses.dataclass(frozen=True)
class ScoreTable:
    """A table with a row for each language and a column for each model.

    Attributes:
        entries: One for each cell, as `entries.py` makes them.
        score: A key of `SCORES`.
        bin_number: The bin that the cells show, counted from 0 by length. If it is None, a cell is
            the mean over the bins that its whole row has, apart from the shortest.
    """

    entries: Sequence[Record]
    score: str
    bin_number: int | None

    # The rows and the columns.

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(map(name_of, self.entries)))

    @property
    def classes(self) -> dict[str, list[str]]:
        """The languages of each class, with the lowest class first."""
        class_by_lang: dict[str, str] = {}
        for entry in self.entries:
            class_by_lang.setdefault(entry["lang"], entry["class"])
        classes: dict[str, list[str]] = {kind: [] for kind in CLASSES}
        for lang, kind in class_by_lang.items():
            classes.setdefault(kind, []).append(lang)
        return {kind: langs for kind, langs in classes.items() if langs}

    @property
    def langs(self) -> list[str]:
        return [lang for langs in self.classes.values() for lang in langs]

    def row(self, lang: str) -> dict[str, Record]:
        """Returns the entries on one language, by the names of their models."""
        return {name_of(entry): entry for entry in self.entries if entry["lang"] == lang}

    # The scores.

    def cell(self, entry: Record) -> Cell | None:
        """Returns an entry's score, or None if it lacks the score or the bins of its row."""
        by_bin = [self.samples(record) for record in self._shown_bins(entry)]
        if not all(by_bin):
            return None
        by_seed = [statistics.fmean(scores) for scores in zip(*by_bin, strict=True)]
        return (
            Cell(statistics.fmean(by_seed), by_seed, SCORES[self.score].least) if by_seed else None
        )

    def samples(self, record: Record) -> list[float]:
        """Returns the seeds' scores on one bin of an entry, or none if it lacks the score."""
        return record.get(self.score, {}).get("samples", [])

    def with_what_is_shown(self, entry: Record) -> Record:
        """Adds `in_table` to each of an entry's bins, and `unequal_steps` to the entry."""
        shown = self._shown_keys(entry["lang"])
        bins = [record | {"in_table": key in shown} for key, record in _bins_by_key(entry).items()]
        return entry | {"bins": bins, "unequal_steps": self._has_unequal_steps(entry["lang"])}

    def summary(self, model: str) -> Record:
        """Sets one model beside the best of the others, its *rival*, on each language.

        Returns:
            The `model`, and the lists `ahead`, `behind` and `level`, with a record for each
            language. Scores within MARGIN of each other are level.
        """
        summary: Record = {"model": model, "ahead": [], "behind": [], "level": []}
        sign = SCORES[self.score].sign
        for lang in self.langs:
            entries = self.row(lang)
            cells = {name: cell for name, entry in entries.items() if (cell := self.cell(entry))}
            model_cell = cells.pop(model, None)
            if model_cell is None or not cells:
                continue
            rival, rival_cell = max(cells.items(), key=lambda item: sign * item[1].mean)
            lower, higher = sorted([model_cell, rival_cell])
            record = {
                "lang": lang,
                "score": model_cell.mean,
                "rival": rival,
                "rival_score": rival_cell.mean,
                "seeds_overlap": min(higher.samples) <= max(lower.samples),
                "unequal_steps": _have_unequal_steps([entries[model], entries[rival]]),
            }
            lead = sign * (model_cell.mean - rival_cell.mean)
            if lead > MARGIN:
                summary["ahead"].append(record)
            elif lead < -MARGIN:
                summary["behind"].append(record)
            else:
                summary["level"].append(record)
        return summary

    def _row_keys(self, lang: str) -> tuple[list[_BinKey], list[_BinKey]]:
        """Returns the bins that any entry of a row has, and those that all have, shortest first."""
        by_entry = [_bins_by_key(entry) for entry in self.row(lang).values() if entry["bins"]]
        keys = dict.fromkeys(key for bins in by_entry for key in bins)
        ordered = sorted(keys, key=lambda key: key.lengths[::-1])
        return ordered, [key for key in ordered if all(key in bins for bins in by_entry)]

    def _shown_keys(self, lang: str) -> list[_BinKey]:
        """Chooses the bins for a whole row, since means over different bins cannot be compared."""
        every, common = self._row_keys(lang)
        if self.bin_number is None:
            return common[1:] or common
        return every[self.bin_number : self.bin_number + 1]

    def _shown_bins(self, entry: Record) -> list[Record]:
        bins = _bins_by_key(entry)
        return [bins[key] for key in self._shown_keys(entry["lang"]) if key in bins]

    # The text of the table.

    def blocks(self) -> Iterator[Block]:
        """Cuts the table into blocks that fit a page, with about equally many models in each."""
        count = math.ceil(len(self.models) / _MODELS_PER_BLOCK)
        size = math.ceil(len(self.models) / count)
        for first in range(0, len(self.models), size):
            whole = self.as_text(self.models[first : first + size])
            for start in range(0, len(whole.rows), _ROWS_PER_BLOCK):
                yield Block(whole.headings, whole.rows[start : start + _ROWS_PER_BLOCK])

    def as_text(self, models: Sequence[str]) -> Block:
        """Returns every row of the table, with the columns of these models."""
        headings = ["language", "constant", *models]
        rows = [["parameters", "", *map(self._parameters_text, models)]]
        for kind, langs in self.classes.items():
            rows.append([kind])
            for lang in langs:
                entries = self.row(lang)
                name = f"{lang} (seen)" if self._is_seen(lang) else lang
                cells = [self._cell_text(entries.get(model)) for model in models]
                constant = self._constant_text(lang) if self.score == "accuracy" else ""
                rows.append([name, constant, *cells])
        if self.score != "accuracy":  # A constant output's score is known only as exact match.
            for row in (headings, *rows):
                del row[1:2]
        return Block(headings, rows)

    def _cell_text(self, entry: Record | None) -> str:
        if entry and entry["skipped"]:
            return "n/a"
        if not entry or not (cell := self.cell(entry)):
            return "-"
        return with_remarks(str(cell), self._remarks(entry))

    def _constant_text(self, lang: str) -> str:
        bins = next(filter(None, map(self._shown_bins, self.row(lang).values())), [])
        return percent(statistics.fmean(record["constant"] for record in bins) if bins else None)

    def _parameters_text(self, model: str) -> str:
        """Returns a model's size. It is a range if the size depends on the language."""
        entries = (entry for entry in self.entries if name_of(entry) == model)
        counts = [entry["params"] for entry in entries if entry["params"]]
        if not counts:
            return "-"
        ends = (min(counts), max(counts))
        texts = (f"{count / 1000:,.1f}k" if count >= 1000 else str(count) for count in ends)
        return " to ".join(dict.fromkeys(texts))

    # What the reader is warned of.

    def cautions(self, lang: str) -> list[str]:
        """Names what a reader of this row must know, such as "unequal steps" or "diverged"."""
        entries = self.row(lang).values()
        statuses = {status for entry in entries for status in entry.get("statuses", ())}
        cautions = ["unequal steps"] if self._has_unequal_steps(lang) else []
        cautions += [text for status, text in ENDINGS.items() if status in statuses]
        if any(record.get("not_finite") for entry in entries for record in entry["bins"]):
            cautions.append("not finite")
        return cautions

    @property
    def legend(self) -> str:
        """The caption, which explains the score and each mark that occurs in the table."""
        if self.bin_number is None:
            where = "the mean of the bins after the shortest"
        else:
            where = f"on bin {self.bin_number}, counted from 0 by length"
        notes = [
            f"Percent {SCORES[self.score].title}, {where}: the mean over seeds, with its 95% "
            "interval. Settings and epochs are chosen on validation alone."
        ]
        if self.score == "accuracy":
            notes.append("constant: the best output that never changes.")
        if any(entry["skipped"] for entry in self.entries):
            notes.append("n/a: the model cannot take the task.")
        if any(not self.samples(record) for entry in self.entries for record in entry["bins"]):
            notes.append("-: the run was stored without this score, or its task has none.")
        if any(entry["stored"] for entry in self.entries):
            notes.append(f"{STORED}: a stored baseline.")
        if any(map(self._is_seen, self.langs)):
            notes.append("(seen): some test strings may be training strings.")
        cautions = {caution for lang in self.langs for caution in self.cautions(lang)}
        notes += [text for caution, text in _EXPLANATIONS.items() if caution in cautions]
        if self.bin_number is None and (left_out := ", ".join(self._left_out_bins())):
            notes.append(
                f"These bins are left out, because not every model was scored on them: {left_out}."
            )
        return " ".join(notes)

    def _left_out_bins(self) -> list[str]:
        left_out = []
        for lang in self.langs:
            every, common = self._row_keys(lang)
            left_out += [f"{window(key.lengths)} of {lang}" for key in every if key not in common]
        return list(dict.fromkeys(left_out))

    def _remarks(self, entry: Record) -> list[str]:
        """Returns what stands beside one cell's score, such as "1 of 3 diverged"."""
        remarks, steps, statuses = [], entry.get("steps"), entry.get("statuses", [])
        if steps and self._has_unequal_steps(entry["lang"]):
            ends = dict.fromkeys(f"{count:,}" for count in (min(steps), max(steps)))
            remarks.append(f"{' to '.join(ends)} steps")
        for status, text in ENDINGS.items():
            if status in statuses:
                remarks.append(f"{statuses.count(status)} of {len(statuses)} {text}")
        shares = [record.get("not_finite") or 0.0 for record in self._shown_bins(entry)]
        return remarks + not_finite_remark(statistics.fmean(shares))

    def _has_unequal_steps(self, lang: str) -> bool:
        return _have_unequal_steps(self.row(lang).values())

    def _is_seen(self, lang: str) -> bool:
        """Says whether any test string that the row shows may be a training string."""
        entries = self.row(lang).values()
        return any(record["shared"] for entry in entries for record in self._shown_bins(entry))


def sentences(summary: Record) -> list[str]:
    """Puts what `ScoreTable.summary` returns into words."""
    model = summary["model"]
    if not any(summary[key] for key in ("ahead", "behind", "level")):
        return [f"{model} has no other model to be compared with."]
    ahead, behind = ("; ".join(map(_against_rival, summary[key])) for key in ("ahead", "behind"))
    lines = [
        f"{model} is ahead of all the others on {ahead or 'no task'}.",
        f"It is behind the best of them on {behind or 'no task'}.",
    ]
    if level := ", ".join(record["lang"] for record in summary["level"]):
        lines.append(f"It is within {100 * MARGIN:.0f} points of the best on {level}.")
    return lines


def _against_rival(record: Record) -> str:
    score, rival_score = percent(record["score"]), percent(record["rival_score"])
    text = f"{score} against {rival_score} for {record['rival']}"
    if record["seeds_overlap"]:
        text += ", but the seeds overlap"
    if record["unequal_steps"]:
        text += ", after unequal steps"
    return f"{record['lang']} ({text})"
