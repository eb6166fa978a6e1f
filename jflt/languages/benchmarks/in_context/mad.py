"""The six tasks of mechanistic architecture design (MAD), by Poli et al. (2024).

The defaults are the paper's baseline settings. The three recall tasks train on every next token,
but are scored only where that token can be recalled. In the examples below, a dot stands for a
position that is not scored.
"""

import dataclasses
import functools
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from jflt._base.errors import UsageError
from jflt.languages.benchmarks.in_context.draws import distinct, first_occurrences
from jflt.languages.language import Defaults
from jflt.languages.tokens.examples import IGNORED, MAX_TOKENS, TARGET, Drawn
from jflt.languages.tokens.source import ScoredOutputs, Sizes, TokenSource, parameter


@dataclasses.dataclass(frozen=True)
class _Mad(TokenSource):
    """What the six tasks share: their sizes, and their score.

    Attributes:
        usual_length: The length of the paper's baseline.
        usual_train_size: Its number of training strings.
        vocabulary: The number of tokens, special ones included. A subclass gives its default.
    """

    has_scores = True
    usual_length: ClassVar[int]
    usual_train_size: ClassVar[int] = 12_800

    vocabulary: int

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.vocabulary, self.vocabulary)

    @property
    def defaults(self) -> Defaults:
        window = self.usual_length, self.usual_length
        return Defaults(
            train_lengths=window, further_bins=(), train_size=self.usual_train_size, test_size=1_280
        )

    def obstacle(self, length: int) -> str | None:
        return None if length >= self.shortest else f"a string needs {self.shortest} tokens"

    @property
    def shortest(self) -> int:
        """The length of the shortest example."""
        return 2

    def scores(self, outputs: Iterable[ScoredOutputs]) -> dict[str, float]:
        """Gives `macro_accuracy`, the mean over tokens of the accuracy where each is the target.

        As in the authors' code, a token that is predicted but is never a target counts as 0, and
        one that is neither is left out.
        """
        pairs = [(example.likeliest, example.labels[:, TARGET]) for example in outputs]
        predicted, targets = np.concatenate(pairs, axis=1)
        occurrences = np.bincount(targets)
        accuracies = np.bincount(targets, predicted == targets) / np.maximum(occurrences, 1)
        tokens = np.union1d(targets, predicted[predicted >= 0])
        return {"macro_accuracy": float(accuracies.sum() / len(tokens))}


@dataclasses.dataclass(frozen=True)
class Recall(_Mad):
    """In-context recall: pairs of a key and a value, in which a key keeps its first value.

        tokens    0  9  3  8  0  9  3  8
        scored    .  .  .  .  9  .  8  .

    The last `noise_vocabulary` tokens are noise, and the others are half keys and half values.
    Each pair becomes two tokens of noise with the chance `noise`, except the last pair and one
    other. The last key is uniform among those that have occurred. An odd length leaves out the
    last value, which is then only a target.
    """

    name = "mad-recall"
    further_labels = "which targets can be recalled"
    description = "recall the value that a key had earlier in the string"
    usual_length = 128

    vocabulary: int = parameter(16, least=2, most=MAX_TOKENS)
    noise_vocabulary: int = 0
    noise: float = 0.0

    @property
    def shortest(self) -> int:
        return 3

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        pairs, rows = (length + 1) // 2, np.arange(count)
        first_noise = self.vocabulary - self.noise_vocabulary
        first_value = first_noise // 2
        is_noise = rng.random((count, pairs)) < self.noise
        is_noise[rows, rng.integers(pairs - 1, size=count)] = False
        is_noise[:, -1] = False

        keys = np.where(is_noise, -1, rng.integers(first_value, size=(count, pairs)))
        first_use = first_occurrences(keys)
        is_new_key = (first_use == np.arange(pairs)) & ~is_noise
        first_use[:, -1] = np.where(is_new_key[:, :-1], rng.random((count, pairs - 1)), -1).argmax(
            1
        )
        keys[:, -1] = keys[rows, first_use[:, -1]]
        values = rng.integers(first_value, first_noise, size=(count, pairs))[
            rows[:, None], first_use
        ]

        string = np.stack([keys, values], axis=-1)
        if self.noise:
            string[is_noise] = rng.integers(first_noise, self.vocabulary, size=(is_noise.sum(), 2))
        is_recalled = np.zeros((count, pairs, 2), bool)
        is_recalled[..., 1] = (first_use < np.arange(pairs)) & ~is_noise
        return _next_token_task(string.reshape(count, -1), is_recalled.reshape(count, -1), length)


@dataclasses.dataclass(frozen=True)
class NoisyRecall(Recall):
    """In-context recall with noise. The two differ only in their parameters."""

    name = "mad-noisy-recall"
    description = "the same, among tokens of noise"

    vocabulary: int = parameter(32, least=3, most=MAX_TOKENS)
    noise_vocabulary: int = parameter(16, most=MAX_TOKENS)
    noise: float = parameter(0.2, least=0, most=1)

    def __post_init__(self) -> None:
        if self.vocabulary < self.noise_vocabulary + 2:
            raise UsageError(
                f"the vocabulary of {self.name} includes its {self.noise_vocabulary} tokens of "
                f"noise, a key and a value, so it must be at least {self.noise_vocabulary + 2}."
            )


@dataclasses.dataclass(frozen=True)
class FuzzyRecall(_Mad):
    """Fuzzy recall, in which a key and a value are each a run of distinct tokens.

        tokens   15 15  0  3  9  8  5  7  0  3  9
        scored    .  .  .  .  .  .  .  .  .  9  8

    A key has 1 to `key_size` tokens in training, and always `key_size` in the other splits. A value
    has 1 to `value_size`. One pair, the probe, is planted at a random place and repeated at the
    end. The last token of the vocabulary pads on the left.

    The authors' code never plants a probe whose place falls after the last pair, and still asks
    for its value. Here such a probe replaces the last pair, so every scored value can be recalled.
    """

    name = "mad-fuzzy-recall"
    further_labels = "which targets can be recalled"
    description = "recall with keys and values of several tokens"
    usual_length = 128

    vocabulary: int = parameter(16, least=3, most=MAX_TOKENS)
    key_size: int = parameter(3, most=4)  # A longer key would not fit in one 64-bit number.
    value_size: int = parameter(3, most=16)

    def __post_init__(self) -> None:
        needed = max(2 * self.key_size + 1, 2 * self.value_size)
        if self.vocabulary < needed:
            raise UsageError(
                f"the tokens within a key or a value of {self.name} all differ, so with these "
                f"sizes its vocabulary must be at least {needed}."
            )

    @property
    def shortest(self) -> int:
        return 2 * (self.key_size + self.value_size) + 1

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        padding, first_value = self.vocabulary - 1, (self.vocabulary - 1) // 2
        shortest_key = 1 if split == "train" else self.key_size
        pairs, rows = length // (shortest_key + 1) + 1, np.arange(count)[:, None]

        # More pairs are drawn than can fit. Pair 0 is the probe, and the others are in their order.
        keys = _runs(rng, (count, pairs), range(first_value), shortest_key, self.key_size)
        values = _runs(rng, (count, pairs), range(first_value, padding), 1, self.value_size)
        key_numbers = first_occurrences((keys + 1) @ (first_value + 1) ** np.arange(self.key_size))
        drawn = np.concatenate([keys, values[rows, key_numbers]], axis=-1)
        sizes = (drawn >= 0).sum(axis=-1)

        def starts_of(order: np.ndarray) -> np.ndarray:
            return sizes[rows, order].cumsum(axis=1) - sizes[rows, order]

        # A pair is begun only while the longest possible one, and then the probe, would still fit.
        room = length - sizes[:, :1] - self.key_size - self.value_size
        order = np.tile(np.arange(1, pairs), (count, 1))
        place = np.minimum(rng.integers(length - 2 * sizes[:, :1]), room)
        starts = starts_of(order)
        planted = np.minimum((starts < place).sum(axis=1), (starts < room).sum(axis=1) - 1)
        has_come_up = (key_numbers[:, 1:] == 0) & (np.arange(pairs - 1) < planted[:, None])
        needs_probe = np.flatnonzero(~has_come_up.any(axis=1))
        order[needs_probe, planted[needs_probe]] = 0
        is_kept = np.pad(starts_of(order) < room, ((0, 0), (0, 1)), constant_values=True)
        order = np.pad(order, ((0, 0), (0, 1)))  # The probe ends the string.

        listed = drawn[rows, order]
        is_token = (listed >= 0) & is_kept[..., None]
        is_repeat = first_occurrences(key_numbers[rows, order]) < np.arange(pairs)
        is_recalled = is_repeat[..., None] & (listed >= first_value)

        is_filled = np.arange(length + 1) > length - is_token.sum(axis=(1, 2))[:, None]
        string = np.full((count, length + 1), padding)
        string[is_filled] = listed[is_token]
        is_scored = np.zeros(string.shape, bool)
        is_scored[is_filled] = is_recalled[is_token]
        return _next_token_task(string, is_scored, length)


def _runs(
    rng: np.random.Generator, shape: tuple[int, int], tokens: range, shortest: int, longest: int
) -> np.ndarray:
    """Draws runs of distinct tokens with uniform sizes, as [*shape, longest] padded with -1."""
    runs = tokens.start + distinct(rng, shape, len(tokens), longest)
    sizes = rng.integers(shortest, longest + 1, size=(*shape, 1))
    return np.where(np.arange(longest) < sizes, runs, -1)


def _next_token_task(string: np.ndarray, is_recalled: np.ndarray, length: int) -> Drawn:
    """Makes each token the target of the position before it, and scores the recalled ones."""
    one_more = (0, 0), (0, 1)
    targets = np.pad(string[:, 1:], one_more, constant_values=IGNORED)
    scored = np.pad(is_recalled[:, 1:], one_more)
    return Drawn(string[:, :length], targets[:, :length], scored[:, :length])


@dataclasses.dataclass(frozen=True)
class SelectiveCopying(_Mad):
    """Selective copying: `copied` tokens among blanks, to be given in order after a mark.

        tokens   14  3 14 14  7 15 14 14
        targets   .  .  .  .  .  .  3  7

    The last two tokens of the vocabulary are the blank and the mark. Each blank goes before one of
    the copied tokens, which is chosen uniformly.
    """

    name = "mad-selective-copying"
    description = "copy the tokens that are not blank"
    usual_length = 256

    vocabulary: int = parameter(16, least=3, most=MAX_TOKENS)
    copied: int = parameter(16, most=1_024)

    @property
    def shortest(self) -> int:
        return 2 * self.copied + 2

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        blank, mark = self.vocabulary - 2, self.vocabulary - 1
        to_copy = rng.integers(blank, size=(count, self.copied))
        blanks_before = rng.multinomial(
            length - 2 * self.copied - 1, np.full(self.copied, 1 / self.copied), count
        )
        tokens = np.full((count, length), blank)
        np.put_along_axis(tokens, (blanks_before + 1).cumsum(axis=1) - 1, to_copy, axis=1)
        tokens[:, -self.copied - 1] = mark
        targets = np.full((count, length), IGNORED)
        targets[:, -self.copied :] = to_copy
        return Drawn(tokens, targets)


@dataclasses.dataclass(frozen=True)
class Compression(_Mad):
    """Compression: uniform tokens, and then the vocabulary's last token as a mark.

    Each token is its own target. What makes that hard is that all of them must be recovered from
    the model's hidden vector at the mark; see `models/architectures/autoencoder.py`.
    """

    name = "mad-compression"
    description = "recover every token from the last hidden vector"
    usual_length = 32
    is_compression = True

    vocabulary: int = parameter(16, least=2, most=MAX_TOKENS)

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        tokens = rng.integers(self.vocabulary - 1, size=(count, length))
        tokens[:, -1] = self.vocabulary - 1
        return Drawn(tokens, tokens)


@dataclasses.dataclass(frozen=True)
class Memorization(_Mad):
    """Memorisation: uniform keys, each followed by a mark whose target is the key's value.

        tokens    5 255  90 255
        targets   . 201   . 133

    The values never occur among the tokens. They come from one map that all strings and all splits
    share, so a model can only learn them from its training targets.
    """

    name = "mad-memorization"
    description = "learn one fixed map from keys to values"
    usual_length = 32
    usual_train_size = 256

    vocabulary: int = parameter(256, least=3, most=MAX_TOKENS)
    map_seed: int = parameter(0, least=0)

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        value_of = _fixed_map(self.vocabulary, self.map_seed)
        tokens = np.full((count, length), self.vocabulary - 1)
        tokens[:, ::2] = rng.integers(len(value_of), size=(count, (length + 1) // 2))
        targets = np.full((count, length), IGNORED)
        targets[:, 1::2] = value_of[tokens[:, : length - 1 : 2]]
        return Drawn(tokens, targets)


@functools.lru_cache(maxsize=16)
def _fixed_map(vocabulary: int, seed: int) -> np.ndarray:
    """Gives each key a different value. NumPy keeps `RandomState` the same in every release."""
    keys = (vocabulary - 1) // 2
    return keys + np.random.RandomState(seed).permutation(vocabulary - 1 - keys)[:keys]
