"""The random draws of a step, which the kernel must share with the Flax module."""

import functools
import math
from typing import Any

import flax.core
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jflt.models.model import Part
from jflt.models.positions import absolute
from jflt.models.positions.base import Scheme


class _Drawn(nn.Module):
    """What the model's scheme adds at each place of a batch. Flax's draws depend on its name."""

    scheme: Part[Scheme]

    @nn.compact
    def __call__(self, width: int, shape: tuple[int, ...], train: bool) -> jax.Array:
        added = self.scheme(name="positions").on_input(jnp.zeros((width, *shape)), train)
        return added.reshape(width, -1).T


def positions_for(model: Any, shape: tuple[int, ...], rngs: dict | None) -> tuple[Any, Any]:
    """Gives a table, and the row of it or of the learned one for each place of a batch."""
    draw = functools.partial(_Drawn(model.scheme).apply, shape=shape, train=bool(rngs), rngs=rngs)
    if model.scheme.module is not absolute.Learned:
        return draw({}, model.d_model), np.arange(math.prod(shape), dtype=np.int32)
    # If each row of the learned table holds its own number, the scheme adds the numbers it drew.
    numbered = {"table": jnp.arange(model.max_length, dtype=jnp.float32)[:, None]}
    rows = draw({"params": {"positions": numbered}}, 1)
    return np.zeros((0, model.d_model), np.float32), jnp.asarray(rows, jnp.int32).ravel()


def dropout_keys(model: Any, rngs: dict | None) -> jax.Array | np.ndarray:
    """Gives the key of each `nn.Dropout` in turn, which follows from its path. Scoring has none."""
    rate = getattr(model, "dropout", 0)
    if not (rngs and rate):
        return np.zeros((0, 2), np.uint32)

    def keys(root: flax.core.Scope) -> jax.Array:
        layers = [root.push(f"layer{n}") for n in range(model.layers)]
        sites = [root.push("Dropout_0")]
        sites += [layer.push(f"Dropout_{n}") for layer in layers for n in range(2)]
        return jnp.stack([jax.random.key_data(site.make_rng("dropout")) for site in sites])

    return flax.core.apply(keys)({}, rngs=rngs)


def kernel_draws_as_jax_does() -> bool:
    """The kernel makes dropout's masks itself, in the way that JAX does by default."""
    settings = jax.config.values
    return (
        settings["jax_default_prng_impl"] == "threefry2x32"
        and settings.get("jax_threefry_partitionable", True)
        and not settings["jax_enable_x64"]
    )
