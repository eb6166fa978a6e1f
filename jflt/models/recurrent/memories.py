"""RNNs with a differentiable stack or tape, as in Delétang et al. (2023)."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models import caching
from jflt.models.layers.dense import Dense, Features, dense_function
from jflt.models.layers.initializers import DenseInit, fan_in_uniform
from jflt.models.model import Stepper
from jflt.models.recurrent.base import Layer, Recurrent, unroll
from jflt.tasks.rows import Answering, Visibility

Memory = Float[Array, "cells size batch"]  # The controller reads cell 0.
# From the controller's output and the memory, it gives what each action would leave.
Actions = Callable[[Array, Memory], list[Memory]]

_LECUN = DenseInit(fan_in_uniform(math.sqrt(3)))
_WRITER_WIDTH = 64


class _State(NamedTuple):
    hidden: Array
    memory: Memory
    shares: Array  # of the actions


class _Controlled(Layer):
    """An Elman layer with ReLU reads the memory, and mixes the outcomes of its actions."""

    cell_size: int
    lengths: Int[Array, " batch"]
    uses_cache: ClassVar[bool] = True

    def _run(self, x: Features, cells: int, count: int, actions: Actions) -> Features:
        driven = Dense(self.width, _LECUN, name="input")(x)
        if self.train:
            # A ReLU recurrence can overflow in the padding, and would then turn the gradient of
            # every weight into NaN. This drive keeps the hidden state at 0 there.
            is_padding = jnp.arange(x.shape[-1])[None] >= self.lengths[:, None]
            driven += jnp.where(is_padding, -jnp.inf, 0)[None]
        feedback = self._dense("feedback", self.width + self.cell_size, self.width)
        choose = self._dense("choice", self.width, count)

        def step(state: _State, drive: Array) -> _State:
            hidden = nn.relu(drive + feedback(jnp.concatenate([state.hidden, state.memory[0]])))
            shares = nn.softmax(choose(hidden), axis=0)
            outcomes = zip(shares, actions(hidden, state.memory), strict=True)
            mixed = functools.reduce(jnp.add, (share[None, None] * own for share, own in outcomes))
            return _State(hidden, mixed, shares)

        shapes = (self.width,), (cells, self.cell_size), (count,)
        initial = _State(*(jnp.zeros((*shape, x.shape[1])) for shape in shapes))
        tracks = unroll(self, step, initial, driven)
        self.sow("intermediates", "hidden", tracks.hidden)
        self.sow("intermediates", "actions", tracks.shares)
        return tracks.hidden

    def _dense(self, name: str, inputs: int, outputs: int) -> Callable[[Array], Array]:
        return dense_function(self, name, inputs, outputs, _LECUN)


class StackLayer(_Controlled):
    """It pushes, pops or leaves the stack (Joulin and Mikolov 2015), which never overflows."""

    @nn.compact
    def __call__(self, x: Features) -> Features:
        write = self._dense("write", self.width, self.cell_size)

        def actions(hidden: Array, stack: Memory) -> list[Memory]:
            pushed = jnp.concatenate([write(hidden)[None], stack[:-1]])
            return [pushed, jnp.pad(stack[1:], ((0, 1), (0, 0), (0, 0))), stack]

        step = caching.current_step(self)
        return self._run(x, step.width if step else x.shape[-1], 3, actions)


class TapeLayer(_Controlled):
    """It writes, and turns a circular tape by no cell, by one, or by the input's length."""

    tape_size: int
    jumps: Int[Array, " batch"] | None

    @nn.compact
    def __call__(self, x: Features) -> Features:
        first = self._dense("write1", self.width, _WRITER_WIDTH)
        second = self._dense("write2", _WRITER_WIDTH, _WRITER_WIDTH)
        last = self._dense("write3", _WRITER_WIDTH, self.cell_size)
        jumps = [] if self.jumps is None else [-self.jumps, self.jumps]
        roll_each = jax.vmap(lambda tape, cells: jnp.roll(tape, cells, 0), (2, 0), 2)

        def actions(hidden: Array, tape: Memory) -> list[Memory]:
            value = last(nn.relu(second(nn.relu(first(hidden)))))
            tape = jnp.concatenate([value[None], tape[1:]])
            moved = [jnp.roll(tape, cells, 0) for cells in (0, -1, 1)]
            return moved + [roll_each(tape, cells) for cells in jumps]

        return self._run(x, self.tape_size, 3 + len(jumps), actions)


class MemoryRnn(Recurrent):
    """Tells its layers where each string ends."""

    def layer_fields(self, number: int, tokens: Array, lengths: Array) -> dict[str, Any]:
        return {"lengths": lengths}


class TapeRnn(MemoryRnn):
    """In a causal task the tape has no jumps, as their size would tell where the string ends."""

    needs: Visibility
    answering: Answering | None

    def layer_fields(self, number: int, tokens: Array, lengths: Array) -> dict[str, Any]:
        if caching.current_step(self) and self.answering:
            tokens = self.get_variable("rows", "tokens")
        told = super().layer_fields(number, tokens, lengths)
        if self.answering:
            return told | {"jumps": self.answering.input_lengths(tokens)}
        return told | {"jumps": None if self.needs is Visibility.CAUSAL else lengths - 1}

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        return super().stepper({**variables, "rows": {"tokens": tokens}}, tokens)
