"""Checks jflt on an accelerator: each model against the CPU, a kill and resume, the benchmark."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jflt
from jflt.engines.xla import XlaEngine
from jflt.models.catalogue import MODELS
from jflt.models.parameters import initial_parameters
from jflt.runs.experiment import resolve
from jflt.runs.storage import files
from jflt.tasks.rows import Visibility

_TOLERANCE = 1e-3  # of the largest entry of the gradient
_SMALL: dict[str, Any] = {"train_lengths": "2-12", "bins": "2-12", "train_size": 64, "test_size": 8}
_KILLED = "import jflt.main, jflt.runs.job; jflt.runs.job.SAVE_SECONDS = 0; jflt.main.main()"


def disagreement(model: str, device: Any) -> float:
    """Gives the largest relative difference from the CPU, in the loss or the gradient."""
    is_causal = Visibility.CAUSAL in MODELS[model].offers
    task: dict[str, Any] = {} if is_causal else {"answer": "slots", "pos": "sin"}
    lang = "dyck-1" if is_causal else "chomsky-reverse-string"
    experiment = resolve(jflt.Config(lang, model=model, d_model=8, layers=2, **_SMALL | task))
    step = jax.jit(
        XlaEngine(experiment.module(), experiment.task.outputs.objective).loss_and_gradient
    )
    inputs = initial_parameters(experiment.module(), 0), [experiment.dataset().training.batch]
    there, here = (
        jax.device_get(step(*jax.device_put(inputs, target)))
        for target in (device, jax.devices("cpu")[0])
    )
    return float(
        np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in zip(there, here, strict=True)])
    )


def resuming_error(folder: Path, epochs: int) -> float:
    """Kills a run after its first save, and gives its losses' distance from an unbroken one's."""
    flags = [f"--{name}={value}" for name, value in _SMALL.items()]
    flags += ["--lang=dyck-1", "--engine=xla", "--seeds=0-3", "--optimizer=sgd", "--json"]
    command = [sys.executable, "-c", _KILLED, *flags]
    broken = [*command, f"--out={folder / 'broken'}"]
    with subprocess.Popen([*broken, "--epochs=100000"], stderr=subprocess.DEVNULL) as process:
        while not (folder / "broken" / files.RESULT).exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    done = max(member["epochs"] for member in jflt.restore(folder / "broken").result["members"])
    losses = []
    for arguments in (broken, [*command, f"--out={folder / 'whole'}"]):
        printed = subprocess.run(
            [*arguments, f"--epochs={done + epochs}"], capture_output=True, check=True
        )
        losses.append([member["train_loss"] for member in json.loads(printed.stdout)["members"]])
    return float(np.abs(np.diff(losses, axis=0)).max() / np.max(losses))


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.gpu_check", description=__doc__)
    parser.add_argument("--model", choices=MODELS, action="append", help="only this one")
    parser.add_argument("--rehearse", action="store_true", help="on CPU devices, without timing")
    flags = parser.parse_args()
    if (device := jax.devices()[-1]).platform == "cpu" and not flags.rehearse:
        raise SystemExit("JAX finds no accelerator; see BUILD.md, or give --rehearse.")
    errors = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in [*(flags.model or MODELS), "kill and resume"]:
            errors[name] = (
                disagreement(name, device) if name in MODELS else resuming_error(Path(folder), 3)
            )
            print(f"{name}: {errors[name]:.1e}", flush=True)
    if failed := [name for name, error in errors.items() if not error <= _TOLERANCE]:
        raise SystemExit(f"Beyond {_TOLERANCE}: {', '.join(failed)}.")
    if not flags.rehearse:
        subprocess.run(
            [sys.executable, "-m", "experiments.benchmark", "--only=accelerator"], check=True
        )


if __name__ == "__main__":
    main()
