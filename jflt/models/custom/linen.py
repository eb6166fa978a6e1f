"""The adapter for a custom module in Flax Linen, the library of the built-in models.

A module that has only parameters is called directly. One that also needs other collections, such as
running statistics, has *state*, which is unpacked from the member's vector before each pass and
packed again after it. A module that is written for one string is mapped over the batch.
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

from jflt.models.custom.adapter import Adapter, listed_no_decay, stand_in
from jflt.models.custom.calling import Form, arguments_for, find_form, items_of
from jflt.models.custom.fields import construct
from jflt.models.custom.flax_state import Kinds, as_real, like_parameter, pack, unpack
from jflt.models.custom.submodules import ROWS, is_submodule
from jflt.models.parameters import random_streams


class LinenAdapter(Adapter):
    """Runs a subclass of `flax.linen.Module`."""

    def _run(self, tokens: Array, lengths: Array, train: bool) -> Array:
        x, form = self._input_for(tokens), self.form()
        if self._state_kinds() or self._complex_parameters() or form.input_axes == "tf":
            return self._logits_from(self._run_apart(x, lengths, train), tokens)
        # Flax would name a class `Conv` "Conv_0", and that is also the name of its first `nn.Conv`.
        inner = construct(self.module, dict(self.arguments), train, name="jflt_module")
        nn.share_scope(self, inner)  # This keeps the module's name out of its parameters' names.
        positional, keywords = self.call_arguments(form, x, lengths, train)
        return self._logits_from(inner(*positional, **keywords), tokens)

    @nn.nowrap
    def _run_apart(self, x: Array, lengths: Array, train: bool) -> Any:
        """Applies the module apart from this one, to convert its variables or map it over rows."""
        kinds, form = self._state_kinds(), self.form()
        if self.is_initializing():
            initial = self.initialised(self.make_rng("params"))
            for name, tree in initial.get("params", {}).items():
                self.put_variable("params", name, jax.tree.map(as_real, tree))
            if kinds:
                self._keep_state(pack(_by_name(initial), kinds))
        state = self._given_state()
        given = self._variables_of_module(self.variables.get("params", {}), state)
        params = given.pop("params")
        wants_activations = self.is_mutable_collection("intermediates")

        def apply(x: Array, lengths: Array, key: Array | None) -> tuple[Any, Any]:
            positional, keywords = self.call_arguments(form, x, lengths, train)
            output, after = self.unbound_module(train).apply(
                given | {"params": params},
                *positional,
                **keywords,
                rngs=None if key is None else random_streams(key),
                mutable=[*given, "intermediates"] if wants_activations else [*given],
                capture_intermediates=wants_activations and is_submodule,
            )
            return items_of(output), after

        key = self.make_rng("dropout") if train else None
        if form.input_axes == "tf":
            keys = None if key is None else jax.random.split(key, len(x))
            output, after = jax.vmap(apply, axis_name=ROWS)(x, lengths, keys)
        else:
            output, after = apply(x, lengths, key)
        for name, tree in after.get("intermediates", {}).items():
            self.put_variable("intermediates", name, tree)
        if train and state is not None:
            self._keep_state(pack(_by_name(nn.meta.unbox(after)), kinds))
        return output

    @nn.nowrap
    def _variables_of_module(self, params: Any, state: Array | None) -> dict[str, Any]:
        """Turns a member's parameters and packed state into the module's own collections."""
        kinds = self._state_kinds()
        initial = self.initialised(jax.random.key(0))  # If only its form is used, XLA drops it.
        values = _by_name(initial) if state is None else unpack(state, kinds)
        given = unflatten_dict(
            {path: values[_name(path)] for path in flatten_dict(initial) if _name(path) in kinds}
        )
        built = initial.get("params", {})
        stored = {name: params[name] for name in built}
        return given | {"params": jax.tree.map(like_parameter, stored, built)}

    @nn.nowrap
    def _call_method(self, params: Any, state: Array | None, method: str, *arguments: Any) -> Any:
        variables = self._variables_of_module(params, state)
        return self.unbound_module().apply(variables, *arguments, method=method)

    @nn.nowrap
    def unbound_module(self, train: bool = False) -> nn.Module:
        return construct(self.module, dict(self.arguments), train, parent=None)

    @nn.nowrap
    def call_arguments(
        self, form: Form, x: Array, lengths: Array, train: bool
    ) -> tuple[list[Any], dict[str, Any]]:
        """Gives the arguments of one call, on a batch or, if the form says so, on one string."""
        return arguments_for(self.signature(), form, x, lengths, jnp.arange, train)

    @nn.nowrap
    def blank_arguments(self, train: bool) -> tuple[list[Any], dict[str, Any]]:
        """Gives the arguments of a call on one token."""
        form = self.form()
        rows = () if form.input_axes == "tf" else (1,)
        x = stand_in(jnp.zeros((*rows, 1), jnp.int32), form)
        return self.call_arguments(form, x, jnp.ones(rows, jnp.int32), train)

    @nn.nowrap
    def initialised(self, key: Array) -> dict[str, Any]:
        """Returns all the collections that the module creates from this key."""
        positional, keywords = self.blank_arguments(train=False)
        return nn.meta.unbox(self.unbound_module().init(key, *positional, **keywords))

    @nn.nowrap
    def form(self) -> Form:
        return _form_of(self.clone(parent=None))

    @nn.nowrap
    def _state_kinds(self) -> Kinds:
        return _needed_variables(self.clone(parent=None))

    @nn.nowrap
    def _complex_parameters(self) -> Kinds:
        params = _variable_shapes(self.clone(parent=None)).get("params", {})
        return {name: kind for name, kind in _by_name(params).items() if jnp.iscomplexobj(kind)}

    @nn.nowrap
    def default_state(self) -> np.ndarray:
        initial = self.initialised(jax.random.key(0))
        return np.asarray(pack(_by_name(initial), self._state_kinds()))

    @nn.nowrap
    def _listed_no_decay(self) -> Iterable[str]:
        vectors = [name for name, kind in self._complex_parameters().items() if kind.ndim < 2]
        return listed_no_decay(self.unbound_module()) + vectors


@functools.lru_cache(maxsize=256)
def _form_of(adapter: LinenAdapter) -> Form:
    def attempt(form: Form, rows: int, time: int) -> Any:
        def run(x: Array, lengths: Array) -> Any:
            positional, keywords = adapter.call_arguments(form, x, lengths, train=False)
            module = adapter.unbound_module()
            return items_of(module.init_with_output(jax.random.key(0), *positional, **keywords)[0])

        def on_a_batch() -> list[Any]:
            x = stand_in(jnp.zeros((rows, time), jnp.int32), form)
            return (jax.vmap(run) if form.input_axes == "tf" else run)(x, jnp.full(rows, time))

        return jax.eval_shape(on_a_batch)

    return find_form(
        attempt,
        adapter.signature(),
        adapter.hints,
        adapter.columns,
        adapter.longest_bin,
        ("btf", "tf"),
    )


@functools.lru_cache(maxsize=256)
def _variable_shapes(adapter: LinenAdapter) -> dict[str, Any]:
    return jax.eval_shape(lambda: adapter.initialised(jax.random.key(0)))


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
    initial = _variable_shapes(adapter)

    def run_without(collection: str, variables: dict[str, Any]) -> None:
        variables = {name: tree for name, tree in variables.items() if name != collection}
        mutable = [name for name in variables if name != "params"]
        for train in (False, True):
            rngs = random_streams(jax.random.key(0))
            positional, keywords = adapter.blank_arguments(train)
            inner = adapter.unbound_module(train)
            inner.apply(variables, *positional, **keywords, rngs=rngs, mutable=mutable)

    needed = {}
    for collection in initial.keys() - {"params"}:
        try:
            jax.eval_shape(functools.partial(run_without, collection), initial)
        except FlaxError:
            needed[collection] = initial[collection]
    return _by_name(needed)
