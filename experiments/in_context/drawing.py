"""Measures the share of a training step that drawing its batch takes, for each built-in token task.

    python -m experiments.in_context.drawing

Each task has its default parameters and length. Drawing includes encoding and padding, and a step
is the loss and its gradient. Both are CPU times, so a busy machine changes them little.
"""

import json
import time

import jax

import jflt
from experiments import records
from jflt.data.fresh import Fresh
from jflt.languages.catalogue import TOKEN_TASKS
from jflt.models.parameters import initial_weights
from jflt.runs.experiment import resolve
from jflt.tasks.task import Batch

FILE = records.RESULTS / "in-context" / "drawing.json"
_STEPS = 5


def milliseconds(name: str) -> dict[str, float]:
    """Gives the time to draw one batch of 32, and to compute its gradient."""
    experiment = resolve(
        jflt.Config(name, steps=1, test_size=1, layers=2, d_model=32, pos="relative")
    )
    assert experiment.recipe.draws is not None
    source, engine = Fresh(experiment.dataset(), experiment.recipe.draws, 1), experiment.engine()
    start = time.process_time()
    block = source.block(0)
    drawing = (time.process_time() - start) / source.steps_per_block

    step, weights = jax.jit(engine.loss_and_gradient), initial_weights(engine.model, 0)
    first, *timed = ([Batch(*(array[number] for array in block))] for number in range(_STEPS + 1))
    jax.block_until_ready(step(weights, first))  # This compiles it.
    start = time.process_time()
    jax.block_until_ready([step(weights, batch) for batch in timed])
    stepping = (time.process_time() - start) / _STEPS
    return {"drawing": round(1e3 * drawing, 3), "step": round(1e3 * stepping, 3)}


if __name__ == "__main__":
    names = [name for name in TOKEN_TASKS if name.startswith(("mqar", "mad-", "regbench"))]
    FILE.parent.mkdir(exist_ok=True)
    FILE.write_text(json.dumps({name: milliseconds(name) for name in names}, indent=1) + "\n")
