"""Chooses the engine for a model, as `--engine` asks.

The engines are imported only when one is chosen, so that the command line can list their names
without importing JAX.
"""

import logging
import threading
from typing import TYPE_CHECKING

from jflt._base.errors import UsageError
from jflt.tasks.objectives import Objective, Softmax

if TYPE_CHECKING:
    from jflt.engines.engine import Engine
    from jflt.models.model import Model

ENGINES = ("auto", "xla", "fused")

_log = logging.getLogger("jflt")
# The first thread to fall back on XLA takes this and never releases it, so there is one warning.
_first_fallback = threading.Lock()


def choose_engine(wanted: str, model: "Model", objective: Objective) -> "Engine":
    """Gives the engine that computes this model with this objective.

    Args:
        wanted: One of `ENGINES`. With "auto", the fused kernel is used if it covers the model,
            there is no accelerator, and neither the vocabulary nor the softmax is wide. If the
            kernel cannot be built, XLA is used, with a warning.
        model: The Flax module.
        objective: The loss, and the rule that says which outputs are right.

    Raises:
        UsageError: If "fused" is wanted, but does not cover the model or cannot be built.
    """
    import jax

    from jflt.engines.fused.descriptions import covers
    from jflt.engines.fused.engine import LIBRARY, FusedEngine
    from jflt.engines.rounds import RoundsEngine
    from jflt.engines.xla import TorchEngine, XlaEngine
    from jflt.models.layers.dense import WIDEST_ONE_HOT

    if model.calls_pytorch and wanted != "fused":
        return TorchEngine(model, objective)
    own_engines = {"rounds": RoundsEngine}  # A model names one of these as its `own_engine`.
    if model.own_engine and wanted != "fused":
        return own_engines[model.own_engine](model, objective)
    is_covered = covers(model, objective)
    if wanted == "xla":
        return XlaEngine(model, objective)
    # The kernel writes out one-hot tokens and all logits, which XLA avoids where they are wide.
    is_wide = model.vocabulary > WIDEST_ONE_HOT or objective == Softmax(is_wide=True)
    if wanted == "auto" and (not is_covered or is_wide or jax.default_backend() != "cpu"):
        return XlaEngine(model, objective)
    obstacle = LIBRARY.load_failure() if is_covered else "it does not cover this model"
    if obstacle is None:
        return FusedEngine(model, objective)
    if wanted == "fused":
        raise UsageError(f"the fused engine is unavailable: {obstacle}. Use --engine=xla.")
    if _first_fallback.acquire(blocking=False):
        _log.warning("Using XLA, which is slower. The fused kernel is unavailable: %s.", obstacle)
    return XlaEngine(model, objective)
