"""Ensembles of growing size on a GPU, against one PyTorch model on the same GPU."""

import os

import jax
import torch

from experiments.benchmark.baseline import Baseline
from experiments.benchmark.measured import Measured, times
from experiments.benchmark.subject import TRANSFORMERS, Subject, label
from experiments.benchmark.timing import race

_TORCH_STEPS = 100


def measure() -> Measured:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave room for PyTorch
    if jax.default_backend() != "gpu" or not torch.cuda.is_available():
        return Measured({"gpu": []})
    rows = ensemble_rows("cuda", TRANSFORMERS, (1, 16, 64, 256))
    return Measured({"gpu": rows}, device=torch.cuda.get_device_name())


def ensemble_rows(
    device: str,
    shapes: list[dict],
    sizes: tuple[int, ...],
    variants: tuple[str, ...] = ("eager", "compiled"),
) -> list[dict[str, str]]:
    rows = []
    for shape in shapes:
        torch.compiler.reset()
        subjects = {size: Subject(members=size, engine="xla", **shape) for size in sizes}
        rivals = {
            v: Baseline(subjects[sizes[0]], v, device).training(_TORCH_STEPS) for v in variants
        }
        baseline = _TORCH_STEPS / min(race(rivals, 3).values())
        epochs = race({size: subject.train for size, subject in subjects.items()}, 3)
        rates = {size: size * subjects[size].steps / seconds for size, seconds in epochs.items()}
        rows.append(
            {"model": label(shape), "PyTorch": f"{baseline:,.0f}"}
            | {str(size): f"{rate:,.0f}" for size, rate in rates.items()}
            | {f"gain at {sizes[-1]}": times(rates[sizes[-1]] / baseline)}
        )
    return rows
