"""The random draws of a training step, made so that the kernel gets those of the Flax module.

A step may draw dropout masks, and random positions or offsets. Flax derives each key from the path
of the module that asks for it, so the functions here ask from the same paths. They must change if
the Transformer's modules are renamed.
"""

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
    """Runs a positional scheme on zeros, and so gives what it adds: [rows * time, width].

    The scheme has the name that it has in the Transformer, since its draws depend on that.
    """

    scheme: Part[Scheme]

    @nn.compact
    def __call__(self, width: int, shape: tuple[int, ...], train: bool) -> jax.Array:
        added = self.scheme(name="positions").on_input(jnp.zeros((width, *shape)), train)
        return added.reshape(width, -1).T


def positions_for(model: Any, shape: tuple[int, ...], rngs: dict | None) -> tuple[Any, Any]:
    """Draws the positions of a Transformer whose scheme is random, or has random offsets.

    Args:
        model: The Transformer.
        shape: The batch's [rows, time].
        rngs: Flax's random streams in training, and None otherwise.

    Returns:
        A table [entries, width], and for each of the `rows * time` tokens the entry that is added
        to it. If positions are learned, the table is empty, and the entries are the learned ones.
    """
    draw = functools.partial(_Drawn(model.scheme).apply, shape=shape, train=bool(rngs), rngs=rngs)
    if model.scheme.module is not absolute.Learned:
        return draw({}, model.d_model), np.arange(math.prod(shape), dtype=np.int32)
    # If each row of the learned table holds its own number, the scheme adds the numbers it drew.
    numbered = {"table": jnp.arange(model.max_length, dtype=jnp.float32)[:, None]}
    rows = draw({"params": {"positions": numbered}}, 1)
    return np.zeros((0, model.d_model), np.float32), jnp.asarray(rows, jnp.int32).ravel()


def dropout_keys(model: Any, rngs: dict | None) -> jax.Array | np.ndarray:
    """Gives the key of each `nn.Dropout`: the input's, and then two for each layer.

    The result is uint32 [1 + 2 * layers, 2]. It is empty unless the model trains with dropout.
    """
    rate = getattr(model, "dropout", 0)
    if not (rngs and rate):
        return np.zeros((0, 2), np.uint32)

    def keys(root: flax.core.Scope) -> jax.Array:
        layers = [root.push(f"layer{number}") for number in range(model.layers)]
        sites = [root.push("Dropout_0")]
        sites += [layer.push(f"Dropout_{site}") for layer in layers for site in range(2)]
        return jnp.stack([jax.random.key_data(site.make_rng("dropout")) for site in sites])

    return flax.core.apply(keys)({}, rngs=rngs)


def kernel_draws_as_jax_does() -> bool:
    """Says whether JAX has its default generator, which the kernel copies for dropout's masks."""
    settings = jax.config.values
    return (
        settings["jax_default_prng_impl"] == "threefry2x32"
        and settings.get("jax_threefry_partitionable", True)
        and not settings["jax_enable_x64"]
    )
