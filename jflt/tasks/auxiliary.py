"""Two further losses that may help a classifier, as in FLaRe (Butoi et al. 2025).

Each has a column for every symbol and for END, after the classifier's own. Their targets stand at
each prefix of a member, the empty one included, and are all 0 elsewhere.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jflt.languages.machine import Machine, Word
from jflt.tasks.next_symbols import legal_after_each
from jflt.tasks.objectives import LOSSES, Array, Objective, Sigmoids


@dataclasses.dataclass(frozen=True)
class WithAuxiliary(Objective):
    """Scores and predictions are the classifier's alone."""

    classifier: Sigmoids
    lm_weight: float  # It weighs the cross-entropy of the symbol that does follow.
    next_weight: float  # It weighs the binary cross-entropy of the symbols that may follow.

    @property
    def sigmoid_loss(self) -> str:
        return self.classifier.loss

    @property
    def heads(self) -> int:
        return bool(self.lm_weight) + bool(self.next_weight)

    def targets(self, machine: Machine, members: Sequence[Word]) -> np.ndarray:
        """Gives uint8 [the prefixes of all the members, the further columns]."""
        end = len(machine.alphabet)
        parts = []
        if self.lm_weight:
            following = [symbol for word in members for symbol in (*word, end)]
            parts.append(np.eye(end + 1, dtype=np.uint8)[following])
        if self.next_weight:
            first = [machine.step(machine.start, symbol) is not None for symbol in range(end)]
            starts = np.cumsum([0, *map(len, members)])[:-1]
            legal = legal_after_each(machine, members)
            parts.append(np.insert(legal, starts, [*first, machine.is_member(())], axis=0))
        return np.concatenate(parts, axis=-1)

    def training_losses(self, logits: Array, targets: Array) -> Array:
        """A row's mean over its prefixes is added where the classifier's loss counts."""
        import jax.numpy as jnp
        import optax

        own, wanted = (jnp.split(a[..., 1:], self.heads, axis=-1) for a in (logits, targets))
        further = 0.0
        if self.lm_weight:
            further += self.lm_weight * optax.softmax_cross_entropy(own[0], 1.0 * wanted[0])
        if self.next_weight:
            further += self.next_weight * LOSSES["cross_entropy"](own[-1], wanted[-1]).mean(axis=-1)
        is_prefix = wanted[0].any(axis=-1)
        total = jnp.where(is_prefix, further, 0).sum(axis=-1, keepdims=True)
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
