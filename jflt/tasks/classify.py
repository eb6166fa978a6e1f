"""Recognition: at the end of a string, say whether it is a member."""

from collections.abc import Sequence, Set
from random import Random

import numpy as np

from jflt._base.progress import reported
from jflt.languages.machine import Word
from jflt.languages.negatives import with_non_members
from jflt.languages.sampling import Sample, Sampler
from jflt.tasks.task import FileLabels, Needs, Task

_FEWEST_PAIRS = 16  # Among fewer members, none may happen to have a non-member of its length.


class Classify(Task):
    name = "classify"
    needs = Needs.WHOLE_INPUT
    labels_each_symbol = False
    file_labels = FileLabels.MEMBERSHIP
    takes_empty_string = True

    @property
    def columns(self) -> tuple[str, ...]:
        return ("member",)

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        labels = map(self.language.machine.is_member, reported(words, "Labelling strings"))
        return np.array(list(labels), np.uint8).reshape(-1, 1)

    def counted(self, lengths: np.ndarray, time: int) -> np.ndarray:
        return np.arange(time) == lengths[:, None] - 1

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
        while len(words) < count:
            members = sampler.independent(max(_FEWEST_PAIRS, -((len(words) - count) // 2)), rng)
            words += with_non_members(self.language, members, sampler.window, rng, frozenset())
        if sampler.window[0] == 0 and not self.language.machine.is_member(()):
            share = 1 / (sampler.window[1] + 1)
            words[1::2] = [() if rng.random() < share else word for word in words[1::2]]
        return rng.sample(words, count)
