"""The engine that runs the Flax module itself, and lets JAX differentiate it and XLA compile it.

It takes any model, on any device. The module is the definition of the model, so this engine is
also the reference that the fused kernel is tested against.
"""

import dataclasses
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jflt.engines import scored_readout
from jflt.engines.engine import Engine, Judged, Speed, floats_a_position, step_streams
from jflt.models.attention.softmax import LONGEST_AT_ONCE, QUERY_BLOCK
from jflt.models.layers.dense import WIDEST_ONE_HOT
from jflt.models.model import FOR_LOSS, READOUT, STATE
from jflt.models.parameters import layout_of, with_state
from jflt.models.spec import BoundModel
from jflt.tasks.objectives import Softmax
from jflt.tasks.task import Batch

# On a CPU, a large batch is differentiated in parts. Each has at least this many rows, which fill
# the vectors of the linear recurrence, and this many positions, which outweigh XLA's cost for each
# operation. A narrow model needs more positions for that, and `_NARROW_PART` says how many.
_ROWS_IN_A_PART, _POSITIONS_IN_A_PART, _NARROW_PART = 8, 1024, 2**18
# Parts would repeat the same random draws, and would multiply the turns of a loop over positions.
# This finds either in a program as JAX prints it.
_DRAW_OR_LOOP = re.compile(r"= (random_bits|random_gamma|rng_bit_generator|scan|while)\[")

Piece = tuple[Batch, dict[str, jax.Array]]  # some rows, and the random streams for them


class XlaEngine(Engine):
    """Applies the Flax module to padded rows. `Engine` says what each method takes and gives."""

    name = "xla"
    vmapped = True
    computes_padding = True
    training_buckets = 3  # Each further bucket is faster to run and slower to compile.
    scoring_buckets = 5
    speed = Speed(7e9, position_overhead=300, pair_overhead=30, pairs_computed=1.5)

    def logits(self, params: jax.Array, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
        variables = layout_of(self.model).variables(params)
        return jnp.asarray(self.model.apply(variables, tokens, lengths, train=False), jnp.float32)

    def judge(self, params: jax.Array, batch: Batch) -> Judged:
        if not self._skips_unscored:
            return super().judge(params, batch)
        variables = layout_of(self.model).variables(params)
        _, written = self.model.apply(
            variables, batch.tokens, batch.lengths, train=False, mutable=[READOUT]
        )
        (readout,) = written[READOUT]["parts"]
        return scored_readout.judge(readout, batch.targets[..., 0], batch.weights)

    def errors(self, params: jax.Array, batch: Batch) -> jax.Array:
        return error_counts(self.judge(params, batch), batch.weights)

    def loss_and_gradient(
        self, params: jax.Array, buckets: Sequence[Batch], seed: Any = 0, step: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        streams = step_streams(seed, step, len(buckets))
        terms = self.objective.terms(self.model.columns)
        count = sum(batch.weights.sum() * terms for batch in buckets)
        layout = layout_of(self.model)
        variables = layout.variables(params)

        def share_of_loss(tree: dict, pieces: Sequence[Piece]) -> tuple[jax.Array, dict]:
            current = variables | {"params": tree}
            sums = []
            for batch, rngs in pieces:
                losses, current = self._losses(current, batch, rngs)
                sums.append(losses.sum())
            return jnp.divide(sum(sums), count), current

        def differentiate(*pieces: Piece) -> tuple[jax.Array, jax.Array]:
            with_gradient = jax.value_and_grad(share_of_loss, has_aux=True)
            (loss, updated), gradient = with_gradient(variables["params"], pieces)
            return loss, with_state(layout.to_flat(gradient), updated)

        pieces = list(zip(buckets, streams, strict=True))
        counts = [self._parts(variables, *piece) for piece in pieces]
        if max(counts) == 1:
            return differentiate(*pieces)
        sums = jnp.zeros(()), jnp.zeros_like(params)
        for piece, parts in zip(pieces, counts, strict=True):
            sums = _add_in_parts(differentiate, piece, parts, sums)
        return sums

    def _parts(self, variables: dict, batch: Batch, rngs: dict[str, jax.Array]) -> int:
        """Says into how many equal parts to cut a bucket, so that each stays in a CPU's cache."""
        rows, time = batch.tokens.shape
        # The root of the number of parameters grows as the width does.
        positions = max(_POSITIONS_IN_A_PART, _NARROW_PART / math.sqrt(self.parameters))
        fewest = max(_ROWS_IN_A_PART, math.ceil(positions / time))
        size = next((size for size in range(fewest, rows) if rows % size == 0), rows)
        # A model's state changes once in each pass, and a PyTorch module may hide one.
        has_state = STATE in variables or self.model.calls_pytorch
        if size == rows or has_state or jax.default_backend() != "cpu":
            return 1
        program = str(jax.make_jaxpr(self._losses)(variables, batch, rngs))
        return 1 if _DRAW_OR_LOOP.search(program) else rows // size

    def activation_floats(self, bound: BoundModel, rows: int, time: int, training: bool) -> int:
        per_position = floats_a_position(bound) + bound.spec.kept_floats(bound, time, training)
        attention = bound.spec.pair_work(bound)
        if attention:
            at_once = time if time <= LONGEST_AT_ONCE else QUERY_BLOCK
            per_position += 3 * bound.heads * int(min(at_once, attention.keys))
        # Training keeps every layer for the backward pass, and scoring only two at a time.
        layers_kept = bound.layers + 1 if training else 2
        return rows * time * per_position * layers_kept + self._wide_logit_floats(rows * time)

    def positions_at_once(self, wanted: int) -> int:
        return wanted if self._skips_unscored else super().positions_at_once(wanted)

    @property
    def _is_wide(self) -> bool:
        return self.objective == Softmax(is_wide=True)

    @property
    def _skips_unscored(self) -> bool:
        """Whether logits are computed only at the scored positions; see `scored_readout.py`."""
        return self._is_wide and self.model.offers_readout

    def _wide_logit_floats(self, positions: int) -> int:
        """Counts a wide softmax's logits, probabilities and gradient. A narrow one is ignored."""
        if self._skips_unscored:
            positions = scored_readout.chunk_size(positions, self.model.columns)
        return 3 * positions * self.model.columns if self._is_wide else 0

    def _multiply_adds_a_position(self, scored_share: float) -> float:
        """Leaves out the tables that are looked up, and a wide readout where it is skipped."""
        model, shapes = self.model, layout_of(self.model).shapes
        work: float = self.parameters
        tables = []
        if model.offers_readout and model.vocabulary > WIDEST_ONE_HOT:
            # A recurrent layer's table has a row for each token, as wide as all of its gates.
            tables = [
                math.prod(shape)
                for name, shape in shapes.items()
                if model.vocabulary in shape and not name.startswith("readout/")
            ]
            work -= sum(tables)
        if self._skips_unscored:
            if "readout/kernel" in shapes:
                work -= (1 - scored_share) * math.prod(shapes["readout/kernel"])
            else:  # The readout is tied to the table.
                work += scored_share * max(tables, default=0)
        return work

    def _losses(
        self, variables: dict, batch: Batch, rngs: dict[str, jax.Array]
    ) -> tuple[jax.Array, dict]:
        """Gives the weighted losses or their sum, and the variables with any new model state."""
        mutable = [READOUT] if self._skips_unscored else [FOR_LOSS, STATE]
        logits, written = self.model.apply(
            variables, batch.tokens, batch.lengths, train=True, rngs=rngs, mutable=mutable
        )
        if self._skips_unscored:
            (readout,) = written[READOUT]["parts"]
            targets = batch.targets[..., 0]
            return scored_readout.total_loss(readout, targets, batch.weights), variables
        # The logits are masked as well as the losses, since the gradient of a masked NaN is NaN.
        is_padding = jnp.arange(batch.tokens.shape[1])[None] >= batch.lengths[:, None]
        logits = jnp.where(is_padding[..., None], 0, jnp.asarray(logits, jnp.float32))
        if STATE in variables:
            variables = variables | {STATE: written[STATE]}
        losses = self.model.training_losses(
            self.objective, logits, batch, written.get(FOR_LOSS), rngs["params"]
        )
        return weighted(losses, batch.weights), variables


def _add_in_parts(function: Callable[[Piece], Any], piece: Piece, parts: int, sums: Any) -> Any:
    """Adds to `sums` what the function gives for each of this many equal parts of the rows."""
    batch, rngs = piece

    def add_part(sums: Any, part: Batch) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, sums, function((part, rngs))), None

    in_parts = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)
    return jax.lax.scan(add_part, sums, in_parts)[0]


def error_counts(judged: Judged, weights: jax.Array) -> jax.Array:
    """Sums what was found at each position into [rows, the `ErrorColumn`s]."""
    losses, is_right, is_finite = judged
    wrong = jnp.where(is_right, 0, weights)
    losses = weighted(losses, weights)
    # The greatest weight among some positions is the number of strings that have any of them.
    not_finite = jnp.where(is_finite, 0, weights).max(axis=-1)
    # A NaN that comes back through attention reaches the first position too. A recurrence that
    # overflows leaves that position finite, and then the string itself is what failed.
    maybe_spoiled = jnp.where(is_finite[:, 0], 0, not_finite)
    sums = losses.sum(axis=-1), wrong.sum(axis=-1), wrong.max(axis=-1)
    wrong_last = jnp.where(is_right, 0, _strings_ending(weights)).sum(axis=-1)
    return jnp.stack([*sums, not_finite, wrong_last, maybe_spoiled], axis=-1)


def _strings_ending(weights: jax.Array) -> jax.Array:
    """Counts, at each position [rows, time], the strings that are scored there for the last time.

    Where a weight falls, strings end: 3 3 1 1 0 gives 0 2 0 1 0. A row of one string may also have
    gaps, and then only its last fall counts: 1 0 1 0 gives 0 0 1 0. A shared row has no gaps.
    """
    falls = jnp.maximum(weights - jnp.pad(weights[:, 1:], ((0, 0), (0, 1))), 0)
    places = jnp.arange(weights.shape[1])[None]
    is_last = places == jnp.where(weights > 0, places, 0).max(axis=1, keepdims=True)
    is_shared = weights.max(axis=1, keepdims=True) > 1
    return jnp.where(is_shared | is_last, falls, 0)


def weighted(losses: jax.Array, weights: jax.Array) -> jax.Array:
    """Multiplies losses by their weights, so that a weight of 0 gives 0 even for a NaN."""
    return jnp.where(weights > 0, losses, 0) * weights


@dataclasses.dataclass(frozen=True)
class TorchEngine(XlaEngine):
    """Runs a module that calls back to PyTorch, which gains nothing from `vmap` or from buckets.

    Attributes:
        threads: If given, members run side by side in processes that each have this many threads.
    """

    name = "torch"
    vmapped = False
    training_buckets = 1

    threads: int | None = None

    def logits(self, params: jax.Array, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
        with self._tracing():
            return super().logits(params, tokens, lengths)

    def loss_and_gradient(
        self, params: jax.Array, buckets: Sequence[Batch], seed: Any = 0, step: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        with self._tracing():
            return super().loss_and_gradient(params, buckets, seed, step)

    def for_members(self, members: int, cores: int) -> Engine:
        """Divides the cores once for the run, as PyTorch's rounding depends on its threads."""
        if min(members, cores) < 2:
            return self
        return dataclasses.replace(self, threads=max(cores // members, 1))

    def _tracing(self) -> Any:
        from jflt.models.custom.pytorch.adapter import traced_by_an_engine  # It needs PyTorch.

        return traced_by_an_engine(self.threads)

    def devices(self) -> list[Any]:
        """Gives the GPU that PyTorch computes on if JAX has it too, and otherwise the CPU."""
        if jax.default_backend() == "gpu" and self.model.pytorch_device() == "cuda":
            return jax.local_devices()[:1]
        return super().devices()
