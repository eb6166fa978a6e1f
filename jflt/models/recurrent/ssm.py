"""A diagonal state-space layer."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jflt.models.layers.dense import Dense, Features, LayerNorm
from jflt.models.layers.initializers import PYTORCH_LINEAR, constant
from jflt.models.recurrent.base import Layer, unroll


class DiagonalLayer(Layer):
    """h = a(x) h + b(x) for each feature, gated as in Mamba (Gu and Dao 2023).

    a is exp(-step) in [0, 1], or twice that less one, in [-1, 1] (Grazzi et al. 2025).
    """

    negative_eigenvalues: bool
    uses_cache: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Features) -> Features:
        projected = Dense(4 * self.width, PYTORCH_LINEAR, name="input")(x)
        step, value, gate, skip = jnp.split(projected, 4)
        step = nn.softplus(step)
        kept = jnp.exp(-step)
        eigenvalues = 2 * kept - 1 if self.negative_eigenvalues else kept
        hidden = self._accumulate(eigenvalues, (1 - kept) * value)
        self.sow("intermediates", "eigenvalues", eigenvalues)
        self.sow("intermediates", "hidden", hidden)
        read = Dense(self.width, PYTORCH_LINEAR, name="out")(hidden * nn.silu(gate))
        return LayerNorm(constant(1.0), name="norm")(skip + read)

    def _accumulate(self, a: Features, b: Features) -> Features:
        """Outside training it takes the steps in order, as that is the rounding a proof covers."""
        if self.train:
            return jax.lax.associative_scan(_compose, (a, b), axis=2)[1]
        initial, drives = (jnp.zeros_like(b[..., 0]),), jnp.stack([a, b])
        return unroll(self, lambda h, ab: (ab[0] * h[0] + ab[1],), initial, drives)[0]


def _compose(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
    """Composes two maps h -> a h + b."""
    return later[0] * earlier[0], later[0] * earlier[1] + later[1]
