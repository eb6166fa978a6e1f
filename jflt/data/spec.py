"""Which strings an experiment has."""

import dataclasses

from jflt._base.parsing import Window
from jflt.data.files.reading import Reading


@dataclasses.dataclass(frozen=True)
class DataSpec:
    """The strings are drawn from the task's language or, if there is a `path`, read from there."""

    train_lengths: Window
    bins: tuple[Window, ...]
    train_size: int
    test_size: int
    sampler: str = "paper"
    seed: int = 0
    path: str | None = None
    reading: Reading = dataclasses.field(default_factory=Reading)
    files_digest: str | None = None
    validation_lengths: Window | None = None  # None stands for the training window.
    validation_split: str | None = None  # This one of the files' splits validates.
    repeats: bool = False  # The training strings are independent draws.
    is_fresh: bool = False  # Every batch is drawn anew, and the training split is only a sample.
    # No language of `--also` trains on another's test strings. Version 1 of the recipe let them.
    keeps_heads_apart: bool = True

    @property
    def validation_window(self) -> Window:
        return self.validation_lengths or self.train_lengths

    @property
    def windows(self) -> tuple[Window, ...]:
        return self.train_lengths, self.validation_window, *self.bins

    @property
    def longest(self) -> int:
        return max(hi for _, hi in self.windows)
