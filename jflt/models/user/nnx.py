"""Runs a user's Flax NNX module, which is built anew in each trace and given the run's weights."""

from typing import Any

import flax.linen as nn
import jax
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from jflt.models.user.adapter import Adapter, listed_no_decay


class NnxAdapter(Adapter):
    def _run(self, tokens: Array, lengths: Array, train: bool) -> Array:
        key = self.make_rng("params") if self.is_initializing() else jax.random.key(0)
        noise = self.make_rng("dropout") if train else jax.random.key(1)
        inner = self.module(**dict(self.arguments), rngs=nnx.Rngs(noise, params=key))
        if jax.tree.leaves(nnx.state(inner, nnx.BatchStat)):
            raise ValueError("it keeps batch statistics, and only parameters are stored")
        params = {tuple(map(str, path)): own for path, own in _variables(inner, nnx.Param)}
        if self.is_initializing():
            for name, tree in unflatten_dict({p: own[...] for p, own in params.items()}).items():
                self.put_variable("params", name, tree)
        for path, weights in flatten_dict(self.variables.get("params", {})).items():
            params[path].set_value(weights)
        (inner.train if train else inner.eval)()
        logits = inner(tokens, lengths, train=train)
        for path, sown in _variables(inner, nnx.Intermediate):
            for value in jax.tree.leaves(sown):
                self.sow("intermediates", ".".join(map(str, path)), value)
        return logits

    @nn.nowrap
    def _listed_no_decay(self) -> list[str]:
        names: list[str] = []

        def look() -> None:
            inner = self.module(**dict(self.arguments), rngs=nnx.Rngs(0))
            for path, part in _variables(inner, nnx.Module):
                names.extend(listed_no_decay(part, path))

        jax.eval_shape(look)  # No weights are computed.
        return names


def _variables(module: nnx.Module, kind: type) -> list[tuple[tuple, Any]]:
    return [(path, own) for path, own in nnx.iter_graph(module) if isinstance(own, kind)]
