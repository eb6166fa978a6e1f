"""Writes the page of the two studies from their stored runs."""

import json
import statistics
from pathlib import Path

from experiments.in_context.design import PAIRS, Key
from experiments.in_context.drawing import FILE as DRAWING_TIMES
from jflt._base.parsing import Record
from jflt._base.tables import markdown
from jflt.sweeps.aggregate import grouped

_MODELS = {"transformer": "Transformer", "lstm": "LSTM"}


def at_best_rate(record: Record) -> list[Record]:
    """Gives the seeds of the learning rate whose mean validation loss is lowest."""
    return min(grouped(record["members"], ["lr"]), key=lambda same: _mean(same, "validation_loss"))


def _mean(members: list[Record], score: str) -> float:
    return statistics.fmean(member[score] for member in members)


def _cell(record: Record, score: str) -> str:
    """Gives the mean over the seeds in percent, and then the lowest and the highest seed."""
    percents = [100 * member[score] for member in at_best_rate(record)]
    return f"{statistics.fmean(percents):.1f} ({min(percents):.1f} to {max(percents):.1f})"


def _drawing_rows() -> list[list[str]]:
    return [
        [name, f"{ms['drawing']:.2f}", f"{ms['step']:.1f}", f"{ms['drawing'] / ms['step']:.1%}"]
        for name, ms in json.loads(DRAWING_TIMES.read_text()).items()
    ]


def page(results: dict[Key, Record]) -> str:
    """Fills in page.md. A study that lacks some of its runs has dashes there."""

    def cell(lang: str, pairs: int, model: str, score: str) -> str:
        record = results.get(Key(lang, pairs, model))
        return _cell(record, score) if record else "-"

    def mqar_row(pairs: int, steps: str, suffix: str = "") -> list[object]:
        cells = (cell("mqar", pairs, model + suffix, "token_accuracy") for model in _MODELS)
        return [pairs, 4 * pairs, steps, *cells]

    mqar = [*(mqar_row(pairs, "2,000") for pairs in PAIRS), mqar_row(8, "8,000", ", longer")]
    scores = "token_accuracy", "total_variation"
    regbench = [
        [name, *(cell("regbench", 0, model, score) for score in scores)]
        for model, name in _MODELS.items()
    ]
    return (
        Path(__file__)
        .with_name("page.md")
        .read_text()
        .format(
            mqar=markdown(["pairs", "length", "steps", *_MODELS.values()], mqar),
            regbench=markdown(["model", "accuracy", "total variation distance"], regbench),
            drawing=markdown(["task", "drawing, ms", "step, ms", "share"], _drawing_rows()),
            minutes=sum(record["cpu_seconds"] for record in results.values()) / 60,
        )
    )
