"""The algebra of a large automaton, refusals, and reading ten times the usual file."""

import contextlib
import functools
import tempfile
from pathlib import Path

import jflt
from experiments.benchmark.measured import Measured
from experiments.benchmark.timing import seconds
from jflt.data.files.export import FORMATS, export
from jflt.runs.experiment import resolve


def _large_automaton() -> jflt.Language:
    """Words over 64 symbols that end in one of several words: many states, and dot-depth 1."""
    symbols = [chr(0x100 + number) for number in range(64)]
    words = [
        "".join(symbols[(start + i * i + start * i) % 64] for i in range(14)) for start in range(52)
    ]
    return jflt.language(f"regex:.*({'|'.join(words)})", symbols)


def _refused(name: str) -> None:
    with contextlib.suppress(jflt.UsageError):
        jflt.language(name)
        raise AssertionError(f"{name} was not refused")


def measure() -> Measured:
    found: dict = {}
    describing = seconds(lambda: found.update(jflt.describe(_large_automaton())))
    assert found["dot_depth_at_most_1"] is not None
    times = {"describe": describing}
    times["refuse"] = seconds(lambda: _refused("regex:[ab]*a[ab]{30}"))
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            path = Path(folder) / f"{count}.csv"
            experiment = resolve(jflt.Config("majority", task="classify", train_size=count))
            export(experiment.task, experiment.data, path, FORMATS["csv"])
            times[f"audit {count:,}"] = seconds(functools.partial(jflt.audit, path, "majority"))
    rows = [{"what": what, "seconds": f"{taken:.2f}"} for what, taken in times.items()]
    return Measured({"languages": rows}, states=found["states"], monoid=found["monoid"])
