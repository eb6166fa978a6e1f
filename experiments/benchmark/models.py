"""What the fused kernel gains over XLA for other schemes, options and models, on one core."""

from typing import Any

import numpy as np

from experiments.benchmark.measured import Measured, times
from experiments.benchmark.subject import Subject
from experiments.benchmark.timing import race

# Each width brings the model nearest in size to the paper's Transformer at width 16.
_MODELS: list[dict[str, Any]] = [
    *({"pos": pos} for pos in ("shaw", "rotary", "alibi", "scalar")),
    {"pos": "random", "model_args": "max_position=4096"},
    {"pos": "sin", "model_args": "max_offset=2000"},
    {"model_args": "log_length=true"},
    {"model_args": "pre_norm=true"},
    {"model": "tp"},
    {"model": "gru", "d_model": 21},
    {"model": "rnn", "d_model": 37},
    {"model": "ssm", "d_model": 26},
]


def measure() -> Measured:
    return Measured({"models": list(map(_row, _MODELS))})


def _row(model: dict[str, Any]) -> dict[str, str]:
    name = " ".join(f"{setting}={value}" for setting, value in model.items())
    settings: dict[str, Any] = model | {"layers": 2, "test_size": 20}
    xla, fused = (Subject(engine=engine, **settings) for engine in ("xla", "fused"))
    np.testing.assert_allclose(fused.total_loss(), xla.total_loss(), rtol=1e-4)
    epoch = race({"XLA": xla.train, "fused": fused.train}, 3)
    steps = {engine: f"{seconds / xla.steps * 1e3:.3g}" for engine, seconds in epoch.items()}
    return {"model": name} | steps | {"gain": times(epoch["XLA"] / epoch["fused"])}
