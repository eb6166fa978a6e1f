"""Chooses the engine for a model. JAX is imported only once one is asked for."""

import logging
import threading
from typing import TYPE_CHECKING

from jflt._base.errors import UsageError
from jflt.tasks.objectives import Objective

if TYPE_CHECKING:
    from jflt.engines.engine import Engine
    from jflt.models.model import Model

ENGINES = ("auto", "xla", "fused")

_log = logging.getLogger("jflt")
_first_fallback = threading.Lock()  # It is never released, so that one thread says it, once.


def choose_engine(wanted: str, model: "Model", objective: Objective) -> "Engine":
    """`auto` is the fused kernel where it applies, unless there is an accelerator."""
    import jax

    from jflt.engines.fused.descriptions import covers
    from jflt.engines.fused.engine import FusedEngine, load_failure
    from jflt.engines.xla import TorchEngine, XlaEngine

    if model.calls_pytorch and wanted != "fused":
        return TorchEngine(model, objective)
    is_covered = covers(model, objective)
    if wanted == "xla" or (
        wanted == "auto" and not (is_covered and jax.default_backend() == "cpu")
    ):
        return XlaEngine(model, objective)
    obstacle = load_failure() if is_covered else "it does not cover this model"
    if obstacle is None:
        return FusedEngine(model, objective)
    if wanted == "fused":
        raise UsageError(f"the fused engine is unavailable: {obstacle}. Use --engine=xla.")
    if _first_fallback.acquire(blocking=False):
        _log.warning("Using XLA, which is slower. The fused kernel is unavailable: %s.", obstacle)
    return XlaEngine(model, objective)
