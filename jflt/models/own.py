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
from jflt.importing import failure

_SIGNATURE = "It is called as model(tokens, lengths, train=...), on batches of any size and width."
_BEYOND_THE_BINS = "If it has a limit on the length, let it take that from a field `max_length`."


class Adapter(nn.Module):
    """Its parameters are the module's, under the same names."""

    module: Any
    arguments: ModelArgs
    own: OwnModel  # compiled programs are cached by these fields, and a class may change in place
    columns: int
    max_length: int  # 0 if the module does not ask for it, and so has no limit
    longest_bin: int  # in tokens; it is known to run up to here

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        try:
            inner = self.module(**dict(self.arguments))
            nn.share_scope(self, inner)
            with jax.default_matmul_precision("highest"):
                # Rows that only fill a batch are empty, and a module may divide by a length.
                return inner(tokens, jnp.maximum(lengths, 1), train=train)
        except Exception as error:
            time = tokens.shape[1]
            remedy = _BEYOND_THE_BINS if time > self.longest_bin else _SIGNATURE
            when = f"on {time} token{'s' if time > 1 else ''} with train={train}"
            raise self.refusal(f"failed {when} ({failure(error)}). {remedy}") from error

    @nn.nowrap
    def refusal(self, reason: str) -> UsageError:
        return UsageError(f"the model {self.own.name} {reason}")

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
            *owner, label = path
            name = "/".join([*(owner or ["model"]), label.replace("__call__", "output")])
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
    limit = arguments["max_length"] if "max_length" in own.supplied else 0
    if 0 < limit < sizes["max_length"]:
        raise UsageError(f"max_length is {limit}, and the longest bin needs {sizes['max_length']}.")
    pairs = tuple(sorted(arguments.items()))
    return Adapter(own.module, pairs, own, sizes["columns"], limit, sizes["max_length"])
