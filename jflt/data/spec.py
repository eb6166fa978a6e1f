"""`DataSpec`, the part of an experiment that says which strings it has.

It only describes them. `cache.splits_of` turns it into strings.
"""

import dataclasses

from jflt._base.parsing import Window
from jflt.data.files.reading import Reading


@dataclasses.dataclass(frozen=True)
class DataSpec:
    """The strings are drawn with the task's sampler or, if there is a `path`, read from there.

    A window is a range of lengths, given as the shortest and the longest.

    Attributes:
        train_lengths: The window of the training strings.
        bins: The window of each test split.
        train_size: The number of training strings.
        test_size: The most strings in the validation split, and in each test split.
        sampler: One of the choices of `--sampler`.
        seed: The seed of the strings, which is separate from those of the members.
        path: The file or folder of a dataset.
        reading: How the dataset's files are to be read.
        files_digest: A digest of their content.
        validation_lengths: The window of the validation strings. None is the training window.
        validation_split: The name of the split among the files that validates.
        repeats: Whether the training strings are independent draws, which may repeat.
        is_fresh: Whether every batch is drawn anew. The training split is then only a sample.
        recipe_version: In version 1, the languages of `--also` do not avoid one another's test
            strings, and the state task takes only the members of a labelled file.
    """

    train_lengths: Window
    bins: tuple[Window, ...]
    train_size: int
    test_size: int
    sampler: str = "paper"
    seed: int = 0
    path: str | None = None
    reading: Reading = dataclasses.field(default_factory=Reading)
    files_digest: str | None = None
    validation_lengths: Window | None = None
    validation_split: str | None = None
    repeats: bool = False
    is_fresh: bool = False
    recipe_version: int = 2

    @property
    def keeps_heads_apart(self) -> bool:
        return self.recipe_version > 1

    @property
    def validation_window(self) -> Window:
        return self.validation_lengths or self.train_lengths

    @property
    def windows(self) -> tuple[Window, ...]:
        return self.train_lengths, self.validation_window, *self.bins

    @property
    def longest(self) -> int:
        return max(longest for _, longest in self.windows)
