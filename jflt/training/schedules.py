"""How the learning rate changes with the step. JAX is imported only when one is computed."""

import dataclasses
from typing import Any

DECAYING = ("cosine", "linear")  # These fall to 0, and so depend on the length of the run.
SCHEDULES = ("constant", *DECAYING, "inverse_sqrt")
DEFAULT_WARMUP = {"inverse_sqrt": 4_000}  # This is that of Vaswani et al. (2017).


@dataclasses.dataclass(frozen=True)
class Schedule:
    name: str = "constant"
    warmup: int = 0  # The rate first rises linearly, over so many steps.
    steps: int | None = None  # A decaying one reaches 0 after so many, the warm-up's included.

    def rate(self, peak: Any, step: Any) -> Any:
        """Steps count from 0."""
        import jax.numpy as jnp
        import optax

        if self.warmup:
            peak = peak * jnp.minimum(1, (step + 1) / self.warmup)
        if self.name == "inverse_sqrt":
            return peak * jnp.sqrt(jnp.minimum(1, self.warmup / (step + 1)))
        if not self.steps:
            return peak
        length, since = max(1, self.steps - self.warmup), jnp.maximum(0, step - self.warmup)
        if self.name == "linear":
            return peak * optax.linear_schedule(1.0, 0.0, length)(since)
        return peak * optax.cosine_decay_schedule(1.0, length)(since)
