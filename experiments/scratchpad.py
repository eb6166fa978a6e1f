"""Trains a Transformer on parity with and without a scratchpad, for docs/results/scratchpad.md.

It goes on from the stored runs, and then replaces that page's table and figure.
"""

import re
import statistics
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import jflt
from experiments import members, pages, records, training
from jflt._base import drawing
from jflt._base.parsing import Record
from jflt._base.tables import markdown

PAGE = "results/scratchpad.md"
_STEPS = 3_000
_BITS = (10, 20, 40)
_SHARED: dict[str, Any] = {
    "model": "transformer",
    "layers": 2,
    "d_model": 32,
    "heads": 4,
    "model_args": "pre_norm=true",
    "optimizer": "adam",
    "schedule": "cosine",
    "warmup": 100,
    "clip": 1,
    "seeds": "0-2",
    "test_size": 500,
}


class Key(NamedTuple):
    """One row of the table. `bits` is the most bits in a training input."""

    lang: str
    hints: bool
    bits: int
    scratchpad: bool
    steps: int


def _key(bits: int, scratchpad: bool, hints: bool = False, steps: int = _STEPS) -> Key:
    return Key("scratchpad-parity", hints, bits, scratchpad, steps)


RUNS = (
    *(_key(bits, scratchpad) for bits in _BITS for scratchpad in (True, False)),
    # A scratchpad makes a row about 1.6 times as long, so this run reads more tokens than its pair.
    # It also tries a lower learning rate, as runs without a scratchpad prefer the lower of the two.
    _key(40, scratchpad=False, steps=2 * _STEPS),
    *(_key(16, scratchpad, hints=True) for scratchpad in (True, False)),
)


def config_of(key: Key) -> jflt.Config:
    """The first bin is the longer half of the training lengths, and the second the next ten."""
    per_bit = 2 if key.hints else 1
    longest = per_bit * key.bits
    settings: dict[str, Any] = {
        "lang_args": {"scratchpad": key.scratchpad, "hints": key.hints},
        "pos": "learned" if key.hints else "none",
        "lr": "0.001,0.003" if key.steps == _STEPS else "0.0003,0.001,0.003",
        "train_lengths": (per_bit, longest),
        "bins": ((longest // 2 + 1, longest), (longest + 1, longest + 10 * per_bit)),
        "steps": key.steps,
        "eval_every": key.steps // 3,
    }
    return jflt.Config(key.lang, **_SHARED, **settings)


def table(results: dict[Key, Record]) -> str:
    """Has a row for each run, at the learning rate that did best on validation."""
    rows = []
    for key in sorted(results):
        chosen = members.at_best_rate(results[key]["members"])
        cells = []
        for accuracies in zip(*(member["selected"] for member in chosen), strict=True):
            seeds = ", ".join(f"{100 * accuracy:.1f}" for accuracy in accuracies)
            cells.append(f"{100 * statistics.fmean(accuracies):.1f} ({seeds})")
        options = ("yes" if is_on else "no" for is_on in (key.hints, key.scratchpad))
        rows.append([f"1-{key.bits}", *options, f"{key.steps:,}", chosen[0]["lr"], *cells])
    headings = "Bits in training", "Index hints", "Scratchpad", "Steps", "Learning rate"
    return markdown([*headings, "Training lengths", "Next ten lengths"], rows)


def figure(results: dict[Key, Record]) -> Figure:
    """Draws the runs without hints that have the usual number of steps."""
    drawn, panels = drawing.panels(2, 2, (3.5, 2.8), sharey=True)
    titles = "at the longer half of the training lengths", "at the next ten lengths"
    for bin_number, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for scratchpad, colour in zip((True, False), drawing.COLOURS, strict=False):
            runs = (results[_key(bits, scratchpad)]["members"] for bits in _BITS)
            by_bits = [[m["selected"][bin_number] for m in members.at_best_rate(r)] for r in runs]
            label = "with a scratchpad" if scratchpad else "without"
            pages.draw_seeds(axes, 100 * np.transpose(by_bits), colour, label)
        axes.axhline(50, color="0.6", linestyle=":", label="chance")
        axes.set_xticks(range(len(_BITS)), map(str, _BITS))
        axes.set(title=title, xlabel="most bits in training", ylim=(40, 102))
    panels[0].set(ylabel="right answers, %")
    drawn.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return drawn


def main() -> None:
    flags = training.parser("scratchpad", __doc__).parse_args()
    root = flags.results or records.RESULTS
    folder = root / "scratchpad"
    for key in () if flags.report_only else RUNS:
        training.train(folder, {key: config_of(key)}, members.of_ensemble, flags.workers)
    results = records.load(folder, Key)
    if results.keys() != set(RUNS):
        raise SystemExit(f"{folder} lacks some of the runs. Leave out --report_only to train them.")
    text = (records.DOCS / PAGE).read_text()
    page = re.sub(r"(?m)(^\|.*\n)+", lambda _: f"{table(results)}\n", text, count=1)
    pages.write(root, {"scratchpad.md": page}, {"scratchpad": lambda: figure(results)})


if __name__ == "__main__":
    main()
