"""Runs a user's Flax NNX module, which is built anew in each trace and given the run's weights.

Its state is every other array that it draws at random or changes in training. The constructor
builds the rest again each time, so constants are not stored.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from jflt.models.custom.adapter import Adapter, listed_no_decay
from jflt.models.custom.flax_state import Kinds, pack, unpack


class NnxAdapter(Adapter):
    def _run(self, tokens: Array, lengths: Array, train: bool) -> Array:
        if self.is_initializing():
            inner = self._built(self.make_rng("params"))
        else:
            noise = self.make_rng("dropout") if train else jax.random.key(1)
            inner = self._built(jax.random.key(0), noise)
        params = {tuple(map(str, path)): own for path, own in _variables(inner, nnx.Param)}
        kinds = self._state_kinds()
        if self.is_initializing():
            for name, tree in unflatten_dict({p: own[...] for p, own in params.items()}).items():
                self.put_variable("params", name, tree)
            if kinds:
                self._keep_state(pack(_values(inner), kinds))
        for path, weights in flatten_dict(self.variables.get("params", {})).items():
            params[path].set_value(weights)
        if (state := self._given_state()) is not None:
            _load(inner, unpack(state, kinds))
        logits = _call(inner, tokens, lengths, train)
        if train and state is not None:
            self._keep_state(pack(_values(inner), kinds))
        for path, sown in _variables(inner, nnx.Intermediate):
            for value in jax.tree.leaves(sown):
                self.sow("intermediates", ".".join(map(str, path)), value)
        return logits

    @nn.nowrap
    def default_state(self) -> np.ndarray:
        inner = self._built(jax.random.key(0), jax.random.key(1))
        return np.asarray(pack(_values(inner), self._state_kinds()))

    @nn.nowrap
    def check_state(self) -> None:
        found = _findings(self.clone(parent=None))
        if not found.unkept:
            return

        def both_ways() -> list[tuple[Array, Array]]:
            """Runs one instance throughout, and also a new one in each step as training does."""
            plain, pairs = self._stirred(), []
            state = _values(plain)
            for train, tokens, lengths in self._trial_inputs():
                anew, inputs = self._stirred(), (tokens, lengths, train)
                _load(anew, {name: state[name] for name in found.kinds})
                for (_, own), (_, theirs) in zip(
                    *(_variables(m, nnx.RngCount) for m in (anew, plain)), strict=True
                ):
                    own.set_value(theirs[...])
                pairs.append((_call(plain, *inputs), _call(anew, *inputs)))
                state = _values(anew)
            return pairs

        self._require_agreement(jax.jit(both_ways), found.unkept)

    @nn.nowrap
    def _built(self, key: Array, noise: Array | None = None) -> nnx.Module:
        """A constructor may draw from any stream, so by default all of them follow from `key`."""
        noise = jax.random.fold_in(key, 1) if noise is None else noise
        return self.module(**dict(self.arguments), rngs=nnx.Rngs(noise, params=key))

    @nn.nowrap
    def _stirred(self) -> nnx.Module:
        """Adds noise to the weights, because one that starts at zero hides what it multiplies."""
        inner, rng = self._built(jax.random.key(0)), np.random.default_rng(0)
        for _, own in _variables(inner, nnx.Param):
            own.set_value(own[...] + rng.normal(0, 0.1, own[...].shape).astype(np.float32))
        return inner

    @nn.nowrap
    def _state_kinds(self) -> Kinds:
        return _findings(self.clone(parent=None)).kinds

    @nn.nowrap
    def _listed_no_decay(self) -> list[str]:
        names: list[str] = []

        def look() -> None:
            for path, part in _variables(self._built(jax.random.key(0)), nnx.Module):
                names.extend(listed_no_decay(part, path))

        jax.eval_shape(look)  # No weights are computed.
        return names

    @nn.nowrap
    def _find_state(self) -> "_Findings":
        built: dict[str, Any] = {}  # It has the shape and type of each array that could be state.
        written, reshaped = set[str](), set[str]()

        def trace() -> None:
            inner = self._built(jax.random.key(0))
            built.update({name: _kind(value) for name, value in _arrays(inner).items()})
            for train, tokens, lengths in self._trial_inputs():
                if not train:
                    continue
                inner.train()
                before = {name: (value, _length(value)) for name, value in _values(inner).items()}
                # The checks before training meet the same error, and report it with its inputs.
                with contextlib.suppress(Exception):
                    inner(tokens, lengths, train=True)
                for name, value in _values(inner).items():
                    old, length = before.get(name, (None, None))
                    if value is not old or _length(value) != length:
                        written.add(name)
                        if name in built and _is_array(value, like=built[name]):
                            built[name] = _kind(value)  # A Python 0 may have become a float32.
                        else:
                            reshaped.add(name)

        def arrays_from(key: Array) -> dict[str, Any]:
            values = _arrays(self._built(key))
            return {name: pack(values, {name: built[name]}) for name in built}

        jax.eval_shape(trace)
        state = written - reshaped
        if built.keys() - written:
            with jax.ensure_compile_time_eval():  # This may be called while a program is traced.
                one, other = map(jax.jit(arrays_from), map(jax.random.key, (0, 1)))
            state |= {n for n in built if not np.array_equal(one[n], other[n], equal_nan=True)}
        kinds = {name: built[name] for name in sorted(state - reshaped)}
        return _Findings(kinds, sorted(written - kinds.keys()))


class _Findings(NamedTuple):
    kinds: Kinds  # These are the state.
    unkept: list[str]  # Training changes these too, which is harmless only if they are caches.


@functools.lru_cache(maxsize=64)
def _findings(adapter: NnxAdapter) -> _Findings:
    return adapter._find_state()  # noqa: SLF001 (a method's own cache would keep it alive)


def _call(module: nnx.Module, tokens: Any, lengths: Any, train: bool) -> Array:
    (module.train if train else module.eval)()
    return module(tokens, lengths, train=train)


def _variables(module: nnx.Module, kind: type) -> list[tuple[tuple, Any]]:
    return [(path, own) for path, own in nnx.iter_graph(module) if isinstance(own, kind)]


def _places(module: nnx.Module) -> Iterator[tuple[str, Any, str | None]]:
    """Yields each variable under its name, and each plain attribute with its owner and its key."""
    for path, own in nnx.iter_graph(module):
        if isinstance(own, nnx.Variable):
            if not isinstance(own, nnx.RngState | nnx.Intermediate):
                yield "/".join(map(str, path)), own, None
        elif isinstance(own, nnx.Module):
            for key, value in vars(own).items():
                is_nnxs = str(key).startswith(("_pytree__", "_object__"))
                if not is_nnxs and not isinstance(value, nnx.Variable | nnx.Module):
                    yield "/".join(map(str, (*path, key))), own, key


def _value(own: Any, key: str | None) -> Any:
    return own.get_value() if key is None else vars(own)[key]


def _values(module: nnx.Module) -> dict[str, Any]:
    return {name: _value(own, key) for name, own, key in _places(module)}


def _arrays(module: nnx.Module) -> dict[str, Any]:
    """Gives what could be state. A plain Python number is left out, as it may set a shape."""
    return {
        name: value
        for name, own, key in _places(module)
        if _is_array(value := _value(own, key)) and not isinstance(own, nnx.Param)
        if key is None or isinstance(value, jax.Array)
    }


def _load(module: nnx.Module, values: dict[str, Array]) -> None:
    for name, own, key in list(_places(module)):
        if name in values and key is None:
            own.set_value(values[name])
        elif name in values:
            vars(own)[key] = values[name]


def _is_array(value: Any, like: Any = None) -> bool:
    if not isinstance(value, jax.Array | np.ndarray | int | float) or 0 in jnp.shape(value):
        return False
    return like is None or jnp.shape(value) == like.shape


def _kind(value: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jnp.shape(value), jnp.asarray(value).dtype)


def _length(value: Any) -> int | None:
    """A list or a dictionary stays the same object when it grows."""
    return len(value) if isinstance(value, list | dict | set) else None
