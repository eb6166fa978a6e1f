"""The multi-linear attention of Ma et al. (2019), with the causal mask that their code omits."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from jflt.models.attention.base import Mixer
from jflt.models.layers.dense import EXACT, Dense, Features, per_feature
from jflt.models.layers.initializers import fan_in_uniform, normal
from jflt.models.spec import Lengths


class MultilinearAttention(Mixer):
    """Position i gives the sum, over all j and k up to i, of T[i, j, k] times W[j, k].

    T[i, j, k] is the sum over the features r of g[r] Q[i, r] K[j, r] V[k, r]. It is cubic in the
    length and is never made: the pairs (j, k) are added up as each comes into view.
    """

    cores: int
    lengths: Lengths

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        preset, (width, _, time), longest = self.design.preset, x.shape, self.lengths.longest
        queries, keys, values = (
            Dense(width, preset.query_key_value, False, name=name)(x)
            for name in ("query", "key", "value")
        )
        core = nn.softmax(self.param("cores", normal(1.0), (self.cores, width), width)).mean(axis=0)
        out = self.param("pairs", fan_in_uniform(), (longest, longest, width), longest**2)
        out, up_to = out[:time, :time], jnp.tri(time, dtype=bool)[..., None]
        by_key = jnp.einsum("rbk,jkd->drbj", values, jnp.where(up_to, out, 0), precision=EXACT)
        by_value = jnp.einsum("rbj,jkd->drbk", keys, jnp.where(up_to, 0, out), precision=EXACT)
        pairs = jnp.cumsum(by_key * keys[None] + by_value * values[None], axis=-1)
        output = (pairs * (per_feature(core, x) * queries)[None]).sum(axis=1)
        self.sow("intermediates", "attention_output", output)
        return output
