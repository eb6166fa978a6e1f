"""One set of weights in one model, trained or set by hand, that can be run and looked into."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jflt import memory, parsing
from jflt.data.task import Task
from jflt.errors import UsageError
from jflt.languages.machine import Word
from jflt.models.own import Adapter
from jflt.models.parameters import layout_of
from jflt.training import scoring
from jflt.training.devices import use_compilation_cache
from jflt.training.engines import Engine, choose_engine


@dataclasses.dataclass(frozen=True)
class Network:
    task: Task
    model: nn.Module
    params: np.ndarray  # flat
    engine_name: str = "auto"

    @property
    def longest(self) -> int:
        """The most symbols that a string may have."""
        rows = getattr(self.model, "max_length", 0)
        return rows - self.task.bos if rows else parsing.MAX_LENGTH

    def require_length(self, length: int) -> None:
        parsing.integer("a string's length", length, 0, parsing.MAX_LENGTH)
        if length > self.longest:
            raise UsageError(
                f"this run's positions cover strings of up to {self.longest} symbols, not "
                f"{length}; train with a longer bin, or with another --pos."
            )

    def engine(self, loss: str = "mse") -> Engine:
        return choose_engine(self.engine_name, self.model, loss)

    def tree(self) -> dict[str, Any]:
        return layout_of(self.model).to_tree(self.params.copy())

    def encode(self, strings: Iterable[Iterable[str]]) -> list[Word]:
        if isinstance(strings, str):
            raise UsageError(f"give a list of strings, such as [{strings[:20]!r}].")
        return [self.task.language._encode(string) for string in strings]

    def predict(self, words: Sequence[Word]) -> list[np.ndarray]:
        self.require_length(longest := max(map(len, words), default=0))
        widest = self.longest + self.task.bos
        if isinstance(self.model, Adapter) and longest + self.task.bos <= self.model.longest_bin:
            widest = self.model.longest_bin  # it may have a limit that it does not tell
        return scoring.predict(self.engine(), self.task, self.params, words, widest)

    def activations(self, words: Sequence[Word]) -> list[dict[str, np.ndarray]]:
        """For each word, what the model's layers sow. A start symbol has position 0."""
        longest = max(map(len, words))
        self.require_length(longest)
        maps = len(words) * getattr(self.model, "heads", 0) * getattr(self.model, "layers", 1)
        memory.require(f"attention weights over {longest:,} symbols", 16 * maps * longest**2)
        use_compilation_cache()
        tokens, lengths = self.task.inputs(words)
        named = jax.device_get(_sown(self.model, self.params, tokens, lengths))

        def cut(array: np.ndarray, row: int, length: int) -> np.ndarray:
            if array.ndim == 4:  # attention weights, [heads, batch, queries, keys]
                return array[:, row, :length, :length].copy()
            return array[:, row, :length].T.copy()

        return [
            {name: cut(array, row, length) for name, array in named.items()}
            for row, length in enumerate(lengths)
        ]


@functools.partial(jax.jit, static_argnames="model")
def _sown(model: nn.Module, params: Any, tokens: Any, lengths: Any) -> Any:
    variables = {"params": layout_of(model).to_tree(params)}
    if isinstance(model, Adapter):
        return model.activations(variables, tokens, lengths)
    _, state = model.apply(variables, tokens, lengths, train=False, mutable="intermediates")
    sown = flatten_dict(state["intermediates"])
    return {f"{path[0]}/{path[-1]}": value for path, (value,) in sown.items()}
