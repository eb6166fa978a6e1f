"""A transduction gives each input string one answer: a string, or a label of one symbol."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt._base.parsing import Window
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.custom.machines import UnknownMachine
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import Sampler
from jflt.languages.sampling.transduction_inputs import Inputs, InputSampler
from jflt.languages.spec import Defaults, LanguageSpec

DEFAULTS = Defaults(
    train_lengths=(1, 40), further_bins=((41, 100), (101, 200)), train_size=10_000, test_size=500
)


class NoAnswerError(UsageError):
    """The string is not an input of this transduction, as `1++` is no sum."""


@dataclasses.dataclass(frozen=True)
class Rule:
    """What only code can tell. Answers are indices into the output alphabet, without END."""

    answer: Callable[[Word], Word]  # It may raise NoAnswerError.
    inputs: Inputs
    knows_inputs: bool = True  # If not, `answer` may take a string that is no input for one.


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TransductionSpec(LanguageSpec):
    """Its machine has only the input alphabet, and refuses every question about membership."""

    output_alphabet: tuple[str, ...]
    answer_length: AnswerLength
    rule: Rule | None  # That of a file's pairs is unknown, as is that of a stored run's code.
    level: str | None = None  # It is the place in the Chomsky hierarchy that its authors give it.

    @property
    def is_known(self) -> bool:
        return self.rule is not None

    @property
    def is_code(self) -> bool:
        return self.rule is not None and self.definition is not None

    @property
    def facts(self) -> dict[str, Any]:
        """Gives what `describe` says of a transduction alone."""
        return {
            "output_alphabet": list(self.output_alphabet),
            "answer_length": str(self.answer_length),
            "level": self.level,
        }

    def answers(self, words: Sequence[Word]) -> list[Word]:
        answer, found = self._known_rule().answer, []
        try:
            for word in words:
                found.append(answer(word))
        except NoAnswerError as error:
            text = self.text(word)
            shown = text[:80] + "..." * (len(text) > 80)
            raise NoAnswerError(f"{shown!r} is not an input of {self}: {error}") from None
        return found

    def proposal_of(self, sampler: str) -> None:
        if sampler != "paper":
            raise ImpossibleConfigError(f"{self} has only its own sampler; leave out --sampler.")

    def sampler(self, window: Window, kind: str) -> Sampler:
        self.proposal_of(kind)
        return InputSampler(self.name, self._known_rule().inputs, window)

    def answer_symbols(self, answer: Word) -> tuple[str, ...]:
        return tuple(self.output_alphabet[symbol] for symbol in answer)

    def answer_text(self, answer: Word) -> str:
        return (" " * self.is_answer_spaced).join(self.answer_symbols(answer))

    def decode_answer(self, answer: Word) -> Any:
        """Gives a `str`, or a tuple of tokens if the output alphabet is spaced."""
        return self.answer_symbols(answer) if self.is_answer_spaced else self.answer_text(answer)

    @functools.cached_property
    def is_answer_spaced(self) -> bool:
        return any(len(symbol) > 1 for symbol in self.output_alphabet)

    def _known_rule(self) -> Rule:
        if self.rule is not None:
            return self.rule
        if (self.definition or {}).get("kind") == "pairs":
            raise UsageError(f"{self} was answered by its files, so other inputs have no answer.")
        raise UsageError(
            f"the transduction {self} is code, which a run does not store; name it with "
            "--lang=module:name, or jflt.restore(lang=...)."
        )


class Transduction(Language):
    """A function from strings to strings, made by `jflt.transduction` or `jflt.language`.

    It goes wherever a language does. `sample` draws inputs, and it has no members.

    Attributes:
        description: Its answers, in a few words.
        alphabet: The symbols of its inputs.
        output_alphabet: The symbols of its answers.
    """

    _spec: TransductionSpec

    def __init__(
        self,
        name: str,
        description: str,
        alphabet: Sequence[str],
        output_alphabet: Sequence[str],
        answer_length: AnswerLength,
        rule: Rule | None,
        defaults: Defaults = DEFAULTS,
        definition: dict[str, Any] | None = None,
        level: str | None = None,
    ) -> None:
        why = f"this needs a language, and {name} is a transduction: it has answers, not members."
        super().__init__(name, description, UnknownMachine(alphabet, why), defaults)
        self.output_alphabet = tuple(output_alphabet)
        self._spec = TransductionSpec(
            name,
            description,
            self._spec.machine,
            defaults,
            definition=definition,
            output_alphabet=self.output_alphabet,
            answer_length=answer_length,
            rule=rule,
            level=level,
        )

    def answer(self, string: Iterable[str]) -> tuple[str, ...]:
        """Computes the right answer.

        Args:
            string: A `str`, or a sequence of symbols.

        Returns:
            The answer's symbols, without END or padding.

        Raises:
            UsageError: A symbol is not in the alphabet, or the string is not an input.
        """
        (answer,) = self._spec.answers([self._spec.encode(string)])
        return self._spec.answer_symbols(answer)


def stored_transduction(
    name: str, alphabet: Sequence[str], definition: dict[str, Any], rule: Rule | None = None
) -> Transduction:
    """Makes one that is not in the catalogue, from the form in which a run stores it."""
    length = AnswerLength.from_stored(definition["answer_length"])
    about = "pairs from a file" if definition["kind"] == "pairs" else "a function in code"
    return Transduction(
        name, about, alphabet, definition["output_alphabet"], length, rule, definition=definition
    )


def definition_of(
    kind: str, output_alphabet: Sequence[str], length: AnswerLength
) -> dict[str, Any]:
    """`kind` is "pairs" for a file's own answers, and "function" for code."""
    return {"kind": kind, "output_alphabet": list(output_alphabet), "answer_length": length.stored}
