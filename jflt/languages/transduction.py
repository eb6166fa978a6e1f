"""`Transduction`: a task that gives each input string one answer, such as its reversal.

An answer is a string, or a label, which is a string of one symbol. The built-in transductions are
in `benchmarks/transductions/`, and `custom/` makes one from any function.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt._base.parsing import Window
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.language import Defaults, Language
from jflt.languages.machine import UnknownMachine, Word
from jflt.languages.sampling.samplers import Sampler
from jflt.languages.sampling.transduction_inputs import Inputs, InputSampler

DEFAULTS = Defaults(
    train_lengths=(1, 40), further_bins=((41, 100), (101, 200)), train_size=10_000, test_size=500
)


class NoAnswerError(UsageError):
    """The string is not an input of this transduction, as `1++` is no sum."""


@dataclasses.dataclass(frozen=True)
class Rule:
    """The part of a transduction that is code, and that a run therefore cannot store.

    Attributes:
        answer: Maps an input word to its answer, as indices into the output alphabet and without
            END. It may raise `NoAnswerError`.
        inputs: Draws input words.
        knows_inputs: Whether `answer` refuses every word that is not an input. If not, it may
            answer such a word as though it were one.
    """

    answer: Callable[[Word], Word]
    inputs: Inputs
    knows_inputs: bool = True


class Transduction(Language):
    """A function from strings to strings, made by `jflt.transduction` or `jflt.language`.

    It goes wherever a language does. `sample` draws inputs. It has no members, so its machine
    holds only the input alphabet and refuses every question about membership.

    To the documented interface of `Language` it adds `output_alphabet` and `answer`. Its other
    members work on words, serve jflt's tasks and data, and may change in any release.

    Attributes:
        description: Its answers, in a few words.
        alphabet: The symbols of its inputs.
        output_alphabet: The symbols of its answers.
        answer_length: How long the answer to an input of a given length may be.
        rule: The code that draws inputs and answers them. It is None for pairs from a file, and
            for custom code in a run that was restored without that code.
        level: The place in the Chomsky hierarchy that its authors give it, if any.
    """

    has_machine = False
    strings_noun = "inputs"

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
        machine = UnknownMachine(alphabet, why)
        super().__init__(name, description, machine, defaults, definition=definition)
        self.output_alphabet = tuple(output_alphabet)
        self.answer_length = answer_length
        self.rule = rule
        self.level = level

    def answer(self, string: Iterable[str]) -> tuple[str, ...]:
        """Computes the right answer.

        Args:
            string: A `str`, or a sequence of symbols.

        Returns:
            The answer's symbols, without END or padding.

        Raises:
            UsageError: A symbol is not in the alphabet, or the string is not an input.

        Example:
            >>> jflt.language("chomsky-reverse-string").answer("011")
            ('1', '1', '0')
        """
        (answer,) = self.answers([self.encode(string)])
        return self.answer_symbols(answer)

    def answers(self, words: Sequence[Word]) -> list[Word]:
        """Returns the answer to each word, as indices into the output alphabet.

        Raises:
            NoAnswerError: A word is not an input.
            UsageError: There is no rule at hand.
        """
        answer, answers = self._known_rule().answer, []
        try:
            for word in words:
                answers.append(answer(word))
        except NoAnswerError as error:
            text = self.text(word)
            shown = text if len(text) <= 80 else text[:80] + "..."
            raise NoAnswerError(f"{shown!r} is not an input of {self}: {error}") from None
        return answers

    def decode_answer(self, answer: Word) -> Any:
        """Returns an answer as users get it: a `str`, or a tuple if `is_answer_spaced`."""
        return self.answer_symbols(answer) if self.is_answer_spaced else self.answer_text(answer)

    def answer_symbols(self, answer: Word) -> tuple[str, ...]:
        return tuple(self.output_alphabet[symbol] for symbol in answer)

    def answer_text(self, answer: Word) -> str:
        """Returns an answer as it is printed."""
        separator = " " if self.is_answer_spaced else ""
        return separator.join(self.answer_symbols(answer))

    @functools.cached_property
    def is_answer_spaced(self) -> bool:
        """Whether some output symbols are longer than a character, so that text needs spaces."""
        return any(len(symbol) > 1 for symbol in self.output_alphabet)

    @property
    def is_known(self) -> bool:
        """Whether any input can be answered."""
        return self.rule is not None

    @property
    def is_code(self) -> bool:
        """Whether the rule is custom code, which a run does not store."""
        return self.rule is not None and self.definition is not None

    @property
    def facts(self) -> dict[str, Any]:
        """The fields of `describe` that only a transduction has."""
        return {
            "output_alphabet": list(self.output_alphabet),
            "answer_length": str(self.answer_length),
            "level": self.level,
        }

    def sampler(self, window: Window, kind: str) -> Sampler:
        """Returns a sampler of the inputs with a length in `window`. `kind` must be "paper"."""
        self.proposal_of(kind)
        return InputSampler(self.name, self._known_rule().inputs, window)

    def proposal_of(self, sampler: str) -> None:
        """Refuses every sampler but "paper", which is the rule's and needs no proposal."""
        if sampler != "paper":
            raise ImpossibleConfigError(f"{self} has only its own sampler; leave out --sampler.")

    def _known_rule(self) -> Rule:
        if self.rule is not None:
            return self.rule
        if (self.definition or {}).get("kind") == "pairs":
            raise UsageError(f"{self} was answered by its files, so other inputs have no answer.")
        raise UsageError(
            f"the transduction {self} is code, which a run does not store; name it with "
            "--lang=module:name, or jflt.restore(lang=...)."
        )


def definition_of(
    kind: str, output_alphabet: Sequence[str], length: AnswerLength
) -> dict[str, Any]:
    """Returns the definition that a run stores of a transduction that is not built in.

    Args:
        kind: "pairs" if the answers come from files, and "function" if they come from code.
        output_alphabet: The symbols of the answers.
        length: The bound on the length of an answer.
    """
    return {"kind": kind, "output_alphabet": list(output_alphabet), "answer_length": length.stored}


def stored_transduction(
    name: str, alphabet: Sequence[str], definition: dict[str, Any], rule: Rule | None = None
) -> Transduction:
    """Makes a transduction from what `definition_of` returned, with its rule if that is at hand."""
    length = AnswerLength.from_stored(definition["answer_length"])
    about = "pairs from a file" if definition["kind"] == "pairs" else "a function in code"
    return Transduction(
        name, about, alphabet, definition["output_alphabet"], length, rule, definition=definition
    )
