"""The engine for models that write their answer in rounds, such as the Insertion Transformer.

The usual engine trains and scores the same logits. Here the two differ. Training lowers the model's
own loss, which compares its edits of a drawn canvas with an expert's. Scoring lets it write its
whole answer, and compares that with the true one. `models/architectures/editing.py` has both.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jflt.engines.engine import Judged
from jflt.engines.xla import XlaEngine, error_counts, weighted
from jflt.models.parameters import layout_of
from jflt.models.spec import BoundModel
from jflt.tasks.objectives import Softmax
from jflt.tasks.task import Batch


class RoundsEngine(XlaEngine):
    """Runs an `EditingModel` under XLA. Every scored position of a row has that row's loss."""

    tallies = ("rounds",)
    scoring_time_varies = True  # An untrained model may stop at once, or never.
    # Each bucket compiles several passes of the decoder, so there are fewer than usual.
    training_buckets = 2
    scoring_buckets = 3

    def judge(self, params: jax.Array, batch: Batch) -> Judged:
        return self._judged_and_rounds(params, batch)[0]

    def errors(self, params: jax.Array, batch: Batch) -> jax.Array:
        judged, rounds = self._judged_and_rounds(params, batch)
        return jnp.column_stack([error_counts(judged, batch.weights), rounds])

    def forward_seconds(
        self, bound: BoundModel, lengths: np.ndarray, scored_share: float = 1.0
    ) -> float:
        """The loss runs the encoder once, and the decoder once for each head."""
        model: Any = self.model
        return (1 + len(model.output_heads)) * self._half_seconds(bound, lengths)

    def scoring_seconds(self, bound: BoundModel, lengths: np.ndarray, scored_share: float) -> float:
        """Scoring computes the loss, and then runs each head again in every round."""
        model: Any = self.model
        seconds = self.forward_seconds(bound, lengths)
        for width in np.unique(lengths).tolist():
            passes = len(model.output_heads) * model.expected_rounds(width)
            seconds += passes * self._half_seconds(bound, lengths[lengths == width])
        return seconds

    def _half_seconds(self, bound: BoundModel, lengths: np.ndarray) -> float:
        """Estimates one pass of the encoder or of the decoder."""
        return super().forward_seconds(bound, lengths) / 2

    def _judged_and_rounds(self, params: jax.Array, batch: Batch) -> tuple[Judged, jax.Array]:
        model: Any = self.model
        variables = layout_of(model).variables(params)
        written = model.apply(variables, batch.tokens, batch.lengths, method="write")
        columns = model.columns_in_rows(written, batch.tokens)
        # If answers have no END, one that goes on for too long is wrong at its last position.
        is_surplus = (columns >= 0) & (batch.weights == 0)
        is_right = (columns == batch.targets[..., 0]) & ~jnp.roll(is_surplus, -1, axis=1)
        is_finite = written.is_finite[:, None] | (batch.weights == 0)
        losses = self._row_losses(variables, batch, rngs=None)
        return Judged(losses, is_right, is_finite), written.rounds

    def _losses(
        self, variables: dict, batch: Batch, rngs: dict[str, jax.Array]
    ) -> tuple[jax.Array, dict]:
        return weighted(self._row_losses(variables, batch, rngs), batch.weights), variables

    def _row_losses(self, variables: dict, batch: Batch, rngs: Any) -> jax.Array:
        assert isinstance(self.objective, Softmax)
        losses: Any = self.model.apply(
            variables,
            batch.tokens,
            batch.lengths,
            train=rngs is not None,
            targets=batch.targets,
            weights=batch.weights,
            smoothing=self.objective.smoothing,
            rngs=rngs,
            method="losses",
        )
        return jnp.broadcast_to(losses[:, None], batch.weights.shape)
