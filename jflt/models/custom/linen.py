"""The adapter for a custom module in Flax Linen, the library of the built-in models.

A module that has only parameters is called directly. One that also needs other collections, such as
running statistics, has *state*, which is unpacked from the member's vector before each pass and
packed again after it.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from jflt.models.custom.adapter import Adapter, is_direct_submodule, listed_no_decay
from jflt.models.custom.flax_state import Kinds, pack, unpack
from jflt.models.parameters import random_streams


class LinenAdapter(Adapter):
    """Runs a subclass of `flax.linen.Module`."""

    def _run(self, tokens: Array, lengths: Array, train: bool) -> Array:
        if self._state_kinds():
            return self._run_with_state(tokens, lengths, train)
        inner = self.module(**dict(self.arguments))
        nn.share_scope(self, inner)  # This keeps the module's name out of its parameters' names.
        return inner(tokens, lengths, train=train)

    @nn.nowrap
    def _run_with_state(self, tokens: Array, lengths: Array, train: bool) -> Array:
        """Applies the module apart from this one, because its collections have to be unpacked."""
        kinds, inner = self._state_kinds(), self.module(**dict(self.arguments), parent=None)
        if self.is_initializing():
            initial = _initialised(inner, self.make_rng("params"))
            for name, tree in initial["params"].items():
                self.put_variable("params", name, tree)
            self._keep_state(pack(_by_name(initial), kinds))
        state = self._given_state()
        initial = _initialised(inner, jax.random.key(0))  # If only its form is used, XLA drops it.
        values = _by_name(initial) if state is None else unpack(state, kinds)
        given = unflatten_dict(
            {path: values[_name(path)] for path in flatten_dict(initial) if _name(path) in kinds}
        )
        wants_activations = self.is_mutable_collection("intermediates")
        logits, after = inner.apply(
            given | {"params": self.variables["params"]},
            tokens,
            lengths,
            train=train,
            rngs=random_streams(self.make_rng("dropout")) if train else None,
            mutable=[*given, "intermediates"] if wants_activations else [*given],
            capture_intermediates=wants_activations and is_direct_submodule,
        )
        for name, tree in after.get("intermediates", {}).items():
            self.put_variable("intermediates", name, tree)
        if train and state is not None:
            self._keep_state(pack(_by_name(nn.meta.unbox(after)), kinds))
        return logits

    @nn.nowrap
    def _state_kinds(self) -> Kinds:
        return _needed_variables(self.clone(parent=None))

    @nn.nowrap
    def default_state(self) -> np.ndarray:
        inner = self.module(**dict(self.arguments), parent=None)
        initial = _initialised(inner, jax.random.key(0))
        return np.asarray(pack(_by_name(initial), self._state_kinds()))

    @nn.nowrap
    def _listed_no_decay(self) -> Iterable[str]:
        return listed_no_decay(self.module(**dict(self.arguments), parent=None))


def _initialised(module: nn.Module, key: Array) -> dict[str, Any]:
    """Returns all the collections that the module creates from this key."""
    tokens, lengths = jnp.zeros((1, 1), jnp.int32), jnp.ones(1, jnp.int32)
    return nn.meta.unbox(module.init(key, tokens, lengths, train=False))


def _name(path: Sequence[str]) -> str:
    """Joins a variable's path with slashes. Those in a name, as in spectral norm, become dots."""
    return "/".join(part.replace("/", ".") for part in path)


def _by_name(variables: Any) -> dict[str, Any]:
    return {_name(path): value for path, value in flatten_dict(variables).items()}


@functools.lru_cache(maxsize=256)
def _needed_variables(adapter: LinenAdapter) -> Kinds:
    """Finds a Linen module's state: the collections beside `params` that it cannot run without.

    What the module only sows is not among them.
    """
    inner = adapter.module(**dict(adapter.arguments), parent=None)
    initial = jax.eval_shape(lambda: _initialised(inner, jax.random.key(0)))

    def run_without(collection: str, variables: dict[str, Any]) -> None:
        variables = {name: tree for name, tree in variables.items() if name != collection}
        tokens, lengths = jnp.zeros((1, 1), jnp.int32), jnp.ones(1, jnp.int32)
        mutable = [name for name in variables if name != "params"]
        for train in (False, True):
            rngs = random_streams(jax.random.key(0))
            inner.apply(variables, tokens, lengths, train=train, rngs=rngs, mutable=mutable)

    needed = {}
    for collection in initial.keys() - {"params"}:
        try:
            jax.eval_shape(functools.partial(run_without, collection), initial)
        except FlaxError:
            needed[collection] = initial[collection]
    return _by_name(needed)
