"""`TokenTask`, which makes a source of tokens and targets usable wherever a language is.

There are three kinds. A built-in one has a `TokenSource` from the catalogue, and is known by its
name and parameters. One made by `jflt.token_task` has a user's function as its source. One that
was read from a dataset, or restored without its code, has no source and cannot draw.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import ImpossibleConfigError, UsageError, choose
from jflt._base.parsing import Window
from jflt._base.resources import require_memory
from jflt.languages.language import Defaults, Language
from jflt.languages.machine import UnknownMachine, Word
from jflt.languages.sampling.samplers import Sampler
from jflt.languages.tokens.examples import IGNORED, IS_SCORED, TARGET, labels_of
from jflt.languages.tokens.sampler import ExampleSampler
from jflt.languages.tokens.source import SPLITS, TokenSource

# The `kind` in the definition of a token task that is not built in.
FUNCTION, FILES = "token function", "token files"


class TokenTask(Language):
    """Strings of tokens with a target at some positions, made by `jflt.token_task` or built in.

    It goes wherever a language does. It has no members, so its machine holds only the alphabet and
    refuses every question about membership. A string may be given as a sequence of whole numbers.

    To the documented interface of `Language` it adds `examples` and `parameters`.

    Attributes:
        alphabet: The names of its tokens. They are "0", "1" and so on, unless files name them.
        output_alphabet: The names of its targets, likewise.
        source: What draws its examples, or None if that is not at hand.
    """

    has_machine = False
    strings_noun = "examples"

    def __init__(
        self,
        name: str,
        description: str,
        alphabet: Sequence[str],
        output_alphabet: Sequence[str],
        source: TokenSource | None,
        definition: dict[str, Any] | None = None,
    ) -> None:
        why = f"this needs a language, and {name} is a token task: it has targets, not members."
        defaults = source.defaults if source else Defaults()
        super().__init__(
            name, description, UnknownMachine(alphabet, why), defaults, definition=definition
        )
        self.output_alphabet = tuple(output_alphabet)
        self.source = source

    def examples(
        self, count: int, lengths: Window | str | None = None, seed: int = 0, split: str = "test"
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Draws independent examples, the same ones for the same arguments.

        Args:
            count: How many to draw.
            lengths: The shortest and longest length, by default the training window.
            seed: Fixes the draw.
            split: "train", "validation" or "test". Some built-in tasks draw these differently, or
                train on more positions than they score.

        Returns:
            For each example, its tokens and its targets, as two integer arrays of one length. The
            target is -100 at a position that does not count in this split.

        Raises:
            UsageError: No example has such a length, or they would take too much memory.

        Example:
            >>> task = jflt.token_task(lambda rng, n: ([1] * n, [0] * n), vocabulary=2, outputs=2)
            >>> task.examples(1, lengths=(3, 3))
            [(array([1, 1, 1]), array([0, 0, 0]))]
        """
        count, split = parsing.integer("count", count, least=0), choose("split", split, SPLITS)
        window = self.defaults.train_lengths if lengths is None else lengths
        window = parsing.window("lengths", window, shortest=0)
        require_memory(
            f"{count:,} examples of up to {window[1]:,} tokens", count * (80 * window[1] + 600)
        )
        sampler = self.sampler(window, "paper").for_split(split)
        pairs = []
        for word in sampler.independent(count, Random(parsing.seed("seed", seed))):
            labels = labels_of([word])
            targets = labels[:, TARGET].astype(int)
            if split != "train":
                targets[labels[:, IS_SCORED] == 0] = IGNORED
            pairs.append((np.array(word), targets))
        return pairs

    @property
    def parameters(self) -> dict[str, Any]:
        """The value of each parameter of a built-in task, by its name."""
        return self.source.parameters if self.source else {}

    @property
    def changed_parameters(self) -> dict[str, Any]:
        return self.source.changed_parameters if self.source else {}

    def with_parameters(self, given: Mapping[str, Any]) -> Language:
        if self.source is None or self.definition is not None:
            return super().with_parameters(given)
        return built_in(self.source.having(given))

    def encode(self, string: Iterable[Any]) -> Word:
        """Takes whole numbers as well as their names, and text with spaces between the tokens."""
        if isinstance(string, str):
            return super().encode(string.split() if " " in string else string)
        return super().encode([str(token) for token in string])

    @property
    def is_known(self) -> bool:
        """Whether new examples can be drawn. Even then, a given string has no known targets."""
        return self.source is not None

    @property
    def is_code(self) -> bool:
        return self.source is not None and self.definition is not None

    @property
    def facts(self) -> dict[str, Any]:
        sizes = {"vocabulary": len(self.alphabet), "outputs": len(self.output_alphabet)}
        return sizes | {"parameters": self.parameters}

    def sampler(self, window: Window, kind: str) -> Sampler:
        """Returns a sampler of the examples with a length in `window`. `kind` must be "paper"."""
        self.proposal_of(kind)
        if self.source is not None:
            return ExampleSampler(self.name, self.source, window)
        if (self.definition or {}).get("kind") == FILES:
            raise UsageError(f"{self} has its targets from files, so it cannot draw other strings.")
        raise UsageError(
            f"the token task {self} is written in Python, and a run stores no code. Name "
            "it again with --lang=module:name, or jflt.restore(lang=...)."
        )

    def proposal_of(self, sampler: str) -> None:
        """Refuses every sampler but "paper", which is the source's and needs no proposal."""
        if sampler != "paper":
            raise ImpossibleConfigError(f"{self} has only its own sampler; leave out --sampler.")

    @property
    def stored(self) -> dict[str, Any] | None:
        """A function's definition has the size of its vocabulary, so the names are left out."""
        stored = super().stored
        return stored | {"alphabet": []} if stored and stored["kind"] == FUNCTION else stored


@functools.lru_cache(maxsize=16)
def numbered(count: int) -> tuple[str, ...]:
    """Names so many tokens by their numbers."""
    return tuple(map(str, range(count)))


@functools.lru_cache(maxsize=64)
def built_in(source: TokenSource) -> TokenTask:
    """Makes the token task of a source from the catalogue."""
    vocabulary, outputs = source.sizes
    return TokenTask(
        source.name, source.description, numbered(vocabulary), numbered(outputs), source
    )


def stored_token_task(
    name: str,
    alphabet: Sequence[str],
    definition: dict[str, Any],
    source: TokenSource | None = None,
) -> TokenTask:
    """Makes a token task that is not built in, with its source if that is at hand.

    Args:
        name: What results call it.
        alphabet: The names of its tokens, if it comes from files.
        definition: For the kind FILES it has `targets`, their names. For the kind FUNCTION it has
            the numbers `vocabulary` and `outputs`, and the function's fingerprints.
        source: The function.
    """
    if definition["kind"] == FILES:
        about, targets = "tokens and targets from a file", definition["targets"]
    else:
        about, targets = "tokens and targets from a function", numbered(definition["outputs"])
        alphabet = numbered(definition["vocabulary"])
    return TokenTask(name, about, alphabet, targets, source, definition)
