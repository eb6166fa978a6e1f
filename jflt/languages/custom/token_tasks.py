"""`jflt.token_task`, which makes a task of any function that draws tokens and their targets.

The function is tried at a few lengths when the task is made, and these trials go into its
fingerprint. It is tried again at each length of a run before anything trains, and every example
that it gives is checked.
"""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.user_code.fingerprint import Code
from jflt._base.user_code.importing import failure
from jflt.languages.tokens.examples import IGNORED, MAX_TOKENS, Drawn
from jflt.languages.tokens.source import Sizes, TokenSource
from jflt.languages.tokens.token_task import FUNCTION, TokenTask, stored_token_task

_Sample = Callable[[np.random.Generator, int], Any]

# The fingerprint holds the trials' examples, so these numbers are part of the stored format. The
# further lengths are for a function that serves none of the first.
_TRIAL_LENGTHS = (16, 17, 32, 64)
_FURTHER_TRIAL_LENGTHS = (*range(1, 257), 512, 1_000, 1_024, 2_048, 4_096)
_TRIAL_EXAMPLES = 8
_MOST_UNSCORED = 1_000  # After so many examples in a row without a scored position, none will come.


def token_task(
    sample: _Sample, *, vocabulary: int, outputs: int, name: str = "token-task"
) -> TokenTask:
    """Makes a task from a function that draws a string of tokens, and a target for each.

    Args:
        sample: `sample(rng, length)` takes a NumPy Generator, and returns the tokens and the
            targets: two sequences of `length` whole numbers. A target of -100 is neither trained on
            nor scored, and an example with no other target is drawn again. For a length at which
            the task has no examples, it returns None.
        vocabulary: Tokens lie in `range(vocabulary)`. It may be up to 65,536.
        outputs: Targets lie in `range(outputs)`, with the same limit.
        name: What results call the task.

    Returns:
        The task. A run stores its strings with their targets, and a fingerprint of the function.

    Raises:
        UsageError: The function raises, is not determined by `rng`, or returns something else than
            the above. A fault that shows only at some lengths is raised by a run that has them.

    Example:
        >>> def sample(rng, length):
        ...     tokens = rng.integers(8, size=length)
        ...     return tokens, [-100] * (length - 1) + [tokens[0]]
        >>> first = jflt.token_task(sample, vocabulary=8, outputs=8)
        >>> run = jflt.train(jflt.Config(first, model="lstm", steps=2000, train_lengths="2-10"))
    """
    if not callable(sample):
        raise UsageError(f"sample must be a function (rng, length), not {sample!r:.60}.")
    if not isinstance(name, str):
        raise UsageError(f'name must be a string, such as "recall", not {name!r:.60}.')
    sizes = Sizes(
        parsing.integer("vocabulary", vocabulary, most=MAX_TOKENS),
        parsing.integer("outputs", outputs, most=MAX_TOKENS),
    )
    # The digest is taken before the function runs, as it may fill caches that it would cover.
    digest = Code(sample).digest
    source = _CheckedFunction(f"the sample of {name}", sample, sizes)
    definition = {"kind": FUNCTION, **sizes._asdict(), "behaviour": _behaviour(source)}
    return stored_token_task(name, (), definition | {"code": digest}, source)


class _NoExampleError(UsageError):
    """The function returned None, which it must then do every time at that length."""


class _NotDeterministicError(UsageError):
    """Two draws from one seed differ."""


class _UnscoredError(UsageError):
    """No example has a scored position. It takes many draws to find that out."""


@dataclasses.dataclass(frozen=True)
class _CheckedFunction(TokenSource):
    """The user's function, with every result checked.

    Attributes:
        subject: What messages call the function.
        function: The `sample` of `jflt.token_task`.
        given_sizes: Its `vocabulary` and `outputs`.
        has_examples: What `trial` has found for each length so far.
    """

    subject: str
    function: _Sample
    given_sizes: Sizes
    has_examples: dict[int, bool] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def sizes(self) -> Sizes:
        return self.given_sizes

    def obstacle(self, length: int) -> str | None:
        if length not in self.has_examples:
            self.has_examples[length] = self.trial(length, count=2) is not None
        return None if self.has_examples[length] else "its sample returns None there"

    def trial(self, length: int, count: int) -> Drawn | None:
        """Draws twice from one seed, to check that the draws repeat. None means no examples."""
        try:
            first, second = (
                self.draw(np.random.default_rng(length), count, length, "test") for _ in range(2)
            )
        except _NoExampleError as error:
            if self._call(np.random.default_rng(length), length) is not None:
                raise UsageError(str(error)) from None
            return None
        if (first.tokens != second.tokens).any() or (first.targets != second.targets).any():
            raise _NotDeterministicError(
                f"{self.subject} is not deterministic: one seed gave two different examples. Take "
                "all randomness from its `rng`, and none from `random` or `np.random`."
            )
        return first

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        tokens, targets = np.empty((2, count, length), np.int64)
        rows, unscored = np.arange(count), 0
        while len(rows):
            for row in rows.tolist():
                tokens[row], targets[row] = self._example(rng, length)
            missing = np.flatnonzero((targets == IGNORED).all(axis=1))
            unscored = unscored + len(rows) if len(missing) == len(rows) else 0
            if unscored >= _MOST_UNSCORED:
                raise _UnscoredError(
                    f"{self.subject} gives no scored position at the length {length}: every target "
                    f"is {IGNORED}. Give each example a target, or return None for such a length."
                )
            rows = missing
        self._check_range("token", tokens, "vocabulary", self.sizes.vocabulary)
        self._check_range("target", targets[targets != IGNORED], "outputs", self.sizes.outputs)
        return Drawn(tokens, targets)

    def _call(self, rng: np.random.Generator, length: int) -> Any:
        try:
            return self.function(rng, length)
        except Exception as error:
            raise UsageError(
                f"{self.subject} failed at the length {length} ({failure(error)}). It is called as "
                "sample(rng, length) with a NumPy Generator, and may return None for a length at "
                "which it has no examples."
            ) from error

    def _example(self, rng: np.random.Generator, length: int) -> tuple[np.ndarray, np.ndarray]:
        given = self._call(rng, length)
        if given is None:
            raise _NoExampleError(
                f"{self.subject} returns None for some draws at the length {length}, but not for "
                "all. Return None only for a length that has no examples."
            )
        try:
            tokens, targets = map(np.asarray, given)
            is_pair = tokens.ndim == targets.ndim == 1
        except (TypeError, ValueError):
            is_pair = False
        if not is_pair:
            raise UsageError(
                f"{self.subject} must return (tokens, targets), two flat sequences of whole "
                f"numbers, not {given!r:.80}."
            )
        if len(tokens) != len(targets):
            raise UsageError(
                f"{self.subject} returns unequal lengths: {len(tokens)} tokens and {len(targets)} "
                f"targets. Give each token a target, with {IGNORED} where it is not scored."
            )
        if len(tokens) != length:
            raise UsageError(
                f"{self.subject} returns {len(tokens)} tokens when it is asked for the length "
                f"{length}. Return exactly that many, or None for a length without examples."
            )
        for noun, array in (("tokens", tokens), ("targets", targets)):
            if array.dtype.kind not in "iub":
                raise UsageError(
                    f"{self.subject} returns {noun} of the type {array.dtype}, such as "
                    f"{array[:1].tolist()[0]!r:.40}. They must be integers; convert them with int."
                )
        return tokens, targets

    def _check_range(self, noun: str, values: np.ndarray, argument: str, size: int) -> None:
        outside = values[(values < 0) | (values >= size)]
        if len(outside):
            also = f", or be {IGNORED} to go unscored" if noun == "target" else ""
            raise UsageError(
                f"{self.subject} returns the {noun} {outside[0]}, which is out of range. With "
                f"{argument}={size}, a {noun} must lie in 0-{size - 1}{also}."
            )


def _behaviour(source: _CheckedFunction) -> str:
    """Gives a digest of the trial examples.

    A function need not serve every length, so a length at which it fails is left out.

    Raises:
        UsageError: It serves no length at all, or is not deterministic.
    """
    failures: list[UsageError] = []

    def trials(lengths: Iterable[int]) -> Iterable[Drawn]:
        for length in lengths:
            try:
                drawn = source.trial(length, _TRIAL_EXAMPLES)
            except _NotDeterministicError:
                raise
            except UsageError as error:
                failures.append(error)
                continue
            if drawn is not None:
                yield drawn

    found = list(trials(_TRIAL_LENGTHS))
    if not found and not any(isinstance(error, _UnscoredError) for error in failures):
        found = list(itertools.islice(trials(_FURTHER_TRIAL_LENGTHS), len(_TRIAL_LENGTHS)))
    if not found:
        nothing = UsageError(f"{source.subject} returns None at every length from 1 to 256.")
        raise failures[0] if failures else nothing
    sha = hashlib.sha256()
    for drawn in found:
        sha.update(np.stack([drawn.tokens, drawn.targets]).astype("<i4").tobytes())
    return sha.hexdigest()
