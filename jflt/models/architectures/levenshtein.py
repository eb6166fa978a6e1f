"""The Levenshtein Transformer of Gu et al. (2019), which is `--model=levenshtein`.

A round has three steps, each with its own head and its own pass of the decoder:

    canvas          a x d
    deletion        a d          each symbol stays or goes
    placeholders    a _ _ d      each gap says how many symbols it lacks
    tokens          a b c d      each placeholder chooses its symbol

The answer is done when a round changes nothing. A perfect model needs one round from any draft,
unless a gap lacks more symbols than it can ask for.

Training imitates the expert of `canvas.py`, and adds three mean cross-entropies. The placeholder
head sees a part of the true answer, and the token head sees that part with the true placeholders.
The deletion head sees what the token head has made of those, so it learns from the model's own
mistakes. A model soon stops making any, and would then never learn to repair a user's draft. So
most of the deletion head's canvases are also damaged at random.

Most canvases lack only a symbol or two, or have only a mistake or two. Over a small alphabet, the
expert's edits of a canvas that is far from the answer depend on all of its symbols, and a small
model hardly learns them. If such canvases are the majority, it does not learn the easy ones either.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.architectures.canvas import (
    PLACEHOLDER,
    Canvas,
    Mask,
    Missing,
    certain,
    kept_by_expert,
    random_part,
    random_places,
    sum_by_gap,
    up_to,
)
from jflt.models.architectures.editing import EditingModel, Head, Policy, surprises
from jflt.models.spec import Lengths

_USUAL_ROUNDS = 10
_MOST_PLACEHOLDERS = 255  # This is the paper's limit for one gap.
# Decoding starts on an empty canvas and ends on the whole answer, so each gets a share of the
# training rows. The others show a random part of the answer.
_EMPTY_SHARE, _WHOLE_SHARE = 0.3, 0.15
_DAMAGED_SHARE = 0.75
_REPLACED_SHARE, _DROPPED_SHARE = 0.5, 0.25  # The remaining edits insert a symbol.


class Levenshtein(EditingModel):
    """Its heads are `deletion`, `placeholders` and `tokens`.

    Attributes:
        max_placeholders: The most that one gap can ask for in a round. With None it is the bound
            on an answer at the training lengths, up to 255, as no greater count is ever a target.
        lengths: How long the run's rows are.
    """

    max_placeholders: int | None
    lengths: Lengths

    @property
    def most_placeholders(self) -> int:
        _, longest = self.answering.parts(self.lengths.training)
        longest -= self.answering.spare_positions
        return self.max_placeholders or max(1, min(longest, _MOST_PLACEHOLDERS))

    @property
    def output_heads(self) -> tuple[Head, ...]:
        return (
            Head("deletion", 2, on_gaps=False),  # The choices are to keep and to delete.
            Head("placeholders", self.most_placeholders + 1, on_gaps=True),
            Head("tokens", self.alphabet, on_gaps=False),
        )

    def usual_rounds(self, room: int) -> int:
        return _USUAL_ROUNDS

    def perfect_rounds(self, symbols: int) -> int:
        return -(-symbols // self.most_placeholders)

    def one_round(self, policy: Policy, canvas: Canvas, limits: Int[Array, " batch"]) -> Canvas:
        canvas = canvas.only(policy(canvas, "deletion").argmax(axis=-1) == 0)
        counts = policy(canvas, "placeholders").at[..., 0].add(-self.stop_penalty).argmax(axis=-1)
        canvas = canvas.with_placeholders(counts, limits)
        return canvas.filled(policy(canvas, "tokens"))

    def canvas_losses(
        self, policy: Policy, target: Canvas, limits: Array, draws: Array, smoothing: float
    ) -> Float[Array, " batch"]:
        is_shown = self.shown_part(target, draws)
        canvas, missing = target.only(is_shown), Missing.of(target, is_shown)
        counts = jnp.minimum(missing.counts, self.most_placeholders)
        loss = _mean_loss(policy(canvas, "placeholders"), counts, canvas.is_gap)

        # A gap that lacks more than it can ask for is given the first of its symbols.
        canvas = canvas.with_placeholders(counts, limits)
        wanted = target.only(is_shown | (missing.offsets < self.most_placeholders))
        logits = policy(canvas, "tokens")
        loss += _mean_loss(logits, wanted.symbols, canvas.symbols == PLACEHOLDER, smoothing)

        canvas = self.damaged(canvas.filled(jax.lax.stop_gradient(logits)), limits, draws)
        stays = kept_by_expert(canvas, target)
        return loss + _mean_loss(policy(canvas, "deletion"), 1 - stays, canvas.is_symbol)

    def shown_part(self, target: Canvas, draws: Array) -> Mask:
        """Draws the symbols of each target that the placeholder head is shown."""
        kind, sizes = draws[0, :, 0], target.lengths - _mostly_few(target.lengths, draws[0, :, 1])
        sizes = jnp.where(kind < _EMPTY_SHARE + _WHOLE_SHARE, target.lengths, sizes)
        return random_part(target, jnp.where(kind < _EMPTY_SHARE, 0, sizes), draws[1, :, :-1])

    def damaged(self, canvas: Canvas, limits: Array, draws: Array) -> Canvas:
        """In most rows, makes a few random edits, each of which replaces, drops or inserts."""
        counts = _mostly_few(canvas.lengths, draws[2, :, 1])
        counts = jnp.where(draws[2, :, 0] < _DAMAGED_SHARE, counts, 0)
        is_hit, fate = random_places(canvas, counts, draws[3, :, :-1]), draws[4, :, :-1]
        is_replaced = is_hit & (fate < _REPLACED_SHARE)
        is_dropped = is_hit & (fate >= 1 - _DROPPED_SHARE)
        inserts = (is_hit & ~is_replaced & ~is_dropped).astype(jnp.int32)

        shifts = 1 + up_to(jnp.int32(self.alphabet - 2), draws[5, :, :-1])
        others = (canvas.symbols + shifts) % self.alphabet
        canvas = canvas._replace(symbols=jnp.where(is_replaced, others, canvas.symbols))
        canvas = canvas.only(~is_dropped)

        # An insertion goes into any gap alike, since a draft may have a stray symbol at either end.
        # The fate of an insertion is uniform within its share, so it can choose the gap as well.
        where = (fate - _REPLACED_SHARE) / (1 - _REPLACED_SHARE - _DROPPED_SHARE)
        gaps = up_to(canvas.lengths[:, None], jnp.maximum(where, 0))
        canvas = canvas.with_placeholders(sum_by_gap(inserts, gaps), limits)
        symbols = up_to(jnp.int32(self.alphabet - 1), draws[5, :, :-1])
        return canvas.filled(certain(symbols, self.alphabet))


def _mostly_few(most: Array, draws: Array) -> Array:
    """Turns uniform numbers in [0, 1) into counts from 1 to `most`, of which about half are 1."""
    return jnp.minimum(((most + 1.0) ** (draws**2)).astype(jnp.int32), most)


def _mean_loss(logits: Array, targets: Array, is_scored: Array, smoothing: float = 0.0) -> Array:
    """Gives each row's mean cross-entropy at its scored positions, or 0 if it has none."""
    losses = jnp.take_along_axis(surprises(logits, smoothing), targets[..., None], axis=-1)[..., 0]
    return jnp.where(is_scored, losses, 0).sum(axis=1) / jnp.maximum(is_scored.sum(axis=1), 1)
