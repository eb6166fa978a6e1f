"""Runs a user's Flax Linen module as jflt runs its own. The other adapters build on this one.

An adapter reads a member's state from the collection `STATE`, and in training it writes the new
state there. Without that collection the module runs with its default state.
"""

import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int

from jflt._base.errors import UsageError
from jflt._base.user_code.importing import failure
from jflt.models.custom.flax_state import Kinds, pack, packed_shapes, unpack
from jflt.models.model import STATE, Model
from jflt.models.options import ModelArgs
from jflt.models.parameters import random_streams

_SIGNATURE = "It is called as model(tokens, lengths, train=...), on batches of any size and width."
_BEYOND_THE_BINS = "If it has a limit on the length, let it take that from a field `max_length`."


class Adapter(Model):
    """Its parameters are the module's, under the same names."""

    module: Any
    arguments: ModelArgs
    label: str
    fingerprint: str  # Compiled programs are cached by the fields, and a class may change in place.
    longest_bin: int  # It is known to run on this many tokens.

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        try:
            with jax.default_matmul_precision("highest"):
                # Rows that only fill a batch are empty, and a module may divide by a length.
                return self._run(tokens, jnp.maximum(lengths, 1), train)
        except Exception as error:
            time = tokens.shape[1]
            remedy = _BEYOND_THE_BINS if time > self.longest_bin else _SIGNATURE
            when = f"on {time} token{'s' if time > 1 else ''} with train={train}"
            raise self.refusal(f"failed {when} ({failure(error)}). {remedy}") from error

    def _run(self, tokens: Array, lengths: Array, train: bool) -> Array:
        if self._state_kinds():
            return self._run_with_state(tokens, lengths, train)
        inner = self.module(**dict(self.arguments))
        nn.share_scope(self, inner)
        return inner(tokens, lengths, train=train)

    @nn.nowrap
    def _run_with_state(self, tokens: Array, lengths: Array, train: bool) -> Array:
        """Applies the module apart from this one, because its collections have to be unpacked."""
        kinds, inner = self._state_kinds(), self.module(**dict(self.arguments), parent=None)
        if self.is_initializing():
            first = _initialised(inner, self.make_rng("params"))
            for name, tree in first["params"].items():
                self.put_variable("params", name, tree)
            self._keep_state(pack(_by_name(first), kinds))
        state = self._given_state()
        first = _initialised(inner, jax.random.key(0))  # If only its form is used, XLA drops it.
        values = _by_name(first) if state is None else unpack(state, kinds)
        given = unflatten_dict(
            {path: values[_name(path)] for path in flatten_dict(first) if _name(path) in kinds}
        )
        looks_inside = self.is_mutable_collection("intermediates")
        logits, after = inner.apply(
            given | {"params": self.variables["params"]},
            tokens,
            lengths,
            train=train,
            rngs=random_streams(self.make_rng("dropout")) if train else None,
            mutable=[*given, "intermediates"] if looks_inside else [*given],
            capture_intermediates=looks_inside and _is_direct_part,
        )
        for name, tree in after.get("intermediates", {}).items():
            self.put_variable("intermediates", name, tree)
        if train and state is not None:
            self._keep_state(pack(_by_name(nn.meta.unbox(after)), kinds))
        return logits

    @nn.nowrap
    def _given_state(self) -> Array | None:
        return self.get_variable(STATE, "packed")

    @nn.nowrap
    def _keep_state(self, packed: Array) -> None:
        if self.is_mutable_collection(STATE):
            self.put_variable(STATE, "packed", packed)

    @nn.nowrap
    def _state_kinds(self) -> Kinds:
        return _needed_variables(self.clone(parent=None))

    @nn.nowrap
    def state_shapes(self) -> dict[str, tuple[int, ...]]:
        return packed_shapes(self._state_kinds())

    @nn.nowrap
    def default_state(self) -> np.ndarray:
        inner = self.module(**dict(self.arguments), parent=None)
        first = _initialised(inner, jax.random.key(0))
        return np.asarray(pack(_by_name(first), self._state_kinds()))

    @nn.nowrap
    def check_state(self) -> None:
        """Refuses a module that remembers something from step to step which cannot be stored.

        A Linen module can remember nothing outside its collections, so it always passes.
        """

    @nn.nowrap
    def _trial_inputs(self) -> list[tuple[bool, np.ndarray, np.ndarray]]:
        """Gives `train`, `tokens` and `lengths` for four training steps and an evaluation."""
        rng, inputs = np.random.default_rng(0), []
        for train, width in ((True, 3), (True, 8), (True, 5), (True, 5), (False, 8)):
            time = min(width, self.longest_bin)
            tokens = rng.integers(self.vocabulary, size=(2, time), dtype=np.int32)
            inputs.append((train, tokens, np.full(2, time, np.int32)))
        return inputs

    @nn.nowrap
    def _require_agreement(
        self, both_ways: Callable[[], Iterable[tuple[Any, Any]]], suspects: Sequence[str]
    ) -> None:
        """`both_ways` pairs the logits of a module left to itself with those that a member gets."""
        names = " or ".join(name.replace("/", ".") for name in suspects[:4])
        refusal = self.refusal(
            "remembers something from one training step to the next that jflt cannot store, "
            f"probably in {names or 'a global, a helper object or a weight that it overwrites'}. "
            "Keep it in a buffer or an nnx.Variable that the constructor makes, and whose shape "
            "and type never change."
        )
        try:
            pairs = list(both_ways())
        except Exception as error:
            raise self.refusal(f"failed in a few trial steps ({failure(error)}).") from error
        for plain, ours in pairs:
            largest = np.abs(np.nan_to_num(np.asarray(plain, float), posinf=0, neginf=0)).max()
            if not np.allclose(plain, ours, rtol=0, atol=1e-4 * largest, equal_nan=True):
                raise refusal

    @nn.nowrap
    def refusal(self, reason: str) -> UsageError:
        return UsageError(f"the model {self.label} {reason}")

    @nn.nowrap
    def padding_limit(self, tokens: int) -> int:
        """The module may have a limit that it does not tell."""
        return self.longest_bin if tokens <= self.longest_bin else self.max_length

    @nn.nowrap
    def marked_no_decay(self, names: Sequence[str]) -> set[str]:
        """Picks the parameters that the module's author has exempted from weight decay."""
        found = set()
        for listed in self._listed_no_decay():
            prefix = listed.replace(".", "/") + "/"
            if not (matches := {name for name in names if f"{name}/".startswith(prefix)}):
                # Libraries list optional parameters too, so this is no reason to refuse.
                logging.getLogger("jflt").warning(
                    "%s exempts %s from weight decay, but trains no parameter of that name.",
                    *(self.label, listed),
                )
            found |= matches
        return found

    @nn.nowrap
    def _listed_no_decay(self) -> Iterable[str]:
        return listed_no_decay(self.module(**dict(self.arguments), parent=None))

    @nn.nowrap
    def activations(self, variables: Any, tokens: Array, lengths: Array) -> dict[str, Array]:
        """Gives what its direct submodules return and what it sows, in jflt's own layout."""
        _, state = self.apply(
            variables,
            tokens,
            lengths,
            train=False,
            mutable="intermediates",
            capture_intermediates=_is_direct_part,
        )
        found = {}
        for path, calls in flatten_dict(state.get("intermediates", {})).items():
            *owner, label = path
            name = "/".join([*(owner or ["model"]), label.replace("__call__", "output")])
            found[name] = calls[-1] if isinstance(calls, tuple) else calls
        return by_feature(found, tokens.shape)


def _is_direct_part(part: nn.Module, method: str) -> bool:
    return len(part.path) == 1 and method == "__call__"


def _initialised(module: nn.Module, key: Array) -> dict[str, Any]:
    tokens, lengths = jnp.zeros((1, 1), jnp.int32), jnp.ones(1, jnp.int32)
    return nn.meta.unbox(module.init(key, tokens, lengths, train=False))


def _name(path: Sequence[str]) -> str:
    """Flax's spectral norm has slashes inside its variables' names."""
    return "/".join(part.replace("/", ".") for part in path)


def _by_name(variables: Any) -> dict[str, Any]:
    return {_name(path): value for path, value in flatten_dict(variables).items()}


@functools.lru_cache(maxsize=256)
def _needed_variables(adapter: Adapter) -> Kinds:
    """Finds a Linen module's state: the collections beside `params` that it cannot run without.

    What the module only sows is not among them.
    """
    inner = adapter.module(**dict(adapter.arguments), parent=None)
    first = jax.eval_shape(lambda: _initialised(inner, jax.random.key(0)))

    def run(variables: dict[str, Any]) -> None:
        tokens, lengths = jnp.zeros((1, 1), jnp.int32), jnp.ones(1, jnp.int32)
        mutable = [name for name in variables if name != "params"]
        for train in (False, True):
            rngs = random_streams(jax.random.key(0))
            inner.apply(variables, tokens, lengths, train=train, rngs=rngs, mutable=mutable)

    needed = {}
    for collection in first.keys() - {"params"}:
        try:
            jax.eval_shape(run, {name: own for name, own in first.items() if name != collection})
        except FlaxError:
            needed[collection] = first[collection]
    return _by_name(needed)


def listed_no_decay(module: Any, path: Sequence[Any] = ()) -> list[str]:
    """Gives the full names that the module at `path` lists in its `no_weight_decay`, if any."""
    listed = getattr(module, "no_weight_decay", ())
    names = listed() if callable(listed) else listed
    if not isinstance(names, Iterable):  # It is some option that only shares the name.
        return []
    return [".".join([*map(str, path), n]) for n in ([names] if isinstance(names, str) else names)]


def by_feature(named: dict[str, Any], rows: tuple[int, ...]) -> dict[str, Array]:
    """Keeps the features and the attention weights of rows of this shape, in jflt's layout."""
    found = {}
    for name, value in named.items():
        shape = list(getattr(value, "shape", ()))
        if len(shape) == 3 and tuple(shape[:2]) == rows:
            found[name] = jnp.moveaxis(value, -1, 0)
        elif len(shape) == 4 and (shape[0], *shape[2:]) == (*rows, rows[1]):
            found[name] = jnp.swapaxes(value, 0, 1)
    return found
