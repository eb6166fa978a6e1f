"""Training and scoring on one core: both engines against PyTorch."""

import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.benchmark.baseline import Baseline
from experiments.benchmark.measured import Measured, milliseconds, times
from experiments.benchmark.subject import LSTMS, TRANSFORMERS, Subject, label
from experiments.benchmark.timing import Work, race
from jflt._base.native.build import SHARED_HEADERS

_TORCH_STEPS = 60

Seconds = dict[str, float]


def measure() -> Measured:
    torch.set_num_threads(1)
    peak = fma_peak()
    steps, scoring, epochs, schemes = {}, {}, {}, []
    for shape in [*TRANSFORMERS, *LSTMS]:
        name = label(shape)
        steps[name], scoring[name], per_epoch = _race_shape(shape)
        if shape in TRANSFORMERS:
            schemes.append(_schemes_row(shape, steps[name], peak))
        epochs[name] = {who: per_epoch * steps[name][who] + scoring[name][who] for who in _RIVALS}
    with_sin = (
        steps[label(transformer)]["torch"] / steps[label(transformer)]["sin"]
        for transformer in TRANSFORMERS
    )
    mean = times(statistics.geometric_mean(with_sin))
    schemes.append({"model": "geometric mean", "PyTorch / sin": mean})
    tables = {
        "step": _ratio_rows(steps),
        "scoring": _ratio_rows(scoring),
        "epoch": _ratio_rows(epochs),
        "schemes": schemes,
    }
    return Measured(tables, pytorch=str(torch.__version__), peak_billions=round(peak / 1e9))


_RIVALS = ("torch", "xla", "fused")
_OTHERS: dict[str, dict[str, Any]] = {
    "sin": {"pos": "sin"},
    "relative": {"pos": "relative"},
    "bare": {"model": "bare"},
}


def _race_shape(shape: dict[str, Any]) -> tuple[Seconds, Seconds, int]:
    torch.compiler.reset()
    subjects = {engine: Subject(engine=engine, **shape) for engine in ("xla", "fused")}
    variants = ["eager", "compiled", "packed"] if shape in LSTMS else ["eager", "compiled"]
    baselines = {variant: Baseline(subjects["xla"], variant) for variant in variants}
    scorers: dict[str, Work] = {name: subject.score for name, subject in subjects.items()}
    scorers |= {name: baseline.scoring() for name, baseline in baselines.items()}
    for baseline in baselines.values():
        for subject in subjects.values():
            np.testing.assert_allclose(baseline.scoring()()[0], subject.total_loss(), rtol=1e-4)
    scoring = race(scorers)

    if shape in TRANSFORMERS:
        subjects |= {
            name: Subject(engine="fused", **shape | other) for name, other in _OTHERS.items()
        }
    trainers: dict[str, Work] = {name: subject.train for name, subject in subjects.items()}
    trainers |= {name: baseline.training(_TORCH_STEPS) for name, baseline in baselines.items()}
    per_epoch = subjects["xla"].steps
    steps = {
        name: time / (_TORCH_STEPS if name in variants else per_epoch)
        for name, time in race(trainers).items()
    }
    for seconds in (steps, scoring):
        seconds["torch"] = min(seconds[variant] for variant in variants)
    return steps, scoring, per_epoch


def _ratio_rows(by_shape: dict[str, Seconds]) -> list[dict[str, Any]]:
    rows = []
    for name, seconds in by_shape.items():
        variant = [v for v in ("eager", "compiled", "packed") if seconds.get(v) == seconds["torch"]]
        rows.append(
            {"model": name, "PyTorch": " ".join([milliseconds(seconds["torch"]), *variant])}
            | {"XLA": milliseconds(seconds["xla"]), "fused": milliseconds(seconds["fused"])}
            | _gains([seconds])
        )
    transformers = [by_shape[label(shape)] for shape in TRANSFORMERS]
    return [*rows, {"model": "Transformers, geometric mean"} | _gains(transformers)]


def _gains(shapes: list[Seconds]) -> dict[str, str]:
    return {
        f"{heading} gain": times(statistics.geometric_mean(s["torch"] / s[engine] for s in shapes))
        for heading, engine in (("XLA", "xla"), ("fused", "fused"))
    }


def _schemes_row(shape: dict[str, Any], step: Seconds, peak: float) -> dict[str, Any]:
    products = Subject(**shape).multiply_adds()
    return (
        {"model": label(shape), "none": milliseconds(step["fused"])}
        | {name: milliseconds(step[name]) for name in _OTHERS}
        | {
            "relative / none": times(step["relative"] / step["fused"]),
            "PyTorch / sin": times(step["torch"] / step["sin"]),
            "sin: share of peak": f"{products / step['sin'] / peak:.0%}",
        }
    )


def fma_peak() -> float:
    source = Path(__file__).with_name("fma_peak.cc")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", f"-I{SHARED_HEADERS}"]
        subprocess.run(["c++", *flags, str(source), "-o", f"{folder}/peak"], check=True)
        return float(subprocess.check_output([f"{folder}/peak"]))
