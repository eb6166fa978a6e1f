"""Two ways to compute the same numbers for one member: XLA, and the fused CPU kernel."""

import dataclasses
import logging
import threading
from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from jflt.data.task import Batch
from jflt.errors import UsageError
from jflt.kernels import calls
from jflt.kernels.descriptions import covers
from jflt.models.parameters import layout_of, random_streams
from jflt.training.devices import use_compilation_cache

_log = logging.getLogger("jflt")
_first_fallback = threading.Lock()  # never released, so that one thread says it, once


def _streams(seed: Any, step: Any, buckets: int) -> list[dict[str, jax.Array]]:
    """They follow from the member's seed and the step, so a resumed run draws the same."""
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), step), buckets)
    return [random_streams(key) for key in keys]


@dataclasses.dataclass(frozen=True)
class XlaEngine:
    """Runs the Flax module, which is the definition of the model, on any device."""

    name: ClassVar[str] = "xla"
    training_buckets: ClassVar[int] = 3  # each one more is faster to run and slower to compile
    scoring_buckets: ClassVar[int] = 5

    model: nn.Module
    loss: str

    def logits(self, params: jax.Array, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
        return self._apply(layout_of(self.model).to_tree(params), tokens, lengths)

    def errors(self, params: jax.Array, batch: Batch) -> jax.Array:
        """[rows, 3]: weighted sums of the loss and of wrong positions, and the wrong strings."""
        logits = self.logits(params, batch.tokens, batch.lengths)
        right = jnp.where(batch.targets > 0, logits >= 0, logits < 0)  # NaN is never right
        wrong = jnp.where(right.all(axis=-1), 0, batch.weights)
        sums = self._losses(logits, batch).sum(axis=-1), wrong.sum(axis=-1), wrong.max(axis=-1)
        return jnp.stack(sums, axis=-1)

    def loss_and_gradient(
        self, params: jax.Array, buckets: Sequence[Batch], seed: Any = 0, step: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        """Of the mean loss over the columns and weighted positions of all buckets."""
        streams = _streams(seed, step, len(buckets))

        def mean_loss(tree: dict) -> jax.Array:
            total = sum(
                self._losses(self._apply(tree, b.tokens, b.lengths, rngs), b).sum()
                for b, rngs in zip(buckets, streams, strict=True)
            )
            entries = sum(b.weights.sum() * b.targets.shape[-1] for b in buckets)
            return jnp.divide(total, entries)

        layout = layout_of(self.model)
        loss, gradient = jax.value_and_grad(mean_loss)(layout.to_tree(params))
        return loss, layout.to_flat(gradient)

    def _apply(self, tree: dict, tokens: Any, lengths: Any, rngs: dict | None = None) -> jax.Array:
        """It is training if there are random streams."""
        logits = self.model.apply({"params": tree}, tokens, lengths, train=bool(rngs), rngs=rngs)
        return jnp.asarray(logits, jnp.float32)

    def _losses(self, logits: jax.Array, batch: Batch) -> jax.Array:
        # Columns first, like the models' activations, so that XLA cancels their last transpose.
        logits, targets = (
            jnp.moveaxis(a, -1, 0).astype(jnp.float32) for a in (logits, batch.targets)
        )
        if self.loss == "mse":
            losses = optax.squared_error(nn.sigmoid(logits), targets)
        else:
            losses = optax.sigmoid_binary_cross_entropy(logits, targets)
        return losses.sum(axis=0) * batch.weights


@dataclasses.dataclass(frozen=True)
class FusedEngine:
    """Calls the C++ kernel. That skips padding by itself, so it needs no buckets."""

    name: ClassVar[str] = "fused"
    training_buckets: ClassVar[int] = 1
    scoring_buckets: ClassVar[int] = 1

    model: nn.Module
    loss: str

    def logits(self, params: jax.Array, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
        return calls.logits(self.model, params, tokens, lengths)

    def errors(self, params: jax.Array, batch: Batch) -> jax.Array:
        return calls.errors(self.model, self.loss, params, batch)

    def loss_and_gradient(
        self, params: jax.Array, buckets: Sequence[Batch], seed: Any = 0, step: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        (batch,), (rngs,) = buckets, _streams(seed, step, 1)
        return calls.loss_and_gradient(self.model, self.loss, params, batch, rngs)


Engine = XlaEngine | FusedEngine


def choose_engine(wanted: str, model: nn.Module, loss: str) -> Engine:
    """`auto` is the fused kernel where it applies, unless there is an accelerator."""
    use_compilation_cache()
    is_fit = covers(model) and jax.default_backend() == "cpu"
    if wanted == "xla" or (wanted == "auto" and not is_fit):
        return XlaEngine(model, loss)
    obstacle = calls.load_failure() if covers(model) else "it does not cover this model"
    if obstacle is None:
        return FusedEngine(model, loss)
    if wanted == "fused":
        raise UsageError(f"the fused engine is unavailable: {obstacle}. Use --engine=xla.")
    if _first_fallback.acquire(blocking=False):
        _log.warning("Using XLA, which is slower. The fused kernel is unavailable: %s.", obstacle)
    return XlaEngine(model, loss)
