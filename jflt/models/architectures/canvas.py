"""The *canvas*, an answer that is still being written, and the edits that change it.

The Insertion and Levenshtein Transformers start from an empty canvas, and edit it in rounds. A
canvas of n symbols has n + 1 *gaps*, where gap i lies just before symbol i:

    symbols      a   c
    gaps       0   1   2

This file has no weights. It holds the three edits (delete, insert placeholders, fill them), and the
*expert*, which knows the true answer and says which edits lead there. All arrays have a fixed
width, the *room*, so that every function can be compiled.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

PLACEHOLDER = -1  # This stands for a symbol that has been made room for, but not yet chosen.
NEVER = -1e4  # This is the logit of what cannot be chosen. It is finite, as all logits must be.

Mask = Bool[Array, "batch room"]


class Canvas(NamedTuple):
    """One answer for each row of a batch.

    Attributes:
        symbols: The symbols, which may include `PLACEHOLDER`. Past a row's length they are 0.
        lengths: The number of symbols in each row.
        logits: For each symbol, the logits from which it was chosen.
    """

    symbols: Int[Array, "batch room"]
    lengths: Int[Array, " batch"]
    logits: Float[Array, "batch room alphabet"]

    @classmethod
    def of(cls, symbols: Array, lengths: Array, alphabet: int) -> "Canvas":
        """Makes a canvas of given symbols, each of which counts as certain."""
        symbols = jnp.where(_before(lengths, symbols.shape[1]), symbols, 0)
        return cls(symbols, lengths, certain(symbols, alphabet))

    @property
    def room(self) -> int:
        return self.symbols.shape[1]

    @property
    def is_symbol(self) -> Mask:
        return _before(self.lengths, self.room)

    @property
    def is_gap(self) -> Bool[Array, "batch room+1"]:
        return _before(self.lengths + 1, self.room + 1)

    def only(self, is_kept: Mask) -> "Canvas":
        """Deletes the other symbols, and moves these together."""
        is_kept &= self.is_symbol
        return self._moved(is_kept, is_kept.cumsum(axis=1) - 1, is_kept.sum(axis=1), 0)

    def with_placeholders(self, counts: Int[Array, "batch room+1"], limits: Array) -> "Canvas":
        """Inserts this many placeholders in each gap.

        A row may grow up to its entry in `limits`. If more is asked, the gaps on the left go first.
        """
        free = jnp.maximum(limits - self.lengths, 0)[:, None]
        inserted = jnp.minimum(jnp.where(self.is_gap, counts, 0).cumsum(axis=1), free)
        places = jnp.arange(self.room)[None] + inserted[:, :-1]
        return self._moved(self.is_symbol, places, self.lengths + inserted[:, -1], PLACEHOLDER)

    def filled(self, logits: Float[Array, "batch room alphabet"]) -> "Canvas":
        """Replaces each placeholder by the symbol with the greatest logit at its position."""
        is_new = self.symbols == PLACEHOLDER
        symbols = jnp.where(is_new, logits.argmax(axis=-1), self.symbols)
        return Canvas(symbols, self.lengths, jnp.where(is_new[..., None], logits, self.logits))

    def _moved(self, moves: Mask, places: Array, lengths: Array, between: int) -> "Canvas":
        """Puts the symbols that `moves` flags at new places, and `between` at all the others."""
        at = jnp.arange(len(lengths))[:, None], jnp.where(moves, places, self.room)
        blank = jnp.where(_before(lengths, self.room), between, 0)
        symbols = blank.astype(self.symbols.dtype).at[at].set(self.symbols, mode="drop")
        logits = jnp.zeros_like(self.logits).at[at].set(self.logits, mode="drop")
        return Canvas(symbols, lengths, logits)


def certain(symbols: Array, alphabet: int) -> Array:
    """Gives logits, in a new last axis, that put all the probability on these symbols."""
    return NEVER * (1 - jax.nn.one_hot(symbols, alphabet, dtype=jnp.float32))


def align(canvas: Canvas, target: Canvas) -> tuple[Mask, Mask]:
    """The expert: finds the fewest deletions and insertions that turn a canvas into its target.

    The symbols that stay are a longest common subsequence of the two. Among several, it keeps the
    earliest symbols of the canvas, and matches each as early in the target as it can. So the same
    canvas and target always give the same edits. For the canvas `ba` and the target `abb`, it keeps
    the `b`, matches it with the first `b`, and deletes the `a`.

    Returns:
        Which symbols of the canvas stay, and which symbols of the target they stand for.
    """
    equal = canvas.symbols[:, :, None] == target.symbols[:, None, :]
    equal &= canvas.is_symbol[:, :, None] & target.is_symbol[:, None, :]
    by_symbol = jnp.moveaxis(equal, 1, 0)  # [canvas position, batch, target position]

    # `common[j]` is the length of the longest common subsequence of the rest of the canvas and the
    # target from position j on. `if_matched[j]` is that length if this symbol is matched with j.
    def backwards(common: Array, is_equal: Array) -> tuple[Array, tuple[Array, Array]]:
        if_matched = jnp.pad(jnp.where(is_equal, common[:, 1:] + 1, 0), ((0, 0), (0, 1)))
        common = jnp.maximum(common, jax.lax.cummax(if_matched, axis=1, reverse=True))
        return common, (if_matched, common)

    nothing = jnp.zeros((len(equal), target.room + 1), jnp.int32)
    _, tables = jax.lax.scan(backwards, nothing, by_symbol, reverse=True)
    places = jnp.arange(target.room + 1)[None]

    def forwards(start: Array, table: tuple[Array, Array]) -> tuple[Array, Array]:
        if_matched, common = table
        best = jnp.take_along_axis(common, start[:, None], axis=1)
        loses_nothing = (places >= start[:, None]) & (if_matched == best) & (best > 0)
        match = jnp.where(loses_nothing.any(axis=1), loses_nothing.argmax(axis=1), -1)
        return jnp.maximum(start, match + 1), match

    _, matches = jax.lax.scan(forwards, nothing[:, 0], tables)
    return matches.T >= 0, (matches[..., None] == places[None, :, :-1]).any(axis=0)


def kept_by_expert(canvas: Canvas, target: Canvas) -> Mask:
    """Flags the symbols of a canvas that the expert does not delete.

    If it takes no more edits, the expert keeps just the symbols that are already at their place.
    For the canvas `bbb` and the target `abb` it deletes the first `b`, which is the wrong one,
    whereas `align` deletes the last. The outcome is the same, but the first is a simpler rule.
    """
    stays, _ = align(canvas, target)
    in_place = (canvas.symbols == target.symbols) & canvas.is_symbol & target.is_symbol
    return jnp.where((in_place.sum(axis=1) == stays.sum(axis=1))[:, None], in_place, stays)


class Missing(NamedTuple):
    """Where the symbols of a target belong in a canvas that has only some of them.

    For the target `abcd` and the canvas `b`, the gaps are 0, -, 1, 1, the offsets are 0, -, 0, 1,
    and the counts are 1, 2. A dash stands for a value without meaning.

    Attributes:
        is_missing: Which symbols of the target the canvas lacks.
        gaps: For each of those, the gap that it belongs in.
        offsets: For each of those, how many of the same gap come before it.
        counts: For each gap, how many symbols it lacks.
    """

    is_missing: Mask
    gaps: Int[Array, "batch room"]
    offsets: Int[Array, "batch room"]
    counts: Int[Array, "batch room+1"]

    @classmethod
    def of(cls, target: Canvas, is_present: Mask) -> "Missing":
        is_missing, places = target.is_symbol & ~is_present, jnp.arange(target.room)[None]
        gaps = (target.is_symbol & is_present).cumsum(axis=1)
        offsets = places - jax.lax.cummax(jnp.where(is_present, places + 1, 0), axis=1)
        return cls(is_missing, gaps, offsets, sum_by_gap(is_missing.astype(jnp.int32), gaps))

    def of_own_gap(self, by_gap: Array) -> Array:
        """Gives each symbol of the target the value that its gap has in [batch, room + 1]."""
        return jnp.take_along_axis(by_gap, self.gaps, axis=1)


def sum_by_gap(values: Array, gaps: Int[Array, "batch room"]) -> Array:
    """Adds up the values of a target's symbols within each gap, and gives [batch, room + 1]."""
    totals = jnp.zeros((len(gaps), gaps.shape[1] + 1), values.dtype)
    return totals.at[jnp.arange(len(gaps))[:, None], gaps].add(values)


def random_part(target: Canvas, sizes: Array, draws: Float[Array, "batch room"]) -> Mask:
    """Picks a uniform subset of each target's symbols, of the given size, and aligns it afresh.

    If symbols repeat, a model cannot know which of them were picked: `0` may be either half of
    `00`. Aligning afresh makes what is missing a function of what the model sees.

    Args:
        target: The true answers.
        sizes: The number of symbols to pick in each row.
        draws: Uniform random numbers. The symbols with the lowest are picked.
    """
    return align(target.only(random_places(target, sizes, draws)), target)[1]


def random_places(canvas: Canvas, sizes: Array, draws: Float[Array, "batch room"]) -> Mask:
    """Flags this many symbols of each row, which are those with the lowest draws."""
    ranks = jnp.where(canvas.is_symbol, draws, 2).argsort(axis=1).argsort(axis=1)
    return ranks < sizes[:, None]


def up_to(most: Array, draws: Array) -> Array:
    """Turns uniform numbers in [0, 1) into uniform whole numbers from 0 to `most`."""
    return jnp.minimum((draws * (most + 1)).astype(jnp.int32), most)


def _before(lengths: Array, width: int) -> Array:
    return jnp.arange(width)[None] < lengths[:, None]
