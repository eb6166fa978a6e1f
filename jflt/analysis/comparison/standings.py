"""Arranges entries as languages by models, with one score in each cell."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jflt._base.parsing import Record
from jflt._base.text import not_finite_remark, percent, window, with_remarks
from jflt.analysis.comparison.entries import CLASSES
from jflt.sweeps.aggregate import interval

MARGIN = 0.05  # A model is ahead of another if its mean is higher by more than this.
SCORE_NAMES = {"accuracy": "exact match", "token_accuracy": "token accuracy"}
STORED = "†"
ENDINGS = {"stopped": "stopped early", "stalled": "stalled", "diverged": "diverged"}  # by status
_EXPLANATIONS = {
    "unequal steps": "steps: the models of that row did not train for equally many steps.",
    "stopped early": "stopped early: the early stop, which looks at the test bins, ended a seed.",
    "stalled": "stalled: a seed ended when its validation score no longer improved.",
    "diverged": "diverged: a seed's loss stopped being finite; it counts with its selected epoch.",
    "not finite": "not finite: the percent of strings on which an output was NaN or infinite.",
}
_MODELS_A_BLOCK, _LINES_A_BLOCK = 8, 36  # These fit a terminal, and a printed page.


class Cell(NamedTuple):
    mean: float
    samples: list[float]

    def __str__(self) -> str:
        low, high = interval(self.samples)
        bounds = "" if low is None or high is None else f" [{100 * low:.0f}, {100 * high:.0f}]"
        return percent(self.mean) + bounds


class Block(NamedTuple):
    """A part of the table. A row with one cell is the heading of a class."""

    headings: list[str]
    rows: list[list[str]]


def name_of(entry: Record) -> str:
    return entry["model"] + STORED * entry["stored"]


class _BinKey(NamedTuple):
    """Bins are the same if they have the same lengths and were drawn in the same way."""

    lengths: tuple[int, ...]
    split: str


def _keyed_bins(entry: Record) -> dict[_BinKey, Record]:
    return {
        _BinKey(tuple(own["lengths"]), own.get("split", f"bin{number}")): own
        for number, own in enumerate(entry["bins"])
    }


@dataclasses.dataclass(frozen=True)
class Standings:
    entries: Sequence[Record]
    score: str
    bin_number: int | None  # Without one, a cell is a mean over its row's common bins.

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(map(name_of, self.entries)))

    @property
    def classes(self) -> dict[str, list[str]]:
        """Gives each class's languages, the lowest class first."""
        kinds = {entry["lang"]: entry["class"] for entry in reversed(self.entries)}
        langs = list(dict.fromkeys(entry["lang"] for entry in self.entries))
        order = dict.fromkeys([*CLASSES, *(kinds[lang] for lang in langs)])
        found = {kind: [lang for lang in langs if kinds[lang] == kind] for kind in order}
        return {kind: own for kind, own in found.items() if own}

    @property
    def langs(self) -> list[str]:
        return [lang for own in self.classes.values() for lang in own]

    def on(self, lang: str) -> dict[str, Record]:
        return {name_of(entry): entry for entry in self.entries if entry["lang"] == lang}

    def cell(self, entry: Record) -> Cell | None:
        by_bin = [own[self.score]["samples"] for own in self._bins(entry)]
        samples = [statistics.fmean(own) for own in zip(*by_bin, strict=True)]
        return Cell(statistics.fmean(samples), samples) if samples else None

    def with_what_is_shown(self, entry: Record) -> Record:
        """Adds `in_table` to each of an entry's bins, and `unequal_steps` to the entry."""
        shown = self._shown_bins(entry["lang"])
        bins = [own | {"in_table": key in shown} for key, own in _keyed_bins(entry).items()]
        return entry | {"bins": bins, "unequal_steps": self._has_unequal_steps(entry["lang"])}

    def cautions(self, lang: str) -> list[str]:
        """Names what a reader of this row must know, such as "unequal steps" or "diverged"."""
        entries = self.on(lang).values()
        statuses = {status for entry in entries for status in entry.get("statuses", ())}
        found = ["unequal steps"] if self._has_unequal_steps(lang) else []
        found += [text for status, text in ENDINGS.items() if status in statuses]
        if any(own.get("not_finite") for entry in entries for own in entry["bins"]):
            found.append("not finite")
        return found

    @property
    def legend(self) -> str:
        where = "the mean of the bins after the shortest"
        if self.bin_number is not None:
            where = f"on bin {self.bin_number}, counted from 0 by length"
        cautions = {caution for lang in self.langs for caution in self.cautions(lang)}
        notes = [
            f"Percent {SCORE_NAMES[self.score]}, {where}: the mean over seeds, with its 95% "
            "interval. Settings and epochs are chosen on validation alone.",
            "constant: the best output that never changes." * (self.score == "accuracy"),
            "n/a: the model cannot take the task." * any(e["skipped"] for e in self.entries),
            f"{STORED}: a stored baseline." * any(entry["stored"] for entry in self.entries),
            "(seen): some test strings may be training strings."
            * any(map(self._is_seen, self.langs)),
            *(text for caution, text in _EXPLANATIONS.items() if caution in cautions),
            self._note_on_left_out_bins(),
        ]
        return " ".join(filter(None, notes))

    def blocks(self) -> Iterator[Block]:
        count = -(-len(self.models) // _MODELS_A_BLOCK)
        size = -(-len(self.models) // count)
        for first in range(0, len(self.models), size):
            whole = self.table(self.models[first : first + size])
            for start in range(0, len(whole.rows), _LINES_A_BLOCK):
                yield Block(whole.headings, whole.rows[start : start + _LINES_A_BLOCK])

    def table(self, models: Sequence[str]) -> Block:
        has_constant = self.score == "accuracy"
        rows = [["parameters", *[""] * has_constant, *map(self._parameters, models)]]
        for kind, langs in self.classes.items():
            rows.append([kind])
            for lang in langs:
                entries = self.on(lang)
                cells = [self._text(entries.get(model)) for model in models]
                name = lang + " (seen)" * self._is_seen(lang)
                rows.append([name, *[self._constant(lang)] * has_constant, *cells])
        return Block(["language", *["constant"] * has_constant, *models], rows)

    def summary(self, model: str) -> Record:
        """Lists where the model is ahead of all the others, and behind the best of them."""
        found: Record = {"model": model, "ahead": [], "behind": [], "level": []}
        for lang in self.langs:
            cells = {n: cell for n, e in self.on(lang).items() if (cell := self.cell(e))}
            if (own := cells.pop(model, None)) is None or not cells:
                continue
            rival, best = max(cells.items(), key=lambda item: item[1].mean)
            lead = own.mean - best.mean
            lower, higher = sorted([own, best])
            about = {"lang": lang, "score": own.mean, "rival": rival, "rival_score": best.mean}
            about["seeds_overlap"] = min(higher.samples) <= max(lower.samples)
            pair = self.on(lang)[model], self.on(lang)[rival]
            about["unequal_steps"] = len({n for entry in pair for n in entry.get("steps", ())}) > 1
            found["ahead" if lead > MARGIN else "behind" if lead < -MARGIN else "level"].append(
                about
            )
        return found

    def _row_bins(self, lang: str) -> tuple[list[_BinKey], list[_BinKey]]:
        """Gives the bins that any entry of a row has, and those that all have, shortest first."""
        each = [_keyed_bins(entry) for entry in self.on(lang).values() if entry["bins"]]
        keys = dict.fromkeys(key for bins in each for key in bins)
        ordered = sorted(keys, key=lambda key: key.lengths[::-1])
        return ordered, [key for key in ordered if all(key in bins for bins in each)]

    def _shown_bins(self, lang: str) -> list[_BinKey]:
        """Chooses the bins for a whole row, since means over different bins cannot be compared."""
        every, common = self._row_bins(lang)
        if self.bin_number is None:
            return common[1:] or common
        return every[self.bin_number : self.bin_number + 1]

    def _bins(self, entry: Record) -> list[Record]:
        own = _keyed_bins(entry)
        return [own[key] for key in self._shown_bins(entry["lang"]) if key in own]

    def _note_on_left_out_bins(self) -> str:
        left_out = []
        for lang in self.langs:
            every, common = self._row_bins(lang)
            left_out += [f"{window(key.lengths)} of {lang}" for key in every if key not in common]
        if not left_out or self.bin_number is not None:
            return ""
        listed = ", ".join(dict.fromkeys(left_out))
        return f"These bins are left out, because not every model was scored on them: {listed}."

    def _has_unequal_steps(self, lang: str) -> bool:
        return len({n for entry in self.on(lang).values() for n in entry.get("steps", ())}) > 1

    def _text(self, entry: Record | None) -> str:
        if entry and entry["skipped"]:
            return "n/a"
        if not entry or not (cell := self.cell(entry)):
            return "-"
        return with_remarks(str(cell), self._remarks(entry))

    def _remarks(self, entry: Record) -> list[str]:
        remarks, steps, statuses = [], entry.get("steps"), entry.get("statuses", [])
        if steps and self._has_unequal_steps(entry["lang"]):
            ends = dict.fromkeys(f"{count:,}" for count in (min(steps), max(steps)))
            remarks.append(f"{' to '.join(ends)} steps")
        for status, text in ENDINGS.items():
            if status in statuses:
                remarks.append(f"{statuses.count(status)} of {len(statuses)} {text}")
        shares = [own.get("not_finite") or 0.0 for own in self._bins(entry)]
        return remarks + not_finite_remark(statistics.fmean(shares))

    def _constant(self, lang: str) -> str:
        bins = next(filter(None, map(self._bins, self.on(lang).values())), [])
        return percent(statistics.fmean(own["constant"] for own in bins) if bins else None)

    def _is_seen(self, lang: str) -> bool:
        return any(own["shared"] for entry in self.on(lang).values() for own in self._bins(entry))

    def _parameters(self, model: str) -> str:
        counts = [e["params"] for e in self.entries if name_of(e) == model and e["params"]]
        ends = (min(counts), max(counts)) if counts else ()
        shown = dict.fromkeys(f"{n / 1000:,.1f}k" if n >= 1000 else str(n) for n in ends)
        return " to ".join(shown) or "-"


def sentences(summary: Record) -> list[str]:
    def listed(items: list[Record]) -> str:
        return "; ".join(
            f"{own['lang']} ({percent(own['score'])} against {percent(own['rival_score'])} for "
            f"{own['rival']}{', but the seeds overlap' * own['seeds_overlap']}"
            f"{', after unequal steps' if own['unequal_steps'] else ''})"
            for own in items
        )

    model, level = summary["model"], ", ".join(own["lang"] for own in summary["level"])
    if not any(summary[key] for key in ("ahead", "behind", "level")):
        return [f"{model} has no other model to be compared with."]
    return [
        f"{model} is ahead of all the others on {listed(summary['ahead']) or 'no task'}.",
        f"It is behind the best of them on {listed(summary['behind']) or 'no task'}.",
        *[f"It is within {100 * MARGIN:.0f} points of the best on {level}."] * bool(level),
    ]
