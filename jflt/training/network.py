"""`Network`: a model with one set of weights, which can be run on strings and looked into.

The weights may come from a trained member, or be set by hand in a construction. `Run` and the
tools in `analysis/` use a model through this class, and so know nothing of engines or padding.
"""

import bisect
import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import jax
import numpy as np

from jflt._base import parsing
from jflt._base.compilation import program
from jflt._base.errors import UsageError
from jflt._base.resources import require_memory
from jflt.data.buckets import CHUNK_POSITIONS, chunks_of_few_shapes
from jflt.engines.choice import choose_engine
from jflt.engines.engine import Engine, Judged
from jflt.languages.machine import Word
from jflt.models.custom.adapter import Adapter
from jflt.models.custom.checks import check_length
from jflt.models.model import Model
from jflt.models.parameters import layout_of
from jflt.models.patching import Patch, Patched, applying, parse_patch, require_outside_a_patch
from jflt.models.spec import Lengths, Shape
from jflt.tasks.task import ModelCalls, Task
from jflt.tasks.transduce import Transduce, TransduceWithScratchpad
from jflt.training import decoding, evaluate

_FEWEST_PATCHED_ROWS = 8  # Fewer strings are padded to this many, and share a compiled program.
_FLOATS_A_POSITION = 512  # This is a rough guess at a model's working memory, without attention.
_LONG_ROW_STEP = 512


@dataclasses.dataclass(frozen=True)
class Network:
    """A model and its weights. Its methods take *words*, which are tuples of symbols' indices.

    Attributes:
        task: Says how a word becomes tokens, and what the outputs mean.
        model: The Flax module.
        params: The weights, as one flat vector.
        engine_name: One of `engines.choice.ENGINES`.
        patch: Functions that change activations, by the activations' names; see
            `models/patching.py`. `activations` ignores them.
    """

    task: Task
    model: Model
    params: np.ndarray
    engine_name: str = "auto"
    patch: Patch = dataclasses.field(default_factory=dict)

    @property
    def longest(self) -> int:
        """The most symbols that a string may have, which a table of positions can limit."""
        most_tokens = self.model.max_length
        if not most_tokens:
            return parsing.MAX_LENGTH
        # A row's width grows with its string's length, so search for the last length that fits.
        lengths = range(most_tokens + 1)
        return bisect.bisect_right(lengths, most_tokens, key=self.task.layout.width) - 1

    def require_length(self, length: int, padded_to: int = 0) -> None:
        """Raises a UsageError unless the model can be trusted with strings of this length.

        Everything that runs a trained model calls this first. A custom model that is causal on
        short strings may not be on longer ones, so it is checked again at each new length.
        `padded_to` is the width that the caller will give to the rows, if that is larger.
        """
        require_outside_a_patch()
        parsing.integer("a string's length", length, 0, parsing.MAX_LENGTH)
        if length > self.longest:
            raise UsageError(
                f"this run's positions cover strings of up to {self.longest} symbols, not "
                f"{length}. Train with a longer bin, or with another --pos."
            )
        if isinstance(self.model, Adapter):
            task, tokens = self.task, self.task.layout.width(length)
            lengths = Lengths(tokens, tokens)
            shape = Shape(
                task.vocabulary.size,
                task.outputs.count,
                lengths,
                task.layout.answering,
                task.layout.visibility,
            )
            check_length(self.model, shape, tokens, padded_to)

    def engine(self) -> Engine:
        """Gives the engine. With a patch, it may be run only within `running`."""
        wanted = "xla" if self.patch else self.engine_name  # The fused kernel cannot be entered.
        return choose_engine(wanted, self._running_model, self.task.outputs.objective)

    def with_patch(self, given: Any) -> "Network":
        """Gives this network with a user's patch.

        Raises:
            UsageError: The patch is malformed, or names an output of a custom model that cannot be
                patched faithfully.
        """
        patched = dataclasses.replace(self, patch=parse_patch(given))
        if patched.patch and self.model.is_custom:
            _check_patched_submodules(patched)
        return patched

    def running(self) -> contextlib.AbstractContextManager:
        """Makes this network's patch, if it has one, the one that its programs call."""
        return applying(self.patch) if self.patch else contextlib.nullcontext()

    @property
    def _running_model(self) -> Model:
        return cast(Model, Patched(self.model, frozenset(self.patch))) if self.patch else self.model

    def tree(self) -> dict[str, Any]:
        """Gives a copy of the weights, as the nested dictionary that Flax uses."""
        return layout_of(self.model).to_tree(self.params.copy())

    def encode(self, strings: Iterable[Iterable[str]]) -> list[Word]:
        """Turns strings of symbols into words."""
        if isinstance(strings, str):
            raise UsageError(f"give a list of strings, such as [{strings[:20]!r}].")
        return [self.task.language.encode(string) for string in strings]

    def calls(self, words: Sequence[Word]) -> ModelCalls:
        """Gives the functions with which the task runs this network on these words."""
        task, sizes = self.task, self._chunk_sizes(words)

        def run(rows: Sequence[Word]) -> list[np.ndarray]:
            with self.running():
                return evaluate.predict(self.engine(), task, self.params, rows, **sizes)

        def decode(inputs: Sequence[Word]) -> list[Word]:
            with self.running():
                return decoding.decode(self._running_model, task, self.params, inputs, **sizes)

        return ModelCalls(run, decode, lambda inputs: [each or [] for each in self._edit(inputs)])

    def _edit(
        self, words: Sequence[Word], drafts: Sequence[Word] | None = None
    ) -> list[list[Word] | None]:
        sizes, model = self._chunk_sizes(words), self._running_model
        with self.running():
            return decoding.edit(model, self.task, self.params, words, drafts=drafts, **sizes)

    def _chunk_sizes(self, words: Sequence[Word]) -> dict[str, Any]:
        widest = self._widest(words)
        if not self.patch:
            return {"widest": widest}
        return {"widest": widest, "positions": self._positions_of_one_batch(words, widest)}

    def _positions_of_one_batch(self, words: Sequence[Word], widest: int) -> int:
        """Makes room for all the words in one batch, so that a patch finds each in its own row."""
        tokens = self.task.layout.width(max(map(len, words), default=0))
        _, _, width = next(chunks_of_few_shapes([tokens], max(widest, 1)))
        positions = width * max(_FEWEST_PATCHED_ROWS, 2 ** (len(words) - 1).bit_length())
        floats = _FLOATS_A_POSITION + self.model.columns + self.model.attention_maps * width
        require_memory(f"a patch on {len(words):,} strings in one call", 4 * positions * floats)
        return positions

    def predict(self, words: Sequence[Word]) -> list[np.ndarray]:
        """Gives the probabilities [positions, columns] for each word; see `Task.predict`."""
        return self.task.predict(words, self.calls(words))

    def judge(self, words: Sequence[Word]) -> list[Judged]:
        """Says for each word whether the outputs at its scored positions are right and finite."""
        widest = self._widest(words)
        with self.running():
            return evaluate.judge(self.engine(), self.task, self.params, words, widest)

    def answers(self, words: Sequence[Word], drafts: Any = None) -> list[tuple[str, ...] | None]:
        """Gives a transduction's answer to each input, as the model writes it.

        An answer stops at the END symbol, or before an output that is not finite. It is None if
        the model does not get through its scratchpad and to END. `drafts` is as for `rounds`.
        """
        task = self._transduction()
        if drafts is None:
            return list(map(task.answer_symbols, task.written(words, self.calls(words))))
        starts = self._encode_drafts(words, drafts)
        pairs = zip(starts, self._edit(words, starts), strict=True)
        finished = [() if rounds is None else [draft, *rounds][-1] for draft, rounds in pairs]
        return [task.answer_symbols(task.ended(columns)) for columns in finished]

    def rounds(self, words: Sequence[Word], drafts: Any = None) -> list[list[tuple[str, ...]]]:
        """Gives the answer to each input after each round that changed it.

        `drafts` has a string of the answer's symbols for each input, from which the model starts.
        """
        task = self._transduction()
        task.style.require_rounds()
        starts = None if drafts is None else self._encode_drafts(words, drafts)
        return [list(map(task.names_of, rounds or [])) for rounds in self._edit(words, starts)]

    def _transduction(self) -> Transduce:
        if not isinstance(self.task, Transduce):
            raise UsageError(
                f"--task={self.task.name} has no answer to generate. Use predict instead."
            )
        return self.task

    def _encode_drafts(self, words: Sequence[Word], drafts: Any) -> list[Word]:
        """Turns a user's drafts into columns, and refuses those that the model cannot read."""
        task = self._transduction()
        task.style.require_rounds()
        is_list = isinstance(drafts, Iterable) and not isinstance(drafts, str)
        if not is_list or len(drafts := list(drafts)) != len(words):
            raise UsageError(f"drafts must be a list with one for each of the {len(words)} inputs.")
        starts = list(map(task.encode_draft, drafts))
        longest = max(map(len, starts), default=0)
        most = cast(Any, self.model).longest_canvas or parsing.MAX_LENGTH
        if longest > most:
            raise UsageError(f"this run takes drafts of up to {most} symbols, not {longest}.")
        if self.patch:  # A patch sees activations at the positions of the row.
            for word, start in zip(words, starts, strict=True):
                if len(start) > task.longest_answer(word):
                    raise UsageError(
                        f"with a patch, a draft may be no longer than the longest answer to its "
                        f"input, which is {task.longest_answer(word)} symbols, not {len(start)}."
                    )
        return starts

    def scratchpads(self, words: Sequence[Word]) -> list[tuple[str, ...]]:
        """Gives the steps that the model writes before its answer to each input."""
        if not isinstance(self.task, TransduceWithScratchpad):
            raise UsageError(f"{self.task.language} has no scratchpad to generate.")
        return list(map(self.task.scratchpad_symbols, self.task.written(words, self.calls(words))))

    def rows(self, words: Sequence[Word]) -> Sequence[Word]:
        """Gives the tokens that the model reads for each word, apart from a start symbol.

        These are the word itself, or for a transduction the input, a separator and the answer.
        """
        return self.task.layout.rows(words, lambda inputs: self.calls(inputs).decode(inputs))

    def activations(self, words: Sequence[Word]) -> list[dict[str, np.ndarray]]:
        """Gives the activations that the model's layers record with Flax's `sow`.

        Returns:
            For each word, its activations by name. Attention weights are [heads, queries, keys],
            and the others are [time, features]. A start symbol, if there is one, is position 0.
        """
        widest, widths = self._widest(words), [self.task.layout.width(len(word)) for word in words]
        longest = max(map(len, words), default=0)
        # Attention weights are quadratic, so a long row is not padded to the next power of two.
        steps = math.ceil(self.task.layout.width(longest) / _LONG_ROW_STEP)
        widest = min(widest, max(steps, 1) * _LONG_ROW_STEP)
        # The compiled program holds some copies of one chunk's weights, beside those that are kept.
        pairs = sum(width**2 for width in widths) + 4 * max(widest, CHUNK_POSITIONS) * widest
        needed = 4 * self.model.attention_maps * pairs
        require_memory(f"attention weights over {longest:,} symbols", needed)

        rows, start_tokens = self.rows(words), self.task.vocabulary.start_tokens
        found: dict[int, dict[str, np.ndarray]] = {}
        for chunk, *shape in chunks_of_few_shapes(widths, widest):
            of_chunk = self._activations_of([rows[index] for index in chunk], tuple(shape))
            found.update(zip(chunk, of_chunk, strict=True))
        if np.isfinite(self.params).all():
            # A NaN that has come back from the padding shows at the first position already.
            for index, named in found.items():
                if any(np.isnan(array[:1]).any() for array in named.values()):
                    alone = 1, len(rows[index]) + start_tokens
                    (found[index],) = self._activations_of([rows[index]], alone)
        return [found[index] for index in range(len(words))]

    def _activations_of(self, rows: Sequence[Word], shape: Any) -> list[dict[str, np.ndarray]]:
        """Runs rows of tokens as one batch, which is padded to `shape`."""
        tokens, lengths = self.task.vocabulary.pad(rows, shape)
        named = jax.device_get(_activations(self.model, self.params, tokens, lengths))

        def cut(array: np.ndarray, row: int, length: int) -> np.ndarray:
            if array.ndim == 4:  # attention weights, [heads, batch, queries, keys]
                return array[:, row, :length, :length].copy()
            return array[:, row, :length].T.copy()  # from [features, batch, time]

        return [
            {name: cut(array, row, length) for name, array in named.items()}
            for row, length in enumerate(lengths[: len(rows)])
        ]

    def _widest(self, words: Sequence[Word]) -> int:
        """Says how far these words' rows may be padded, and raises if one is too long."""
        longest = max(map(len, words), default=0)
        tokens = self.task.layout.width(longest)
        widest = self.model.padding_limit(tokens) or self.task.layout.width(self.longest)
        _, _, padded_to = next(chunks_of_few_shapes([tokens], max(widest, 1)))
        self.require_length(longest, padded_to)
        return widest


def _check_patched_submodules(network: Network) -> None:
    """Refuses a patch of a custom model's submodule that would not do what it seems to.

    The model may drop the submodule's output, and then a patch does nothing. So each name is tried
    with NaN, which spreads through whatever reads it. The model may also call the submodule in
    several places, and then a patch would write what was recorded at one of them into all.
    """
    require_outside_a_patch()
    width = min(16, network.model.padding_limit(1))
    # In a square batch, an output with time first would pass for one that can be patched.
    rows = _FEWEST_PATCHED_ROWS + (width == _FEWEST_PATCHED_ROWS)
    tokens = np.random.default_rng(0).integers(network.model.vocabulary, size=(rows, width))
    inputs = network.engine(), network.params, np.int32(tokens), np.full(rows, width, np.int32)
    calls: list[str] = []

    def outputs_with_nan_in(spoiled: str | None) -> np.ndarray:
        def change(name: str, x: np.ndarray) -> np.ndarray:
            calls.append(name)
            return x * np.nan if name == spoiled else x

        calls.clear()
        with applying({name: functools.partial(change, name) for name in network.patch}):
            return np.asarray(evaluate.probabilities(*inputs))

    plain = outputs_with_nan_in(None)
    for name in network.patch:
        if np.array_equal(outputs_with_nan_in(name), plain):
            fault = f"computes {name} but never uses it, so a patch of it would change nothing"
        elif calls.count(name) > 1:
            fault = f"computes {name} {calls.count(name)} times in a pass, so the name is ambiguous"
        else:
            continue
        raise UsageError(
            f"the model {fault}. Patch the output of a submodule before or after it, or edit its "
            "weights with params."
        )


@program(static=1)
def _activations(model: Model, params: Any, tokens: Any, lengths: Any) -> Any:
    return model.activations(layout_of(model).variables(params), tokens, lengths)
