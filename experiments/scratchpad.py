"""Trains a Transformer on parity with and without a scratchpad, for docs/results/scratchpad.md.

It goes on from the stored runs, and then replaces the table in that page.
"""

import re
import statistics
from typing import Any, NamedTuple

import jflt
from experiments import members, records, training
from jflt._base.parsing import Record
from jflt._base.tables import markdown

PAGE = "results/scratchpad.md"
_STEPS = 3_000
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
    *(_key(bits, scratchpad) for bits in (40, 20, 10) for scratchpad in (True, False)),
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
    headings = "training bits", "hints", "scratchpad", "steps", "rate"
    return markdown([*headings, "longer half of those", "the next ten lengths"], rows)


def main() -> None:
    flags = training.parser("scratchpad", __doc__).parse_args()
    root = flags.results or records.RESULTS
    folder = root / "scratchpad"
    for key in () if flags.report_only else RUNS:
        training.train(folder, {key: config_of(key)}, members.of_ensemble, flags.workers)
    rows = table(records.load(folder, Key))
    print(rows)
    if not flags.results:
        page = records.DOCS / PAGE
        page.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: f"{rows}\n", page.read_text(), count=1))


if __name__ == "__main__":
    main()
