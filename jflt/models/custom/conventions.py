"""Finds custom models that follow another library's conventions for tokens or for outputs.

Such a model runs without an error and then scores badly, which would be taken for a fact about its
architecture. A sound model may look the same at its initial weights, for example if its readout
starts at zero. So a model is refused only for what it does at every one of several random weights.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jflt.models.parameters import Layout
from jflt.models.spec import Shape

# Maps flat parameters, tokens and lengths to logits of shape [batch, time, columns].
Forward = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_SCALES = (1, -1, 10, -10, 100, -100)  # Weights are multiplied by these, to make logits large.
_VISIBLE = 1e-3  # A change of this share of the largest logit is certainly more than rounding.
_ROUNDING = 1e-5  # A change of this share counts as none.
_MARGIN = (
    1e-2  # A probability may be moved by this much, as it is to keep it from a logarithm of 0.
)
_SYMBOLS = 5  # The longest of the strings below has this many.

# Each string is tried beside its mirror image, in which 0 and 1 have changed places.
_ENDING_IN_ONE = ("101", "0101", "1001", "10001", "00001")
_STRINGS = (*_ENDING_IN_ONE, "00010", "10010", "1010", "1110", "1100", "11", "1")
_MIRROR = str.maketrans("01", "10")


def output_fault(
    forward: Forward,
    weights: Sequence[np.ndarray],
    layout: Layout,
    tokens: np.ndarray,
    lengths: np.ndarray,
    is_softmax: bool,
) -> str | None:
    """Says what is wrong if the outputs are probabilities or their logarithms.

    Logits take any value if the weights are large enough, whereas probabilities stay in [0, 1] and
    their logarithms never pass 0. Log-probabilities are harmless under a softmax objective, because
    the softmax gives the same probabilities back.

    Args:
        forward: Runs the model.
        weights: Several flat vectors of random weights.
        layout: The layout of those vectors.
        tokens: A batch of rows, [batch, time].
        lengths: The number of tokens in each row.
        is_softmax: Whether the task applies one softmax to the columns, and not a sigmoid to each.

    Returns:
        The reason to refuse the model, or None if there is none.
    """
    lowest, highest = np.inf, -np.inf
    is_real = np.arange(tokens.shape[1]) < lengths[:, None]
    for params in _enlarged(weights, layout):
        outputs = forward(params, tokens, lengths)[is_real]
        outputs = outputs[np.isfinite(outputs)]
        lowest, highest = outputs.min(initial=lowest), outputs.max(initial=highest)
        if highest > 1 + _MARGIN or (lowest < -_MARGIN and (highest > _MARGIN or is_softmax)):
            return None
    if lowest >= -_MARGIN and highest > 0.5:
        seen, last_step = "always lie between 0 and 1", "sigmoid or softmax"
    elif lowest <= highest <= _MARGIN and not is_softmax:
        seen, last_step = "are never above 0", "log_softmax or log_sigmoid"
    else:
        return None
    return (
        f"gives outputs that look like probabilities or their logarithms: they {seen}, whatever "
        f"the weights. It must give logits, to which jflt applies the "
        f"{'softmax' if is_softmax else 'sigmoid'} itself. Remove the final {last_step}."
    )


def _enlarged(weights: Sequence[np.ndarray], layout: Layout) -> Iterator[np.ndarray]:
    """Yields the weights scaled as a whole, and then with one parameter scaled at a time.

    The second kind is for readouts such as a threshold minus a squared distance. They are positive
    only where the threshold grows and the distance does not.
    """
    for scale in _SCALES:
        for drawn in weights:
            yield scale * drawn
    for name, sizes in layout.shapes.items():
        span = slice(layout.offsets[name], layout.offsets[name] + math.prod(sizes))
        for scale in (10_000, -10_000):
            changed = weights[0].copy()
            changed[span] *= scale
            yield changed


def token_zero_fault(
    forward: Forward, weights: Sequence[np.ndarray], layout: Layout, shape: Shape
) -> str | None:
    """Says what is wrong if the model takes token 0 for padding.

    Every test asks whether something about token 0 makes no difference, although the same thing
    about token 1 does. A model that merely has a short memory, or that ignores the order of the
    tokens, treats the two alike and passes.

    Args:
        forward: Runs the model.
        weights: Several flat vectors of random weights.
        layout: The layout of those vectors.
        shape: The form of the task's rows.

    Returns:
        The reason to refuse the model, or None if there is none or the rows are too short to tell.
    """
    start, end = shape.opening_tokens, shape.closing_tokens
    special = len(start) + len(end)
    if shape.vocabulary - special < 2 or shape.lengths.longest - special < _SYMBOLS:
        return None
    trial = _MirrorTrial(forward, weights, shape)
    if trial.fails_at_a_leading_zero():
        seen = "it has nothing to attend to at the start of a string that begins with 0"
    elif trial.only_ones_matter([("1010", "1110"), ("1010", "1100"), ("1010", "10010")]):
        seen = "its output at a 0 does not depend on what came before"
    elif shape.first_symbol_is_neutral:  # As in parity, it is then right to pass over a 0.
        return None
    elif trial.only_ones_matter([("101", "0101"), ("101", "1001"), ("1", "00001")]):
        seen = "inserting a 0 into a string changes nothing"
    elif trial.only_ones_matter([("00001", "00010")]):
        seen = "it reads fewer of a string's last tokens if the string has zeros"
    elif trial.hides_zeros_from_later_positions(layout):
        seen = "no later position sees a 0"
    else:
        return None
    return (
        f"ignores token 0 as if it were padding: {seen}. In jflt, token 0 is the first symbol of "
        "the alphabet. Find the real positions from `lengths`, with `arange(time) < "
        "lengths[:, None]` in place of `tokens != 0`, and remove any `padding_idx=0`."
    )


class _MirrorTrial:
    """Runs a model on a few short strings of the tokens 0 and 1, and on their mirror images."""

    def __init__(self, forward: Forward, weights: Sequence[np.ndarray], shape: Shape) -> None:
        self._forward, self._weights, self._vocabulary = forward, weights, shape.vocabulary
        strings = [*_STRINGS, *(string.translate(_MIRROR) for string in _STRINGS)]
        self._row_of = {string: row for row, string in enumerate(strings)}
        start, end = shape.opening_tokens, shape.closing_tokens
        rows = [[*start, *map(int, string), *end] for string in strings]
        self._lengths = np.array([len(row) for row in rows], np.int32)
        width = self._lengths.max()
        self._tokens = np.array([row + [0] * (width - len(row)) for row in rows], np.int32)
        self._outputs = [self._last_logits(params) for params in weights]

    def only_ones_matter(self, pairs: Sequence[tuple[str, str]]) -> bool:
        """Says whether the strings of each pair get equal logits, while their mirrors do not."""

        def change(mirrored: bool) -> float:
            rows = [[self._row(string, mirrored) for string in pair] for pair in pairs]
            return _largest(
                [
                    _gap(logits[one], logits[other])
                    for logits in self._outputs
                    for one, other in rows
                ]
            )

        return change(mirrored=False) <= _ROUNDING and change(mirrored=True) > _VISIBLE

    def fails_at_a_leading_zero(self) -> bool:
        """Finds causal attention that masks its keys by `tokens != 0`.

        If the first token is 0, its every key is masked. Depending on the library, the softmax then
        gives NaN, or spreads evenly over the whole row and so sees later tokens.
        """
        firsts = [
            self._forward(params, self._tokens, self._lengths)[:, 0] for params in self._weights
        ]

        def gaps(mirrored: bool) -> np.ndarray:
            one, other = (self._row(string, mirrored) for string in ("0101", "00001"))
            return np.array([_gap(first[one], first[other]) for first in firsts])

        # A gap of NaN counts as a failure, so the second test cannot be written with `>`.
        is_causal_after_one = (gaps(mirrored=True) <= _ROUNDING).all()
        fails_after_zero = not (gaps(mirrored=False) <= _VISIBLE).any()
        return bool(is_causal_after_one and fails_after_zero)

    def hides_zeros_from_later_positions(self, layout: Layout) -> bool:
        """Finds attention that masks its keys by `tokens != 0`.

        With positions, such a model notices an inserted 0, as the later tokens move. But the
        embedding of token 0 changes the output at that token alone, and never reaches a later one.
        """
        found = False
        for zero, one in self._embeddings(layout):
            if self._effect(zero, ("11", "1"), mirrored=False) > 0:
                continue  # These weights matter without token 0, so they are not its embedding.
            if self._effect(zero, _ENDING_IN_ONE, mirrored=False) > _ROUNDING:
                return False
            found |= (
                self._effect(zero, ("1010", "1110"), mirrored=False) > _VISIBLE
                and self._effect(one, ("11", "1"), mirrored=True) == 0
                and self._effect(one, _ENDING_IN_ONE, mirrored=True) > _VISIBLE
            )
        return found

    def _embeddings(self, layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields where tokens 0 and 1 would have their weights, for each matrix that may embed."""
        for name, sizes in layout.shapes.items():
            if len(sizes) == 2:
                places = layout.offsets[name] + np.arange(sizes[0] * sizes[1]).reshape(sizes)
                if sizes[0] >= self._vocabulary:
                    yield places[0], places[1]
                if sizes[1] == self._vocabulary:  # PyTorch's Linear of a one-hot token has this.
                    yield places[:, 0], places[:, 1]

    def _effect(self, places: np.ndarray, strings: Sequence[str], mirrored: bool) -> float:
        """Measures how far the last logits of these strings move when these weights do."""
        gaps, noise = [], np.random.default_rng(0)
        for params, before in zip(self._weights, self._outputs, strict=True):
            changed = params.copy()
            changed[places] += noise.normal(size=len(places))
            after = self._last_logits(changed)
            rows = (self._row(string, mirrored) for string in strings)
            gaps += [_gap(before[row], after[row]) for row in rows]
        return _largest(gaps)

    def _row(self, string: str, mirrored: bool) -> int:
        return self._row_of[string.translate(_MIRROR) if mirrored else string]

    def _last_logits(self, params: np.ndarray) -> np.ndarray:
        """Returns the logits at the last token of each string, as [strings, columns]."""
        logits = self._forward(params, self._tokens, self._lengths)
        return logits[np.arange(len(logits)), self._lengths - 1]


def _largest(gaps: Sequence[float]) -> float:
    """Returns the largest gap that is not NaN, or else NaN, which meets no threshold."""
    return np.fmax.reduce(gaps)


def _gap(one: np.ndarray, other: np.ndarray) -> float:
    """Returns the largest difference over the largest logit, or NaN if a logit is not finite."""
    if not np.isfinite([one, other]).all():
        return np.nan
    return float(np.abs(one - other).max() / (np.abs([one, other]).max() or 1))
