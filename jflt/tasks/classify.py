"""Recognition: at the end of a string, say whether it is a member of the language.

The model has one sigmoid, which is scored at the last token. Beside the task, this file has its
sampler, which makes half of the strings non-members, and the two optional auxiliary losses of FLaRe
(Butoi et al. 2025).
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence, Set
from random import Random
from typing import Self

import numpy as np

from jflt._base.parsing import Record, Window
from jflt._base.progress import reported
from jflt.languages.language import Language
from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.non_members import TooFewNonMembersError, paired, with_non_members
from jflt.languages.sampling.samplers import Sample, Sampler
from jflt.tasks.next_symbols import legal_after_each
from jflt.tasks.objectives import DEFAULT_LOSS, LOSSES, Array, Objective, Outputs, Sigmoids
from jflt.tasks.rows import RowLayout, ScoredAt, Visibility, Vocabulary, Wording
from jflt.tasks.task import Batch, ModelCalls, Prediction, Task, TaskSettings
from jflt.tasks.trivial_rules import best_rule

# If this many members have no non-member, their window is taken to have none.
_MOST_UNPAIRED = 2_000
_LEGEND = ("strings right (%): the percent of strings that get the right label.",)


class Classify(Task):
    """There is always a start symbol, which gives the empty string a position to be scored at."""

    name = "classify"

    @classmethod
    def create(cls, language: Language, settings: TaskSettings) -> Self:
        classifier = Sigmoids(settings.loss or DEFAULT_LOSS)
        outputs = Outputs(("member",), classifier)
        if settings.lm_weight or settings.next_weight:
            objective = WithAuxiliaryLosses(
                classifier, settings.lm_weight or 0.0, settings.next_weight or 0.0
            )
            auxiliary_columns = objective.auxiliary_heads * (len(language.alphabet) + 1)
            outputs = Outputs(outputs.names, objective, unnamed=auxiliary_columns)
        return cls(language, Vocabulary.of(language.alphabet, bos=True), outputs)

    @functools.cached_property
    def layout(self) -> RowLayout:
        """The auxiliary losses ask what comes next, so with them a model must be causal."""
        has_auxiliary_losses = isinstance(self.outputs.objective, WithAuxiliaryLosses)
        visibility = Visibility.CAUSAL if has_auxiliary_losses else Visibility.WHOLE_INPUT
        wording = Wording(legend=_LEGEND, no_output="non-member")
        return RowLayout(self.vocabulary.start_tokens, ScoredAt.END, visibility, wording=wording)

    def sampler(self, window: Window, kind: str) -> Sampler:
        return BalancedSampler(self.language, super().sampler(window, kind))

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        labels = map(self.language.machine.is_member, reported(words, "Labelling strings"))
        return np.array(list(labels), np.uint8).reshape(-1, 1)

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        """In training, the targets of any auxiliary losses follow the label."""
        batch, objective = super().encode(words, given), self.outputs.objective
        if not training or not isinstance(objective, WithAuxiliaryLosses):
            return batch
        is_member = _labels(batch)
        members = list(itertools.compress(words, is_member))
        is_token = np.arange(batch.tokens.shape[1]) < batch.lengths[:, None]
        auxiliary = np.zeros((*batch.tokens.shape, self.outputs.unnamed), np.uint8)
        auxiliary[is_member[:, None] & is_token] = objective.targets(self.language.machine, members)
        return batch._replace(targets=np.concatenate([batch.targets, auxiliary], axis=-1))

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        """Adds the accuracy of the best trivial rule, and the rule in words."""
        accuracy, rule = best_rule(words, _labels(batch), self.language.alphabet)
        return super().baselines(words, batch) | {"trivial": accuracy, "trivial_rule": rule}

    def predict(self, words: Sequence[Word], model: ModelCalls) -> list[np.ndarray]:
        """The last row is the answer. The empty string has the row of its start symbol."""
        return [row[1:] if word else row for word, row in zip(words, model.run(words), strict=True)]

    def describe(self, words: Sequence[Word], model: ModelCalls) -> list[Prediction]:
        return [
            self._prediction(word, ["the end"], probabilities[-1:])
            for word, probabilities in zip(words, self.predict(words, model), strict=True)
        ]


def _labels(batch: Batch) -> np.ndarray:
    """Gives bool [rows], which says whether each row is a member."""
    return batch.targets[np.arange(len(batch.lengths)), batch.lengths - 1, 0] > 0


class BalancedSampler(Sampler):
    """Draws members with another sampler, and adds a non-member for each."""

    def __init__(self, language: Language, members: Sampler) -> None:
        self.window = members.window
        self._language, self._members = language, members

    def require(self, count: int) -> None:
        self._members.require(count)

    def independent(self, count: int, rng: Random) -> list[Word]:
        """A non-member is empty as often as it has any one other length."""
        words: list[Word] = []  # Members and non-members take turns.
        members_tried = 0
        while len(words) < count:
            members = self._members.independent(math.ceil((count - len(words)) / 2), rng)
            words += paired(self._language, members, self.window, rng, frozenset())
            members_tried += len(members)
            if not words and members_tried >= _MOST_UNPAIRED:
                raise TooFewNonMembersError(self._language, self.window)
        shortest, longest = self.window
        if shortest == 0 and not self._language.machine.is_member(()):
            share = 1 / (longest + 1)
            words[1::2] = [() if rng.random() < share else word for word in words[1::2]]
        return rng.sample(words, count)

    def with_repeats_if_few(
        self, count: int, rng: Random, avoid: Set[Word] = frozenset()
    ) -> Sample:
        """This draws a training split, which has the empty string if its window allows."""
        first: list[Word] = [()] if self.window[0] == 0 else []
        return self._filled(first, self._members.with_repeats_if_few, count, rng, avoid)

    def distinct(self, count: int, rng: Random, avoid: Set[Word] = frozenset()) -> Sample:
        return self._filled([], self._members.distinct, count, rng, avoid)

    def _filled(
        self,
        first: list[Word],
        draw_members: Callable[[int, Random, Set[Word]], Sample],
        count: int,
        rng: Random,
        avoid: Set[Word],
    ) -> Sample:
        """Adds members and non-members to the `first` words up to `count`, and shuffles them."""
        avoid = avoid | set(first)
        members = draw_members(math.ceil((count - len(first)) / 2), rng, avoid)
        words = first + with_non_members(self._language, members.words, self.window, rng, avoid)
        del words[count:]
        rng.shuffle(words)
        return Sample(words, members.topped_up)


@dataclasses.dataclass(frozen=True)
class WithAuxiliaryLosses(Objective):
    """A classifier's objective with one or two further losses that may help it to learn.

    Column 0 is the classifier's, and scores and predictions come from it alone. Each auxiliary loss
    then has a head with a column for every symbol and for END. Its targets stand at each prefix of
    a member, the empty one included, and are all 0 at other positions.

    Attributes:
        classifier: The objective of column 0.
        lm_weight: The weight of the cross-entropy of the symbol that does follow, or 0.
        next_weight: The weight of the binary cross-entropy of the symbols that may follow, or 0.
    """

    classifier: Sigmoids
    lm_weight: float
    next_weight: float

    @property
    def sigmoid_loss(self) -> str:
        return self.classifier.loss

    @property
    def auxiliary_heads(self) -> int:
        return 2 if self.lm_weight and self.next_weight else 1

    def chance(self, columns: int, targets: np.ndarray) -> float:
        return self.classifier.chance(columns, targets)

    def targets(self, machine: Machine, members: Sequence[Word]) -> np.ndarray:
        """Gives uint8 [the prefixes of all the members, the auxiliary columns]."""
        end = len(machine.alphabet)
        heads = []
        if self.lm_weight:
            following = [symbol for word in members for symbol in (*word, end)]
            heads.append(np.eye(end + 1, dtype=np.uint8)[following])
        if self.next_weight:
            legal_first = [machine.step(machine.start, symbol) is not None for symbol in range(end)]
            legal_first.append(machine.is_member(()))
            starts = np.cumsum([0, *map(len, members)])[:-1]
            heads.append(np.insert(legal_after_each(machine, members), starts, legal_first, axis=0))
        return np.concatenate(heads, axis=-1)

    def training_losses(self, logits: Array, targets: Array) -> Array:
        """Adds the mean auxiliary loss over a row's prefixes to the classifier's loss."""
        import jax.numpy as jnp
        import optax

        head_logits = jnp.split(logits[..., 1:], self.auxiliary_heads, axis=-1)
        head_targets = jnp.split(targets[..., 1:], self.auxiliary_heads, axis=-1)
        auxiliary = 0.0
        if self.lm_weight:
            following = head_targets[0].astype(jnp.float32)
            auxiliary += self.lm_weight * optax.softmax_cross_entropy(head_logits[0], following)
        if self.next_weight:
            by_column = LOSSES["cross_entropy"](head_logits[-1], head_targets[-1])
            auxiliary += self.next_weight * by_column.mean(axis=-1)
        is_prefix = head_targets[0].any(axis=-1)
        total = jnp.where(is_prefix, auxiliary, 0).sum(axis=-1, keepdims=True)
        prefixes = jnp.maximum(1, is_prefix.sum(axis=-1, keepdims=True))
        return self.losses(logits, targets) + total / prefixes

    def losses(self, logits: Array, targets: Array) -> Array:
        return self.classifier.losses(logits[..., :1], targets[..., :1])

    def terms(self, columns: int) -> int:
        return 1

    def probabilities(self, logits: Array) -> Array:
        return self.classifier.probabilities(logits[..., :1])

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classifier.decide(probabilities)

    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.classifier.is_right(probabilities, targets)

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        return self.classifier.logits_are_right(logits[..., :1], targets[..., :1])
