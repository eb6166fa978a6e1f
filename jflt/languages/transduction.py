"""`Transduction`: a task that gives each input string one answer, such as its reversal.

An answer is a string, or a label, which is a string of one symbol. A transduction may also have a
*scratchpad*, the intermediate steps that a model writes before its answer. The built-in
transductions are in `benchmarks/transductions/`, and `custom/` makes one from any function.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt._base.parsing import Window
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.language import RENAMED, Defaults, Language
from jflt.languages.machine import UnknownMachine, Word
from jflt.languages.sampling.samplers import Sampler
from jflt.languages.sampling.transduction_inputs import Inputs, InputSampler

DEFAULTS = Defaults(
    train_lengths=(1, 40), further_bins=((41, 100), (101, 200)), train_size=10_000, test_size=500
)
MEALY = "mealy"  # This is the `kind` in the definition of a Mealy machine, which is stored whole.
END_OF_SCRATCHPAD = "⇒"  # A model writes this between its scratchpad and its answer.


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
        scratchpad: Maps an input word to the steps before its answer, as indices into the
            alphabet of the `ScratchpadFormat`. It is None if there are no such steps.
    """

    answer: Callable[[Word], Word]
    inputs: Inputs
    knows_inputs: bool = True
    scratchpad: Callable[[Word], Word] | None = None


@dataclasses.dataclass(frozen=True)
class ScratchpadFormat:
    """What a run stores of a scratchpad, which is enough to let a model write one.

    Attributes:
        alphabet: The symbols of a scratchpad. Inputs and answers may have some of them too.
        length: How long the scratchpad for an input of a given length may be.
    """

    alphabet: tuple[str, ...]
    length: AnswerLength

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "ScratchpadFormat":
        return cls(tuple(stored["alphabet"]), AnswerLength.from_stored(stored["length"]))

    @property
    def stored(self) -> dict[str, Any]:
        return {"alphabet": list(self.alphabet), "length": self.length.stored}

    @functools.cached_property
    def is_spaced(self) -> bool:
        """Whether some symbols are longer than a character, so that text needs spaces."""
        return any(len(symbol) > 1 for symbol in self.alphabet)

    def symbols(self, scratchpad: Word) -> tuple[str, ...]:
        return tuple(self.alphabet[symbol] for symbol in scratchpad)

    def text(self, scratchpad: Word) -> str:
        """Returns a scratchpad as it is printed."""
        return (" " if self.is_spaced else "").join(self.symbols(scratchpad))

    def decode(self, scratchpad: Word) -> Any:
        """Returns a scratchpad as users get it: a `str`, or a tuple if `is_spaced`."""
        return self.symbols(scratchpad) if self.is_spaced else self.text(scratchpad)


class Transduction(Language):
    """A function from strings to strings, made by `jflt.transduction` or `jflt.language`.

    It goes wherever a language does. `sample` draws inputs. It has no members, so its machine
    holds only the input alphabet and refuses every question about membership.

    To the documented interface of `Language` it adds `output_alphabet`, `answer` and `scratchpad`.
    Its other members work on words, serve jflt's tasks and data, and may change in any release.

    Attributes:
        description: Its answers, in a few words.
        alphabet: The symbols of its inputs.
        output_alphabet: The symbols of its answers.
        answer_length: How long the answer to an input of a given length may be.
        rule: The code that draws inputs and answers them. It is None for pairs from a file, and
            for custom code in a run that was restored without that code.
        level: The place in the Chomsky hierarchy that its authors give it, if any.
        scratchpad_format: The symbols and the length of its scratchpads, or None if it has none.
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
        scratchpad_format: ScratchpadFormat | None = None,
    ) -> None:
        why = f"this needs a language, and {name} is a transduction: it has answers, not members."
        machine = UnknownMachine(alphabet, why)
        super().__init__(name, description, machine, defaults, definition=definition)
        self.output_alphabet = tuple(output_alphabet)
        self.answer_length = answer_length
        self.rule = rule
        self.level = level
        self.scratchpad_format = scratchpad_format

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

    def scratchpad(self, string: Iterable[str]) -> tuple[str, ...]:
        """Computes the steps that a model is trained to write before its answer.

        Args:
            string: A `str`, or a sequence of symbols.

        Returns:
            The scratchpad's symbols, without the mark that ends it.

        Raises:
            UsageError: The string is not an input, or the transduction has no scratchpad.

        Example:
            >>> jflt.language("scratchpad-parity").scratchpad("0110")
            ('E', 'O', 'E')
        """
        (scratchpad,) = self.scratchpads([self.encode(string)])
        assert self.scratchpad_format
        return self.scratchpad_format.symbols(scratchpad)

    def answers(self, words: Sequence[Word]) -> list[Word]:
        """Returns the answer to each word, as indices into the output alphabet.

        Raises:
            NoAnswerError: A word is not an input.
            UsageError: There is no rule at hand.
        """
        return self._apply(self._known_rule().answer, words)

    def scratchpads(self, words: Sequence[Word]) -> list[Word]:
        """Returns each word's scratchpad, as indices into its alphabet. It raises as `answers`."""
        scratchpad = self._known_rule().scratchpad if self.scratchpad_format else None
        if scratchpad is None:
            raise UsageError(f"{self} has no scratchpad, only an answer.")
        return self._apply(scratchpad, words)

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
    def all_symbols(self) -> tuple[str, ...]:
        steps = self.scratchpad_format.alphabet if self.scratchpad_format else ()
        return super().all_symbols + steps

    @property
    def is_known(self) -> bool:
        """Whether any input can be answered."""
        return self.rule is not None

    @property
    def is_code(self) -> bool:
        """Whether the rule is custom code, which a run does not store."""
        kind = (self.definition or {}).get("kind")
        return self.rule is not None and kind not in (None, RENAMED, MEALY)

    @property
    def facts(self) -> dict[str, Any]:
        """The fields of `describe` that only a transduction has."""
        facts = {
            "output_alphabet": list(self.output_alphabet),
            "answer_length": str(self.answer_length),
            "level": self.level,
        }
        if self.scratchpad_format:
            facts["scratchpad_alphabet"] = list(self.scratchpad_format.alphabet)
            facts["scratchpad_length"] = self.scratchpad_format.length.formula
        return facts

    def sampler(self, window: Window, kind: str) -> Sampler:
        """Returns a sampler of the inputs with a length in `window`. `kind` must be "paper"."""
        self.proposal_of(kind)
        return InputSampler(self.name, self._known_rule().inputs, window)

    def proposal_of(self, sampler: str) -> None:
        """Refuses every sampler but "paper", which is the rule's and needs no proposal."""
        if sampler != "paper":
            raise ImpossibleConfigError(f"{self} has only its own sampler; leave out --sampler.")

    def _apply(self, function: Callable[[Word], Word], words: Sequence[Word]) -> list[Word]:
        """Calls one of the rule's functions on each word, and names a word that it refuses."""
        results = []
        try:
            for word in words:
                results.append(function(word))
        except NoAnswerError as error:
            text = self.text(word)
            shown = text if len(text) <= 80 else text[:80] + "..."
            raise NoAnswerError(f"{shown!r} is not an input of {self}: {error}") from None
        return results

    def _known_rule(self) -> Rule:
        if self.rule is not None:
            return self.rule
        if (self.definition or {}).get("kind") == "pairs":
            raise UsageError(f"{self} was answered by its files, so other inputs have no answer.")
        raise UsageError(
            f"the transduction {self} is written in Python, and a run stores no code. Name "
            "it again with --lang=module:name, or jflt.restore(lang=...)."
        )


def definition_of(
    kind: str,
    output_alphabet: Sequence[str],
    length: AnswerLength,
    scratchpad: ScratchpadFormat | None = None,
) -> dict[str, Any]:
    """Returns the definition that a run stores of a transduction that is not built in.

    Args:
        kind: "pairs" if the answers come from files, "function" if from code, or `MEALY`.
        output_alphabet: The symbols of the answers.
        length: The bound on the length of an answer.
        scratchpad: The format of its scratchpads, if it has any.
    """
    stored = {
        "kind": kind,
        "output_alphabet": list(output_alphabet),
        "answer_length": length.stored,
    }
    return stored | {"scratchpad": scratchpad.stored} if scratchpad else stored


def stored_transduction(
    name: str, alphabet: Sequence[str], definition: dict[str, Any], rule: Rule | None = None
) -> Transduction:
    """Makes a transduction from what `definition_of` returned, with its rule if that is at hand."""
    length = AnswerLength.from_stored(definition["answer_length"])
    about = "pairs from a file" if definition["kind"] == "pairs" else "a function in code"
    scratchpad = definition.get("scratchpad")
    return Transduction(
        name,
        about,
        alphabet,
        definition["output_alphabet"],
        length,
        rule,
        definition=definition,
        scratchpad_format=ScratchpadFormat.from_stored(scratchpad) if scratchpad else None,
    )
