"""The output of a one-layer Transformer, from the counts of what it has read, with its rounding.

A token's *kind* is its symbol and, under `cos`, whether its position is odd. Keys of one kind have
one score and one value, so attention is a mean over kinds, weighted by their counts.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jflt._base.compilation import program
from jflt.analysis.proofs.coarse_intervals import Balls
from jflt.analysis.proofs.ranges import APPROXIMATION, DECISIVE, ROUNDING, UNDERFLOW, Ranges, lead
from jflt.analysis.proofs.weights import Values, Weights, dense, weights_of
from jflt.models.architectures.transformer import Block, Transformer
from jflt.models.attention import multi_head
from jflt.models.positions import absolute
from jflt.models.positions.base import NoPositions
from jflt.training.network import Network

# With one layer, an encoder's last position sees just what a decoder's does.
_MIXERS = (
    multi_head.CausalAttention,
    multi_head.BidirectionalAttention,
    multi_head.TensorProductAttention,
)
_PERIODS: dict[type, int] = {NoPositions: 1, absolute.Alternating: 2}
_MOST_KINDS = 64
_COARSE_NUMBERS, _FINE_NUMBERS = 2**15, 2**18  # So many at once stay in the processor's cache.

WRONG, PROBABLY_WRONG, PROBABLY_RIGHT, RIGHT = range(4)  # "Probably" is within rounding.


class _Wiring(NamedTuple):
    residual: bool
    pre_norm: bool
    activation: str
    log_length: bool
    is_softmax: bool


class _Table(NamedTuple):
    """Whatever float32 computes lies within `radius` of `centre`. The last axis is the kind."""

    centre: Any
    radius: Any

    @classmethod
    def of(cls, ranges: Ranges, *shape: int) -> "_Table":
        centre, radius = (ranges.low + ranges.high) / 2, (ranges.high - ranges.low) / 2
        radius += ROUNDING * abs(centre)  # The table itself may be rounded to float32.
        return cls(*(own.reshape(*shape or own.shape) for own in (centre, radius)))


@dataclasses.dataclass(frozen=True)
class OneLayer:
    wiring: _Wiring
    weights: Weights
    tables: dict[str, _Table]
    vocabulary: int
    period: int

    @classmethod
    def of(cls, network: Network) -> "OneLayer | None":
        """Gives None for any other model."""
        model = network.model
        if type(model) is not Transformer or model.layers > 1:
            return None
        if model.block is not Block or model.mixer.module not in _MIXERS:
            return None
        period, preset = _PERIODS.get(model.scheme.module, 0), model.preset
        if not 0 < period * model.vocabulary <= _MOST_KINDS or preset.embed_projection:
            return None
        log_length = dict(model.mixer.fields)["log_length"]
        is_softmax = not network.task.outputs.objective.sigmoid_loss
        wiring = _Wiring(preset.residual, model.pre_norm, preset.activation, log_length, is_softmax)
        weights = weights_of(network)
        with np.errstate(all="ignore"):
            return cls(wiring, weights, _tables(model, weights, period), model.vocabulary, period)

    @property
    def kinds(self) -> int:
        return self.vocabulary * self.period

    @property
    def width(self) -> int:
        return len(self.weights["readout"]["kernel"])

    def kind(self, token: int, position: int) -> int:
        return token + self.vocabulary * (position % self.period)

    def coarsely(self, counts: np.ndarray, last: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Grades outputs after [kinds, n] counts and [n] last kinds, by [columns, n] targets."""
        most = _COARSE_NUMBERS // 2 ** math.ceil(math.log2(self.width))
        size = min(256, most) if len(last) <= 512 else max(1, 4 * most)
        padded = [_padded(own, size) for own in (counts, last, targets)]
        chunks = (
            _coarse(self.wiring, self.weights, self.tables, *(a[..., n : n + size] for a in padded))
            for n in range(0, len(last), size)
        )
        return np.concatenate(list(chunks))[: len(last)]

    def finely(self, counts: np.ndarray, last: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Does the same with far tighter bounds, and a hundred times the work."""
        size, grades = max(1, _FINE_NUMBERS // (4 * self.width**2)), []
        for cut in (slice(n, n + size) for n in range(0, len(last), size)):
            with np.errstate(all="ignore"):
                own = logits(
                    Ranges, self.wiring, self.weights, self.tables, counts[:, cut], last[cut]
                )
                centre = (own.low + own.high) / 2
                grades.append(_grades(self.wiring, own.low, centre, own.high, targets[:, cut]))
        return np.concatenate(grades)


def _padded(array: np.ndarray, size: int) -> np.ndarray:
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % size)])


def _tables(model: Transformer, weights: Weights, period: int) -> dict[str, _Table]:
    width, heads, layer = model.d_model, model.heads, weights["layer0"]
    size, kinds = width // heads, period * model.vocabulary
    scale = math.sqrt(width) if model.preset.scales_embedding else 1.0
    x = Ranges.exactly(np.tile(weights["embed"].T, period)).scaled(scale).rounded(1)
    if period > 1:
        x += Ranges.exactly(np.tile(np.repeat([1.0, -1.0], model.vocabulary), (width, 1)))
    read = x.promoted().norm(**layer["norm1"]) if model.pre_norm else x
    made = {name: dense(read, own) for name, own in layer["attention"].items() if name != "out"}
    queries, keys = np.divmod(np.arange(kinds**2), kinds)
    products = made["query"].take(queries) * made["key"].take(keys)
    by_head = np.kron(np.eye(heads), np.ones((size, 1))) / math.sqrt(size)
    scores = products.linear(by_head, np.zeros(heads)).rounded(4)
    roles = {"role": _Table.of(made["role"])} if "role" in made else {}
    return roles | {
        "input": _Table.of(x),
        "value": _Table.of(made["value"], heads, size, kinds),
        "score": _Table(*(own.swapaxes(1, 2) for own in _Table.of(scores, heads, kinds, kinds))),
    }


@program(static=1)
def _coarse(
    wiring: _Wiring, weights: Weights, tables: Any, counts: Any, last: Any, targets: Any
) -> jax.Array:
    own = logits(Balls, wiring, weights, tables, counts, last)
    return _grades(wiring, own.centre - own.radius, own.centre, own.centre + own.radius, targets)


def _grades(wiring: _Wiring, low: Any, centre: Any, high: Any, targets: Any) -> Any:
    xp = centre.__array_namespace__()
    if wiring.is_softmax:
        low, centre, high = lead(low, high), lead(centre, centre), lead(high, low)
    is_on, is_off = low > DECISIVE, high < -DECISIVE
    grades = xp.where(xp.where(targets, centre >= 0, centre < 0), PROBABLY_RIGHT, PROBABLY_WRONG)
    grades = xp.where(is_on | is_off, xp.where(is_on == targets, RIGHT, WRONG), grades)
    return grades.min(axis=0).astype(np.int8)


def logits(
    sets: type[Values], wiring: _Wiring, weights: Weights, tables: Any, counts: Any, last: Any
) -> Values:
    def at_last(name: str) -> Values:
        return sets.around(*(own[:, last] for own in tables[name]))

    layer, mixed = weights["layer0"], sets.around(*_attend(wiring, tables, counts, last)).promoted()
    if "role" in tables:
        mixed *= at_last("role")
    # The kernel adds a residual within a product's sum, so it is rounded as often as any term.
    summands = len(mixed.centre) + len(tables["value"].centre) * len(counts) + 2
    x = read = dense(mixed, layer["attention"]["out"], summands)
    if wiring.residual:
        x = (x + at_last("input").rounded(summands)).promoted()
        read = x.norm(**layer["norm2" if wiring.pre_norm else "norm1"])
    hidden = dense(read, layer["ffn1"])
    summands = len(hidden.centre) + 2
    y = dense(
        hidden.relu() if wiring.activation == "relu" else hidden.gelu(), layer["ffn2"], summands
    )
    if wiring.residual:
        y += (x if wiring.pre_norm else read).rounded(summands)
        y = y.norm(**(weights["norm"] if wiring.pre_norm else layer["norm2"]))
    return dense(y, weights["readout"])


def _attend(wiring: _Wiring, tables: Any, counts: Any, last: Any) -> tuple[Any, Any]:
    """Gives the centre and the radius of the heads' outputs, however an engine sums the keys."""
    values, xp = tables["value"], counts.__array_namespace__()
    heads, size, kinds = values.centre.shape
    keys, is_seen = counts.sum(axis=0)[None, None], (counts > 0)[None]
    scores, errors = (own[..., last] for own in tables["score"])  # [heads, kinds, sets]
    errors = errors + 16 * ROUNDING * abs(scores)
    if wiring.log_length:
        errors = (errors + 2 * APPROXIMATION * abs(scores)) * xp.log(keys)
        scores = scores * xp.log(keys)
    scores = xp.where(is_seen, scores, -np.inf)
    each = xp.exp(scores - scores.max(axis=1, keepdims=True))
    each /= (each * counts[None]).sum(axis=1, keepdims=True)
    shares = each * counts[None]

    def mean(table: Any, weights: Any = shares) -> Any:
        return sum(table[:, :, k, None] * weights[:, None, k] for k in range(kinds))

    # If each exponential errs by a factor, each share errs by two. The centre has its own errors.
    factor = xp.expm1(2 * xp.where(is_seen, errors + 2 * APPROXIMATION, 0).max(axis=1))[:, None]
    sizes = abs(values.centre) + values.radius
    centre, total = mean(values.centre), mean(sizes)
    own = (factor + 2 * (heads * (size + kinds) + 8) * ROUNDING) * total + mean(values.radius)
    # In any order, a sum's partial sums hold n (n + 1) / 2 terms between them.
    largest = each.max(axis=1)[:, None] * sizes.max(axis=2)[..., None]
    summing = ROUNDING * keys * xp.minimum(total, largest * (keys + 1) / 2) * (1 + factor)
    radius = own + summing + ROUNDING * keys * (abs(centre) + own + summing) + UNDERFLOW
    return centre.reshape(heads * size, -1), radius.reshape(heads * size, -1)
