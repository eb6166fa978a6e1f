"""The Dialogue Transformer, TED (Vlasov et al. 2019): attention over turns, and a similarity loss.

A turn is a group of symbols. Tasks ask after every symbol, so each position stands for its turn as
far as it has come, and sees the finished turns before it. At a turn's last symbol, that is TED.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jflt.models.architectures.transformer import Transformer
from jflt.models.attention import softmax
from jflt.models.attention.base import Attended, Attention, up_to_itself
from jflt.models.layers.dense import EXACT, Dense, Features, one_hot, project
from jflt.models.layers.initializers import glorot
from jflt.models.model import FOR_LOSS
from jflt.models.positions.base import First, Heads, Products, Scores, dot_scores, weighted_sum
from jflt.tasks.objectives import Objective, Softmax
from jflt.tasks.task import Batch

_FARTHEST = 5  # Turns that lie further apart than this look alike.
_EMBEDDING = 20  # Turns and actions are compared in so many dimensions.


class TurnAttention(Attention):
    """Distances are counted in turns, and enter as in Shaw et al. (2018)."""

    turn: int
    bos: bool  # The start symbol is a turn of its own.

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        queries, keys, values = self.queries_keys_values(x, x)

        def visible(asking: Array, places: Array) -> Array:
            return (places == asking) | ((places + 1 - self.bos) % self.turn == 0)

        products = self.position_products(queries.shape[1], x.shape[-1])
        rule = softmax.Rule(products, up_to_itself, self.log_length, visible)
        mixed = rule.attend(queries, keys, values, 0).reshape(x.shape)
        return Attended(mixed, values.reshape(x.shape), lambda: rule.weights(queries, keys, 0))

    def position_products(self, size: int, time: int) -> Products:
        for_keys, for_values = (
            self.param(name, glorot(), (_FARTHEST + 1, size), size)
            for name in ("key_distances", "value_distances")
        )

        def added(table: Array, first: First, count: int) -> Float[Array, "queries keys size"]:
            asking, places = first + jnp.arange(count)[:, None], jnp.arange(time)[None]
            apart = (asking - self.bos) // self.turn - (places - self.bos) // self.turn
            chosen = jax.nn.one_hot(jnp.clip(apart, 0, _FARTHEST), len(table))
            return jnp.einsum("qkd,de->qke", chosen, table, precision=EXACT)

        def score(queries: Heads, keys: Heads, first: First) -> Scores:
            own = added(for_keys, first, queries.shape[-1])
            by_distance = jnp.einsum("hebq,qke->hbqk", queries, own, precision=EXACT)
            return dot_scores(queries, keys, first) + by_distance

        def mix(weights: Scores, values: Heads, first: First) -> Heads:
            own = added(for_values, first, weights.shape[2])
            by_distance = jnp.einsum("hbqk,qke->hebq", weights, own, precision=EXACT)
            return weighted_sum(weights, values, first) + by_distance

        return Products(score, mix)


class Dialogue(Transformer):
    """An action is a position's target, and its embedding is the sum of those of its columns.

    So a column's logit is its similarity to the turn, and the task's own decision is the action
    that is most similar.
    """

    turn: int
    bos: bool
    negatives: int
    scale_loss: bool

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        states = nn.relu(self._states(tokens, lengths, train))
        turns = Dense(_EMBEDDING, self.preset.ffn, name="turn")(states)
        actions = self.param("actions", glorot(), (_EMBEDDING, self.columns), _EMBEDDING)
        self.sow(FOR_LOSS, "embedded", (turns, actions))
        return jnp.moveaxis(project(actions, turns), 0, -1)

    def _embed(self, tokens: Int[Array, "batch time"]) -> Features:
        """Each place within a turn has its own embeddings, and a turn is their sum so far."""
        width, (batch, time) = self.d_model, tokens.shape
        table = self.param("embed", self.preset.embed, (self.turn, self.vocabulary, width), width)
        before = -self.bos % self.turn
        padding = (0, 0), (0, 0), (before, -(before + time) % self.turn)
        symbols = jnp.pad(one_hot(tokens, self.vocabulary), padding)
        by_turn = symbols.reshape(self.vocabulary, batch, -1, self.turn)
        x = jnp.cumsum(jnp.einsum("pvd,vbtp->dbtp", table, by_turn, precision=EXACT), axis=-1)
        return math.sqrt(width) * x.reshape(width, batch, -1)[..., before : before + time]

    @nn.nowrap
    def training_losses(
        self, objective: Objective, logits: Array, batch: Batch, sown: Any, key: Array
    ) -> Float[Array, "batch time"]:
        """Every other action is a negative of the turn; the other negatives are drawn."""
        if isinstance(objective, Softmax):
            wanted = jax.nn.one_hot(batch.targets[..., 0], self.columns)
            total = nn.logsumexp(logits, axis=-1)
        else:
            wanted, total = batch.targets.astype(np.float32), nn.softplus(logits).sum(axis=-1)
        if self.negatives:
            ((turns, actions),) = sown["embedded"]
            total = jnp.logaddexp(total, self._drawn(turns, actions, wanted, batch, key))
        losses = total - (wanted * logits).sum(axis=-1)
        if self.scale_loss:
            losses *= jax.lax.stop_gradient((2 * (1 - jnp.exp(-losses))) ** 4)
        return losses

    @nn.nowrap
    def _drawn(
        self, turns: Features, actions: Array, wanted: Array, batch: Batch, key: Array
    ) -> Float[Array, "batch time"]:
        """Gives the log of the summed odds of the pairs with drawn turns of other actions."""
        wanted = wanted.reshape(-1, self.columns).T
        turns, own = turns.reshape(_EMBEDDING, -1), project(actions.T, wanted)
        drawn = jax.random.choice(key, turns.shape[1], (self.negatives,), p=batch.weights.ravel())
        pairs = (own, own), (turns, turns), (own, turns)
        similarities = jnp.stack([project(other[:, drawn], first) for first, other in pairs])
        differs = (wanted[:, drawn, None] != wanted[:, None]).any(axis=0)
        masked = jnp.where(differs[None], similarities, np.finfo(np.float32).min)
        return nn.logsumexp(masked, axis=(0, 1)).reshape(batch.weights.shape)
