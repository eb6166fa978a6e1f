"""The Insertion Transformer of Stern et al. (2019), which is `--model=insertion`.

In each round, every gap of the canvas chooses a symbol to insert, or nothing. The answer is done
when all gaps choose nothing, which the paper calls slot termination. A model that always inserts
the centre of what a gap lacks writes n symbols in floor(log2 n) + 1 rounds:

    round 1         d
    round 2     b   d   f
    round 3   a b c d e f g

A training step shows the model a part of the true answer. Each gap's target is a distribution over
the symbols that it lacks, or nothing if it lacks none, and the loss is the mean cross-entropy of
the gaps. The *order* decides the parts and the distributions:

    order            the part that is shown           weight of a missing symbol
    tree             the first levels of the tree     1 at the gap's centre
    ... temperature  a random subset                  softmax(-|distance to centre| / temperature)
    uniform          a random subset                  the same for all
    left-to-right    a prefix                         1 for the next symbol

The second line is the paper's balanced binary tree. It suits words, which seldom repeat. Over a
small alphabet a random subset does not show where its symbols came from, so the first line, which
trains on just the canvases that a perfect decoder meets, is the default.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.architectures.canvas import (
    PLACEHOLDER,
    Canvas,
    Mask,
    Missing,
    random_part,
    sum_by_gap,
    up_to,
)
from jflt.models.architectures.editing import EditingModel, Head, Policy, surprises

# A lower temperature gives the same weights, but may be 0 in float32, and then gives NaN.
_COLDEST = 1e-3


class Insertion(EditingModel):
    """Its one head has a logit for each symbol, and a last one for inserting nothing.

    Attributes:
        order: "tree", "uniform" or "left-to-right".
        temperature: How far the tree's weights spread from a gap's centre. With 0 they do not.
        parallel: Whether every gap inserts in each round, or only the one that is most certain.
    """

    order: str
    temperature: float
    parallel: bool

    @property
    def output_heads(self) -> tuple[Head, ...]:
        return (Head("insertion", self.alphabet + 1, on_gaps=True),)

    def usual_rounds(self, room: int) -> int:
        """Each round adds a symbol, so the limit on the length is enough."""
        return room

    def perfect_rounds(self, symbols: int) -> int:
        return symbols.bit_length() if self.parallel and self.order != "left-to-right" else symbols

    def one_round(self, policy: Policy, canvas: Canvas, limits: Int[Array, " batch"]) -> Canvas:
        logits = policy(canvas, "insertion").at[..., -1].add(-self.stop_penalty)
        inserts = canvas.is_gap & (logits.argmax(axis=-1) < self.alphabet)
        if not self.parallel:
            certainty = jnp.where(inserts, jax.nn.log_softmax(logits).max(axis=-1), -jnp.inf)
            inserts &= jnp.arange(canvas.room + 1)[None] == certainty.argmax(axis=1)[:, None]
        grown = canvas.with_placeholders(inserts.astype(jnp.int32), limits)
        gaps = (grown.symbols != PLACEHOLDER).cumsum(axis=1)  # It counts the old symbols before.
        return grown.filled(jnp.take_along_axis(logits[..., :-1], gaps[..., None], axis=1))

    def canvas_losses(
        self, policy: Policy, target: Canvas, limits: Array, draws: Array, smoothing: float
    ) -> Float[Array, " batch"]:
        is_shown = self.shown_part(target, draws)
        canvas, missing = target.only(is_shown), Missing.of(target, is_shown)
        costs = surprises(policy(canvas, "insertion"), smoothing)
        of_symbols = costs[jnp.arange(len(costs))[:, None], missing.gaps, target.symbols]
        of_nothing = jnp.where(canvas.is_gap & (missing.counts == 0), costs[..., -1], 0)
        total = (self.weights(missing) * of_symbols).sum(axis=1) + of_nothing.sum(axis=1)
        return total / (canvas.lengths + 1)

    def shown_part(self, target: Canvas, draws: Array) -> Mask:
        """Draws the symbols of each target that a training step shows. It may be none, or all."""
        draw = draws[0, :, 0]
        if self.order == "tree" and self.parallel and not self.temperature:
            rounds = tree_rounds(target)
            return target.is_symbol & (rounds <= up_to(rounds.max(axis=1), draw)[:, None])
        sizes = up_to(target.lengths, draw)
        if self.order == "left-to-right":
            return jnp.arange(target.room)[None] < sizes[:, None]
        return random_part(target, sizes, draws[1, :, :-1])

    def weights(self, missing: Missing) -> Float[Array, "batch room"]:
        """Weighs each missing symbol, so that those of one gap sum to 1."""
        counts, offsets = missing.of_own_gap(missing.counts), missing.offsets
        if self.order == "left-to-right":
            weights = offsets == 0
        elif self.order == "uniform":
            weights = jnp.ones_like(offsets)
        elif self.temperature:
            # Rounding down lowers a whole gap's distances alike, and makes its greatest weight 1.
            distances = jnp.abs(2 * offsets - (counts - 1)) // 2
            weights = jnp.exp(-distances / max(self.temperature, _COLDEST))
        else:
            weights = offsets == (counts - 1) // 2
        weights = jnp.where(missing.is_missing, weights, 0).astype(jnp.float32)
        return weights / jnp.maximum(missing.of_own_gap(sum_by_gap(weights, missing.gaps)), 1)


def tree_rounds(target: Canvas) -> Int[Array, "batch room"]:
    """Gives the round, from 1, in which centre-first insertion writes each symbol, and else 0.

    Of two centres, the left one goes first. For six symbols the rounds are 2, 3, 1, 3, 2, 3.
    """
    places = jnp.broadcast_to(jnp.arange(target.room)[None], target.symbols.shape)
    first, last = jnp.zeros_like(places), target.lengths[:, None] - 1  # the span of a symbol's gap
    rounds = jnp.zeros_like(places)
    for number in range(1, target.room.bit_length() + 1):
        centre = (first + last) // 2
        rounds = jnp.where((rounds == 0) & (places == centre), number, rounds)
        first = jnp.where(places > centre, centre + 1, first)
        last = jnp.where(places < centre, centre - 1, last)
    return jnp.where(target.is_symbol, rounds, 0)
