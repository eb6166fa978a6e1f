"""Runs a user's Flax module as jflt runs its own."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, Int

from jflt.architectures.options import ModelArgs
from jflt.architectures.own import OwnModel
from jflt.errors import UsageError


class Adapter(nn.Module):
    """Its parameters are the module's, under the same names."""

    module: Any
    arguments: ModelArgs
    own: OwnModel  # compiled programs are cached by these fields, and a class may change in place
    columns: int
    max_length: int  # 0 if the module does not ask for it, and so has no limit

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        inner = self.module(**dict(self.arguments))
        nn.share_scope(self, inner)
        with jax.default_matmul_precision("highest"):
            # Rows that only fill a batch are empty, and a module may divide by a length.
            return inner(tokens, jnp.maximum(lengths, 1), train=train)

    @nn.nowrap
    def activations(self, variables: Any, tokens: Array, lengths: Array) -> dict[str, Array]:
        """What its direct submodules give and what it sows, laid out as in the built-in models."""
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
            name = "/".join(("model", *path)[len(path) > 1 :]).replace("__call__", "output")
            value = calls[-1] if isinstance(calls, tuple) else calls
            shape = list(getattr(value, "shape", ()))
            if len(shape) == 3 and tuple(shape[:2]) == tokens.shape:
                found[name] = jnp.moveaxis(value, -1, 0)
            elif len(shape) == 4 and (shape[0], *shape[2:]) == (*tokens.shape, tokens.shape[1]):
                found[name] = jnp.swapaxes(value, 0, 1)
        return found


def adapt(own: OwnModel, *, model_args: dict[str, Any], **sizes: Any) -> Adapter:
    if own.module is None:
        raise UsageError(
            f"the model {own.name} is code, which a run folder never runs; name it with "
            f"--model={own.name}, or jflt.restore(model=...)."
        )
    arguments = {name: sizes[name] for name in own.supplied} | model_args
    limit = arguments.get("max_length") or 0
    return Adapter(own.module, tuple(sorted(arguments.items())), own, sizes["columns"], limit)
