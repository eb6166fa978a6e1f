"""Runs a user's Flax Linen module as jflt runs its own."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, Int

from jflt._base.errors import UsageError
from jflt._base.importing import failure
from jflt.models.model import Model
from jflt.models.options import ModelArgs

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
        inner = self.module(**dict(self.arguments))
        nn.share_scope(self, inner)
        return inner(tokens, lengths, train=train)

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
            capture_intermediates=lambda part, method: len(part.path) == 1 and method == "__call__",
        )
        found = {}
        for path, calls in flatten_dict(state.get("intermediates", {})).items():
            *owner, label = path
            name = "/".join([*(owner or ["model"]), label.replace("__call__", "output")])
            found[name] = calls[-1] if isinstance(calls, tuple) else calls
        return by_feature(found, tokens.shape)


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
