"""Transformers that run the same layers again and again.

The count is fixed or grows with the input (Fan et al. 2025), or each position learns when to halt
(the Universal Transformer of Dehghani et al. 2019).
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.architectures.transformer import Block, Transformer
from jflt.models.layers.dense import Features, dense_function
from jflt.models.layers.initializers import DenseInit, constant, glorot, normal
from jflt.models.model import FOR_LOSS, Part, Stepper
from jflt.tasks.objectives import Objective
from jflt.tasks.rows import Answering
from jflt.tasks.task import Batch

_Carry = TypeVar("_Carry")
Layers = Callable[[Features], Features]

_HALT_AT = 0.99
_PONDER_COST = 0.01


class _Pondering(NamedTuple):
    state: Features
    output: Features
    halted: Float[Array, "batch time"]  # It is the sum of the probabilities so far.
    ponder: Float[Array, "batch time"]  # It is the steps taken, plus the remainder.


class Looped(Transformer):
    loops: int
    loops_per_symbol: int
    halting: bool
    answering: Answering | None

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        scheme, embedded = self.scheme(name="positions"), self._embed(tokens)
        blocks = self._blocks(scheme, train)
        if self.halting:
            positions = self._placed(scheme, jnp.zeros_like(embedded), train)
            x = self._until_halted(blocks, embedded, positions, lengths)
        else:
            x = self._counted(blocks, self._placed(scheme, embedded, train), tokens, lengths)
        return self._read_out(self._normed(x))

    def _counted(
        self, blocks: list[Part[Block]], x: Features, tokens: Array, lengths: Array
    ) -> Features:
        """Rows with fewer loops begin later, so that the last loop is the last of every row."""
        symbols = self.answering.input_lengths(tokens) if self.answering else lengths - 1
        most = self.loops + self.loops_per_symbol * (tokens.shape[1] - 1)
        first = most - self.loops - self.loops_per_symbol * jnp.maximum(symbols, 0)

        def loop(layers: Layers, z: Features, number: Array) -> Features:
            return jnp.where((number >= first)[None, :, None], layers(z + x), z)

        return self._repeat(blocks, lengths, loop, jnp.zeros_like(x), most, first.min())

    def _until_halted(
        self, blocks: list[Part[Block]], x: Features, positions: Features, lengths: Array
    ) -> Features:
        """This is adaptive computation time, with at most `loops` steps."""
        steps = self.param("steps", normal(len(x) ** -0.5), (self.loops, len(x)), len(x))
        halt = dense_function(self, "halt", len(x), 1, DenseInit(glorot(), constant(1.0)))

        def loop(layers: Layers, own: _Pondering, number: Array) -> _Pondering:
            given = own.state + positions + steps[number][:, None, None]
            wish, is_running = nn.sigmoid(halt(given)[0]), own.halted < 1
            ends = is_running & (own.halted + wish > _HALT_AT)
            share = jnp.where(ends, 1 - own.halted, is_running * wish)
            state = layers(given)
            return _Pondering(
                state,
                share[None] * state + (1 - share[None]) * own.output,
                jnp.where(ends, 1, own.halted + share),
                own.ponder + is_running + ends * share,
            )

        initial = _Pondering(x, jnp.zeros_like(x), *[jnp.zeros(x.shape[1:])] * 2)
        last = self._repeat(blocks, lengths, loop, initial, self.loops)
        self.sow(FOR_LOSS, "ponder", last.ponder)
        self.sow("intermediates", "ponder", last.ponder[None])
        return last.output

    def _repeat(
        self,
        blocks: list[Part[Block]],
        lengths: Array,
        loop: Callable[[Layers, _Carry, Any], _Carry],
        carry: _Carry,
        count: int,
        first: Array | int = 0,
    ) -> _Carry:
        """All loops but the last are one scan, which keeps only their inputs for the gradient.

        The last makes the parameters, and its activations are the ones that are shown.
        """
        key = self.make_rng("dropout") if self.has_rng("dropout") else jax.random.key(0)

        def unbound(number: Array, x: Features) -> Features:
            for n, block in enumerate(blocks):
                own = {"params": self.variables["params"][f"layer{n}"]}
                rngs = {"dropout": jax.random.fold_in(key, number * len(blocks) + n)}
                x = block(parent=None).apply(own, x, lengths, rngs=rngs)  # type: ignore[assignment]
            return x

        def bound(x: Features) -> Features:
            for block in blocks:
                x = block()(x, lengths)
            return x

        @jax.checkpoint
        def scanned(carry: _Carry, number: Array) -> tuple[_Carry, None]:
            def run() -> _Carry:
                return loop(lambda x: unbound(number, x), carry, number)

            return jax.lax.cond(number >= first, run, lambda: carry), None

        if count > 1 and not self.is_initializing():
            carry, _ = jax.lax.scan(scanned, carry, jnp.arange(count - 1))
        return loop(bound, carry, count - 1)

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        """Each loop would need a cache of its own."""
        return None

    @nn.nowrap
    def training_losses(
        self, objective: Objective, logits: Array, batch: Batch, sown: Any, key: Array
    ) -> Float[Array, "batch time"]:
        """A row's mean ponder is added at each position that counts."""
        losses = objective.training_losses(logits, batch.targets)
        if not self.halting:
            return losses
        lengths = batch.lengths[:, None]
        real = jnp.where(jnp.arange(logits.shape[1])[None] < lengths, sown["ponder"][0], 0)
        mean = real.sum(axis=1, keepdims=True) / jnp.maximum(lengths, 1)
        return losses + _PONDER_COST * objective.terms(self.columns) * mean
