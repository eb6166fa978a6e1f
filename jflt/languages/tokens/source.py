"""`TokenSource`, which draws the examples of a token task a whole batch at a time.

A built-in task is one subclass, listed in `TOKEN_TASKS` of `languages/catalogue.py`. Its dataclass
fields are its parameters, which `--lang_args` and `jflt.language(name, **parameters)` set:

    @dataclasses.dataclass(frozen=True)
    class Delay(TokenSource):
        name = "delay"
        description = "repeat the token that came `distance` positions earlier"

        vocabulary: int = parameter(8, least=2, most=MAX_TOKENS)
        distance: int = parameter(3)

        @property
        def sizes(self) -> Sizes:
            return Sizes(vocabulary=self.vocabulary, outputs=self.vocabulary)

        @property
        def defaults(self) -> Defaults:
            return Defaults(train_lengths=(32, 32), further_bins=())

        def obstacle(self, length: int) -> str | None:
            return None if length > self.distance else "a string must be longer than `distance`"

        def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
            tokens = rng.integers(self.vocabulary, size=(count, length))
            targets = np.full_like(tokens, IGNORED)
            targets[:, self.distance :] = tokens[:, : -self.distance]
            return Drawn(tokens, targets)

Parameters that do not go together are refused by a UsageError in `__post_init__`. A stored run
keeps only the parameters that differ from their defaults, so a default must never change.
"""

import abc
import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError, choose
from jflt._base.parsing import Window
from jflt.languages.language import Defaults
from jflt.languages.machine import Word
from jflt.languages.tokens.examples import IS_SCORED, Drawn, Example, labels_of

SPLITS = ("train", "validation", "test")


class Sizes(NamedTuple):
    """Tokens lie in `range(vocabulary)`, and targets in `range(outputs)`."""

    vocabulary: int
    outputs: int


class ScoredOutputs(NamedTuple):
    """What a model says at the scored positions of one example.

    Attributes:
        probabilities: [positions, outputs]. A position whose logits were not finite has NaN.
        labels: [positions, 2 or more], the rows of `Example.labels` at those positions.
        length: The example's number of tokens.
    """

    probabilities: np.ndarray
    labels: np.ndarray
    length: int

    @classmethod
    def of(cls, example: Word, probabilities: np.ndarray) -> "ScoredOutputs":
        """Picks the scored positions out of the probabilities [tokens, outputs] of an example."""
        labels = labels_of([example])
        is_scored = labels[:, IS_SCORED] > 0
        return cls(probabilities[is_scored], labels[is_scored], len(example))

    @property
    def likeliest(self) -> np.ndarray:
        """The likeliest output at each position, or -1 where there is NaN."""
        is_number = ~np.isnan(self.probabilities[:, 0])
        return np.where(is_number, self.probabilities.argmax(axis=1), -1)

    def is_among(self, right_outputs: np.ndarray) -> np.ndarray:
        """Says at each position whether the likeliest output is on in [positions, outputs]."""
        likeliest = self.likeliest
        return (likeliest >= 0) & right_outputs[np.arange(len(likeliest)), likeliest]


def parameter(
    default: Any, least: float = 1, most: float = 2**31 - 1, choices: Collection[str] = ()
) -> Any:
    """Makes a field of a `TokenSource` that users may set.

    Args:
        default: Its value if it is not given. The type of this value is the parameter's type: bool,
            int, float or str.
        least: The lowest value of a number. No number may be negative.
        most: The highest.
        choices: The values of a str.
    """

    def parse(name: str, value: Any) -> Any:
        if isinstance(default, bool):
            return parsing.boolean(name, value)
        if isinstance(default, str):
            return choose(name, value, choices)
        if isinstance(default, int):
            return parsing.integer(name, value, int(least), int(most))
        number = parsing.number(name, value, allow_zero=True)
        if not least <= number <= most:
            raise UsageError(f"{name} must be from {least} to {most}, not {value!r}.")
        return number

    return dataclasses.field(default=default, metadata={"parse": parse})


@dataclasses.dataclass(frozen=True)
class TokenSource(abc.ABC):
    """Draws tokens together with their targets. A subclass gives at least `sizes` and `draw`.

    Attributes:
        name: What `--lang` calls a built-in task.
        description: The task in a few words, for `jflt languages`.
        has_scores: Whether it overrides `scores`, which costs a second pass over each split.
        is_compression: Whether all targets must be decoded from the model's last hidden vector.
        further_labels: What its scores need to know besides the targets, in words for a message.
            A task that draws `scored` or `notes` gives this, and `--data` then refuses it.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    has_scores: ClassVar[bool] = False
    is_compression: ClassVar[bool] = False
    further_labels: ClassVar[str] = ""

    @property
    @abc.abstractmethod
    def sizes(self) -> Sizes:
        """Says how many different tokens and targets there are."""

    @property
    def defaults(self) -> Defaults:
        """Gives the windows and the sizes of a run that names none."""
        return Defaults(train_lengths=(2, 50))

    def obstacle(self, length: int) -> str | None:
        """Says why there is no example of this length, or gives None if there is one."""
        return None

    @abc.abstractmethod
    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        """Draws independent examples, each of which has a scored position.

        Args:
            rng: The only source of randomness.
            count: How many to draw.
            length: The number of tokens in each. It has no `obstacle`.
            split: Which of `SPLITS` they are for.
        """

    def draw_among(
        self, rng: np.random.Generator, count: int, lengths: list[int], split: str
    ) -> list[Example]:
        """Draws independent examples, each with a uniform choice among these ascending lengths.

        A task whose examples find their lengths by themselves overrides this.
        """
        chosen, counts = np.unique(rng.choice(lengths, count), return_counts=True)
        examples = []
        for length, of_length in zip(chosen.tolist(), counts.tolist(), strict=True):
            examples += self.draw(rng, of_length, length, split).examples()
        return [examples[index] for index in rng.permutation(count).tolist()]

    def right_outputs(self, labels: np.ndarray) -> np.ndarray | None:
        """Says which outputs count as right, as bool [positions, outputs], given their labels.

        None means that only the target does. A task that overrides this overrides `scores` too.
        """
        return None

    def scores(self, outputs: Iterable[ScoredOutputs]) -> dict[str, float]:
        """Computes a benchmark's scores from the outputs on each example of a split.

        They join the usual scores, and replace any of the same name. `outputs` can be read once.
        """
        return {}

    def lengths_in(self, window: Window) -> list[int]:
        """Lists the lengths in a window that have examples."""
        lengths = range(max(1, window[0]), window[1] + 1)
        return [length for length in lengths if self.obstacle(length) is None]

    @property
    def parameters(self) -> dict[str, Any]:
        """Gives the value of every parameter, by its name."""
        return {name: getattr(self, name) for name in self._parameter_fields()}

    @property
    def changed_parameters(self) -> dict[str, Any]:
        """Gives the parameters that are not at their defaults, in the order of their names."""
        fields = self._parameter_fields()
        values = sorted(self.parameters.items())
        return {name: value for name, value in values if value != fields[name].default}

    def having(self, given: Mapping[str, Any]) -> Self:
        """Returns a copy with these parameters, whose values may be text.

        Raises:
            UsageError: A name is unknown, or a value is not allowed.
        """
        fields, parsed = self._parameter_fields(), {}
        for name, value in given.items():
            if name not in fields:
                known = ", ".join(fields) or "none"
                raise UsageError(f"{self.name} has no parameter {name!r}. It has: {known}.")
            parsed[name] = fields[name].metadata["parse"](name, value)
        return dataclasses.replace(self, **parsed)

    def _parameter_fields(self) -> dict[str, dataclasses.Field]:
        fields = dataclasses.fields(self)
        return {field.name: field for field in fields if "parse" in field.metadata}
