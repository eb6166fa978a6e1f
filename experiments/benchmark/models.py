"""What the fused kernel gains over XLA for the models beyond the paper's, on one core."""

from typing import Any

import numpy as np

from experiments.benchmark.report import Table, times
from experiments.benchmark.subject import Subject
from experiments.benchmark.timing import race
from experiments.variants.design import MODELS, RECIPE

_SCHEMES = ("shaw", "rotary", "alibi", "scalar", "random", "sin, offset")
_COVERED = (*_SCHEMES, "none, log-length", "none, pre-norm", "tp", "gru", "rnn", "ssm")


def measure() -> list[Table]:
    method = (
        "Milliseconds for a step on 32 `shuffle-2` strings, at the sizes of the "
        "[study](variants.md): two layers and about 4,500 parameters. Median of three turns. The "
        "run first checks that both engines compute the same loss."
    )
    return [Table(title="Beyond the paper's", method=method, rows=list(map(_row, _COVERED)))]


def _row(name: str) -> dict[str, str]:
    settings: dict[str, Any] = MODELS[name] | {"layers": RECIPE["layers"], "test_size": 20}
    xla, fused = (Subject(engine=engine, **settings) for engine in ("xla", "fused"))
    np.testing.assert_allclose(fused.total_loss(), xla.total_loss(), rtol=1e-4)
    epoch = race({"XLA": xla.train, "fused": fused.train}, 3)
    steps = {engine: f"{seconds / xla.steps * 1e3:.3g}" for engine, seconds in epoch.items()}
    return {"model": name} | steps | {"gain": times(epoch["XLA"] / epoch["fused"])}
