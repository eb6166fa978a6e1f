"""The kernel on the models of later papers: wide ones, and those that draw random numbers."""

from typing import Any

import torch

from experiments.benchmark.baseline import Baseline
from experiments.benchmark.measured import Measured, milliseconds, times
from experiments.benchmark.speed import fma_peak
from experiments.benchmark.subject import NARROW_TO_WIDE, Subject, label
from experiments.benchmark.timing import Work, race

_DRAWS: dict[str, dict[str, Any]] = {
    "sin": {},
    "random": {"pos": "random"},
    "sin, dropout": {"model_args": "dropout=0.1"},
}
_TORCH_STEPS = 20


def measure() -> Measured:
    torch.set_num_threads(1)
    peak = fma_peak()
    tables = {
        "width": [_row(shape, peak) for shape in NARROW_TO_WIDE],
        "randomness": _draws_rows(NARROW_TO_WIDE[1]),
    }
    return Measured(tables, pytorch=str(torch.__version__), peak_billions=round(peak / 1e9))


def _row(shape: dict[str, Any], peak: float) -> dict[str, str]:
    torch.compiler.reset()
    settings: dict[str, Any] = shape | {"engine": "fused", "test_size": 20}
    unplaced: dict[str, Any] = settings | {"pos": "none"}
    subject, plain = Subject(**settings), Subject(**unplaced)
    variants = ("eager", "compiled")
    rivals: dict[str, Work] = {v: Baseline(plain, v).training(_TORCH_STEPS) for v in variants}
    seconds = race(rivals | {"fused": subject.train}, 3)
    best = min(variants, key=seconds.__getitem__)
    pytorch, fused = seconds[best] / _TORCH_STEPS, seconds["fused"] / subject.steps
    return {
        "model": label(shape),
        "PyTorch": f"{milliseconds(pytorch)} {best}",
        "fused": milliseconds(fused),
        "gain over PyTorch": times(pytorch / fused),
        "share of peak": f"{subject.multiply_adds() / fused / peak:.0%}",
    }


def _draws_rows(shape: dict[str, Any]) -> list[dict[str, str]]:
    subjects = {
        name: Subject(**shape | changes, engine="fused", test_size=20)
        for name, changes in _DRAWS.items()
    }
    seconds = race({name: subject.train for name, subject in subjects.items()}, 3)
    return [
        {
            "model": name,
            "fused": milliseconds(elapsed / subjects[name].steps),
            "against sin": times(elapsed / seconds["sin"]),
        }
        for name, elapsed in seconds.items()
    ]
