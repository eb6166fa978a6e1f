"""Average attention, which has no queries or keys."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from jflt.models.attention.base import Mixer
from jflt.models.caching import running_mean
from jflt.models.layers.dense import Dense, Features, feed_forward


class AverageAttention(Mixer):
    """An FFN of the mean so far, gated against the position's own input (Zhang et al. 2018)."""

    uses_cache: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        preset = self.design.preset
        mean = running_mean(self, x)
        context = feed_forward(mean, self.design.d_ffn, preset.ffn, preset.activation)
        gates = Dense(2 * len(x), preset.ffn, name="gates")(jnp.concatenate([x, context]))
        for_input, for_context = jnp.split(nn.sigmoid(gates), 2)
        output = for_input * x + for_context * context
        self.sow("intermediates", "attention_output", output)
        return output
