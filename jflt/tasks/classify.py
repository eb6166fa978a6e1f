"""Recognition: at the end of a string, say whether it is a member."""

import dataclasses
import itertools
from collections.abc import Sequence, Set
from random import Random
from typing import Any, Self

import numpy as np

from jflt._base.parsing import Record
from jflt._base.progress import reported
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.languages.sampling.non_members import TooFewNonMembersError, paired, with_non_members
from jflt.languages.sampling.samplers import Sample, Sampler
from jflt.tasks.auxiliary import WithAuxiliary
from jflt.tasks.objectives import Sigmoids
from jflt.tasks.task import Batch, FileLabels, Needs, Task
from jflt.tasks.trivial import best_rule

_MOST_UNPAIRED = 2_000  # If so many members have no non-member, their window is taken to have none.


class Classify(Task):
    name = "classify"
    labels_each_symbol = False
    file_labels = FileLabels.MEMBERSHIP
    takes_empty_string = True
    own_settings = ("lm_weight", "next_weight")

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        task = super().of(language, **settings)
        if not any(weights := [settings[name] or 0.0 for name in cls.own_settings]):
            return task
        objective = WithAuxiliary(Sigmoids(settings["loss"] or "mse"), *weights)
        return dataclasses.replace(task, objective=objective)

    @property
    def needs(self) -> Needs:
        """The auxiliary losses ask what comes next."""
        return Needs.CAUSAL if isinstance(self.objective, WithAuxiliary) else Needs.WHOLE_INPUT

    @property
    def outputs(self) -> int:
        heads = self.objective.heads if isinstance(self.objective, WithAuxiliary) else 0
        return super().outputs + heads * (len(self.language.alphabet) + 1)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("member",)

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        labels = map(self.language.machine.is_member, reported(words, "Labelling strings"))
        return np.array(list(labels), np.uint8).reshape(-1, 1)

    def counted(self, lengths: np.ndarray, time: int) -> np.ndarray:
        return np.arange(time) == lengths[:, None] - 1

    def encode_training(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        batch = self.encode(words, given)
        if not isinstance(self.objective, WithAuxiliary):
            return batch
        is_member, places = _labels(batch), np.arange(batch.tokens.shape[1])
        members = list(itertools.compress(words, is_member))
        further = np.zeros((*batch.tokens.shape, self.outputs - 1), np.uint8)
        prefixes = is_member[:, None] & (places < batch.lengths[:, None])
        further[prefixes] = self.objective.targets(self.language.machine, members)
        return batch._replace(targets=np.concatenate([batch.targets, further], axis=-1))

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        accuracy, rule = best_rule(words, _labels(batch), self.language.alphabet)
        return super().baselines(words, batch) | {"trivial": accuracy, "trivial_rule": rule}

    def places(self, word: Word) -> Sequence[str]:
        return ["the end"]

    def draw(
        self, sampler: Sampler, count: int, rng: Random, avoid: Set[Word], training: bool
    ) -> Sample:
        """Half are members. Training has the empty string too, whether or not it is one."""
        words: list[Word] = [()] * (training and sampler.window[0] == 0)
        avoid = avoid | set(words)
        members = super().draw(sampler, -((len(words) - count) // 2), rng, avoid, training)
        words += with_non_members(self.language, members.words, sampler.window, rng, avoid)
        del words[count:]
        rng.shuffle(words)
        return Sample(words, members.topped_up)

    def draw_independently(self, sampler: Sampler, count: int, rng: Random) -> list[Word]:
        """Half are members. A non-member is empty as often as it has any one other length."""
        words: list[Word] = []
        tried = 0
        while len(words) < count:
            members = sampler.independent(-((len(words) - count) // 2), rng)
            words += paired(self.language, members, sampler.window, rng, frozenset())
            if not words and (tried := tried + len(members)) >= _MOST_UNPAIRED:
                raise TooFewNonMembersError(self.language, sampler.window)
        if sampler.window[0] == 0 and not self.language.machine.is_member(()):
            share = 1 / (sampler.window[1] + 1)
            words[1::2] = [() if rng.random() < share else word for word in words[1::2]]
        return rng.sample(words, count)


def _labels(batch: Batch) -> np.ndarray:
    return batch.targets[np.arange(len(batch.lengths)), batch.lengths - 1, 0] > 0
