"""Tries a user's module before it trains, since a model that sees the answer scores perfectly."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jflt.errors import UsageError
from jflt.importing import failure
from jflt.models.own import Adapter
from jflt.models.parameters import initial_parameters, layout_of, random_streams
from jflt.models.positions import Lengths

_ROWS = 6
_WIDEST = 200
_TOLERANCE = 1e-4  # of the largest logit


@functools.lru_cache(maxsize=256)
def check_model(model: Adapter, vocabulary: int, lengths: Lengths, causal: bool) -> None:
    """Raises a UsageError that says what is wrong."""
    _check_variables(model)
    for time in (lengths.training, lengths.longest):
        _check_shape(model, time)
    trial = _Trial(model, vocabulary, min(lengths.training, _WIDEST))
    for train in (False, True):
        trial.check_rows_apart(train)
        if causal:
            trial.check_causal(train)
        trial.check_padding(train)
    trial.check_width()


def _refusal(model: Adapter, reason: str) -> UsageError:
    return UsageError(f"the model {model.own.name} {reason}")


@contextlib.contextmanager
def _running(model: Adapter, when: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _refusal(
            model,
            f"failed {when} ({failure(error)}). It is called as model(tokens, lengths, train=...), "
            "with batches of any size and width.",
        ) from error


def _blank(rows: int, time: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((rows, time), np.int32), np.full(rows, time, np.int32)


def _check_variables(model: Adapter) -> None:
    with _running(model, "to initialise on one token"):
        initialise = functools.partial(model.init, train=False)
        variables = jax.eval_shape(initialise, jax.random.key(0), *_blank(1, 1))
    if others := sorted(variables.keys() - {"params"}):
        raise _refusal(model, f"keeps {others[0]}, and only params are trained and stored.")
    if not (params := flatten_dict(variables.get("params", {}))):
        raise _refusal(model, "has no parameters to train.")
    for path, leaf in params.items():
        name = "/".join(path)
        if getattr(leaf, "dtype", None) != np.float32 or not leaf.size:
            raise _refusal(model, f"has a parameter {name} that is not an array of float32.")
        if any("/" in part for part in path):
            raise _refusal(model, f"has a / in the name of its parameter {name}.")


def _check_shape(model: Adapter, time: int) -> None:
    params = jax.ShapeDtypeStruct((layout_of(model).size,), np.float32)
    for train in (False, True):
        with _running(model, f"on {time} tokens with train={train}"):
            output = jax.eval_shape(_logits, model, train, params, *_blank(_ROWS, time))
        shape, wanted = getattr(output, "shape", None), (_ROWS, time, model.columns)
        if shape != wanted or not jax.numpy.issubdtype(output.dtype, np.floating):
            given = f"{output.dtype} of shape {shape}" if shape else f"a {type(output).__name__}"
            raise _refusal(
                model,
                f"gives {given} for tokens of shape {wanted[:2]}. It must give logits of shape "
                f"[batch, time, columns], here {wanted}; a field `columns` is told their number.",
            )


# These run a few times each, and unoptimised programs compile several times faster.
@functools.partial(
    jax.jit, static_argnums=(0, 1), compiler_options={"xla_backend_optimization_level": 0}
)
def _logits(model: Adapter, train: bool, params: Any, tokens: Any, lengths: Any) -> Any:
    streams = random_streams(jax.random.key(0)) if train else None
    variables = {"params": layout_of(model).to_tree(params)}
    return model.apply(variables, tokens, lengths, train=train, rngs=streams)


class _Trial:
    """Changes what must not matter in a batch, and compares the logits before each row's cut."""

    def __init__(self, model: Adapter, vocabulary: int, time: int) -> None:
        rng = np.random.default_rng(0)
        self._model = model
        self._params = _woken(model, rng)
        self._tokens = rng.integers(vocabulary, size=(_ROWS, time), dtype=np.int32)
        self._others = (self._tokens + 1) % vocabulary
        self._full = np.full(_ROWS, time, np.int32)
        self._cuts = np.clip([1, 2, 3, time // 3, time // 2 | 1, time - 1], 1, time, dtype=np.int32)
        self._kept = np.arange(time) < self._cuts[:, None]
        self._changed = np.where(self._kept, self._tokens, self._others)

    def check_causal(self, train: bool) -> None:
        whole = self._run(train, self._tokens, self._full)
        self._compare(
            whole,
            self._run(train, self._changed, self._full),
            "is not causal: {} when the tokens after position {} do, so it would see the answer. "
            "Mask later positions, or use --task=classify.",
        )
        self._compare(
            whole,
            self._run(train, self._tokens, self._cuts),
            "is not causal: {} when the string ends after position {}, so it would know where END "
            "is. Use `lengths` only to mask padding.",
        )

    def check_padding(self, train: bool) -> None:
        self._compare(
            self._run(train, self._tokens, self._cuts),
            self._run(train, self._changed, self._cuts),
            "does not ignore padding: {} with the padding after position {}. Mask the positions "
            "from `lengths` on.",
        )

    def check_rows_apart(self, train: bool) -> None:
        is_last = np.arange(_ROWS) == _ROWS - 1
        tokens = np.where(is_last[:, None], self._tokens, self._others)
        self._compare(
            self._run(train, self._tokens, self._cuts),
            self._run(train, tokens, np.where(is_last, self._cuts, self._full)),
            "mixes the strings of a batch: {} when only the other strings do.",
            rows=is_last,
        )

    def check_width(self) -> None:
        """Only outside training, where random numbers would change with the shape."""
        width = int(self._cuts[-2])
        self._compare(
            self._run(False, self._tokens, self._cuts)[:, :width],
            self._run(False, self._tokens[:, :width], np.minimum(self._cuts, width)),
            "does not ignore padding: {} with the amount of padding after position {}. Let nothing "
            "depend on the batch's width, and mask what lies past `lengths`.",
            rows=self._cuts <= width,
        )

    def _run(self, train: bool, tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        with _running(self._model, f"on {tokens.shape[1]} tokens with train={train}"):
            logits = np.asarray(_logits(self._model, train, self._params, tokens, lengths), float)
        if not np.isfinite(logits).all():
            raise _refusal(
                self._model,
                "gives logits that are not finite. They must be, also in the padding: a softmax "
                "needs one key that is not masked.",
            )
        return logits

    def _compare(self, one: np.ndarray, other: np.ndarray, reason: str, rows: Any = True) -> None:
        compared = self._kept[:, : one.shape[1]] & np.reshape(rows, (-1, 1))
        gaps = np.abs(one - other).max(axis=-1) * compared
        row, position = np.unravel_index(gaps.argmax(), gaps.shape)
        if gaps[row, position] > _TOLERANCE * np.abs(one[compared]).max(initial=0):
            change = f"its logits at position {position} change (by {gaps[row, position]:.2g})"
            raise _refusal(self._model, reason.format(change, self._cuts[row] - 1))


def _woken(model: Adapter, rng: np.random.Generator) -> np.ndarray:
    """Initial weights with noise on the constant ones, as a zero hides what it multiplies."""
    layout = layout_of(model)

    def wake(leaf: np.ndarray) -> np.ndarray:
        noise = rng.normal(0, 0.5 / np.sqrt(max(leaf.shape, default=1)), leaf.shape)
        return np.asarray(leaf + noise * (leaf.min() == leaf.max()), np.float32)

    return layout.to_flat(jax.tree.map(wake, layout.to_tree(initial_parameters(model, 0))))
