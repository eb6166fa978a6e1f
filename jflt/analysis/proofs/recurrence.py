"""One step of a built-in recurrent model, in any arithmetic that has the methods of `Ranges`."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jflt.analysis.proofs.weights import Values, Weights, dense, weights_of
from jflt.models.recurrent import rnn
from jflt.models.recurrent.base import Recurrent
from jflt.models.recurrent.ssm import DiagonalLayer
from jflt.training.network import Network

# A step adds at most 1 to the size of an LSTM's cell, and in float32 2 ** 24 + 1 is 2 ** 24.
LARGEST_CELL = 2.0**24


def _drives(weights: Weights, x: Values, hidden: Values) -> tuple[Values, Values]:
    """An engine may add the terms of these two products, and their biases, in any order."""
    summands = len(weights["input"]["kernel"]) + len(weights["hidden_kernel"]) + 2
    feedback = hidden.linear(weights["hidden_kernel"], weights["hidden_bias"], summands)
    return dense(x, weights["input"], summands), feedback


def _elman(weights: Weights, x: Values, hidden: Values) -> tuple[Values, ...]:
    drive, feedback = _drives(weights, x, hidden)
    hidden = (drive + feedback).tanh()
    return hidden, hidden


def _gru(weights: Weights, x: Values, hidden: Values) -> tuple[Values, ...]:
    """Rounding is monotonic, and k + (1 - k) rounds to 1, so the state stays in [-1, 1]."""
    drive, feedback = (own.split(3) for own in _drives(weights, x, hidden))
    reset, keep = ((drive[gate] + feedback[gate]).sigmoid() for gate in range(2))
    hidden = keep.blend(hidden, (drive[2] + reset * feedback[2]).tanh()).within(-1, 1)
    return hidden, hidden


def _lstm(weights: Weights, x: Values, hidden: Values, cell: Values) -> tuple[Values, ...]:
    drive, feedback = _drives(weights, x, hidden)
    write, keep, candidate, show = (drive + feedback).split(4)
    cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
    cell = cell.within(-LARGEST_CELL, LARGEST_CELL)
    hidden = (show.sigmoid() * cell.tanh()).within(-1, 1)
    return hidden, hidden, cell


def _diagonal(
    weights: Weights, x: Values, hidden: Values, signed: bool = False
) -> tuple[Values, ...]:
    step, value, gate, skip = dense(x, weights["input"]).split(4)
    kept = step.scaled(-1.0).sigmoid()
    if signed:
        hidden = kept.scaled(2.0, -1.0) * hidden + kept.scaled(-1.0, 1.0) * value
    else:
        hidden = kept.blend(hidden, value)
    # The kernel adds `skip` within the product's sum, so it may be rounded as often as any term.
    width = len(weights["out"]["kernel"])
    read = dense(hidden * gate * gate.sigmoid(), weights["out"], width + 2)
    return (skip.rounded(width + 2) + read).norm(**weights["norm"]), hidden


# Each takes a layer's weights, input and states, and gives its output and its new states.
_LAYERS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "rnn": _elman,
    "gru": _gru,
    "lstm": _lstm,
    "ssm": _diagonal,
    "signed ssm": functools.partial(_diagonal, signed=True),
}

_KINDS: dict[type, str] = {
    rnn.ElmanLayer: "rnn",
    rnn.GruLayer: "gru",
    rnn.LstmLayer: "lstm",
    DiagonalLayer: "ssm",
}


@dataclasses.dataclass(frozen=True)
class Recurrence:
    """Its state is that of all its layers, one after another. It starts at 0."""

    kind: str  # It is a key of `_LAYERS`.
    layers: list[Weights]
    readout: Weights

    @classmethod
    def of(cls, network: Network) -> "Recurrence | None":
        """Gives None for any other model."""
        model = network.model
        if type(model) is not Recurrent or model.layer.module not in _KINDS:
            return None
        sign = "signed " * dict(model.layer.fields).get("negative_eigenvalues", False)
        tree = weights_of(network)
        layers = [tree[f"layer{number}"] for number in range(model.layers)]
        return cls(sign + _KINDS[model.layer.module], layers, tree["readout"])

    @property
    def features(self) -> int:
        return len(self.layers) * self._states_a_layer * len(self.readout["kernel"])

    @property
    def digest(self) -> str:
        arrays = jax.tree.leaves([self.layers, self.readout])
        content = b"".join(array.astype("<f4").tobytes() for array in arrays)
        return hashlib.sha256(self.kind.encode() + content).hexdigest()

    def step(self, state: Values, tokens: np.ndarray) -> tuple[Values, Values]:
        """Gives the new state and the logits."""
        vocabulary, each = len(self.layers[0]["input"]["kernel"]), self._states_a_layer
        x = state.exactly((np.arange(vocabulary)[:, None] == tokens).astype(float))
        before, after = state.split(each * len(self.layers)), []
        for number, weights in enumerate(self.layers):
            x, *own = _LAYERS[self.kind](weights, x, *before[each * number : each * (number + 1)])
            after += own
        return state.joined(after), dense(x, self.readout)

    @property
    def _states_a_layer(self) -> int:
        return 2 if self.kind == "lstm" else 1
