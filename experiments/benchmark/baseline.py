"""The same models in PyTorch, written as a careful user would: the fastest variant counts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from flax.traverse_util import flatten_dict
from torch import nn
from torch.nn.utils import rnn

from experiments.benchmark.subject import FreshSubject, Subject
from experiments.benchmark.timing import Work
from jflt.languages.machine import Word
from jflt.models.parameters import layout_of
from jflt.runs.config import Config
from jflt.tasks.task import Task

_SCORING_BATCH = 64  # of strings sorted by length; larger batches fall out of the cache

Tensors = tuple[torch.Tensor, ...]


def layer_state(params: dict[str, np.ndarray], ours: str, theirs: str) -> dict[str, np.ndarray]:
    """Renames the weights under one prefix for a layer of PyTorch's encoder or decoder."""
    attentions, norms = {"attention": "self_attn"}, ["norm1", "norm2"]
    if f"{ours}cross_norm/bias" in params:
        attentions["cross_attention"] = "multihead_attn"
        norms.insert(1, "cross_norm")
    state = {}
    for kind, name in (("kernel", "weight"), ("bias", "bias")):
        for module, their in attentions.items():
            parts = [params[f"{ours}{module}/{p}/{kind}"].T for p in ("query", "key", "value")]
            state[f"{their}.in_proj_{name}"] = np.concatenate(parts)
            state[f"{their}.out_proj.{name}"] = params[f"{ours}{module}/out/{kind}"].T
        for n in (1, 2):
            state[f"linear{n}.{name}"] = params[f"{ours}ffn{n}/{kind}"].T
        for n, norm in enumerate(norms, 1):
            state[f"norm{n}.{name}"] = params[f"{ours}{norm}/{kind.replace('kernel', 'scale')}"]
    return {theirs + name: value for name, value in state.items()}


def load(model: Any, subject: Subject | FreshSubject) -> None:
    """Gives a model the subject's initial weights."""
    params = flatten_dict(layout_of(subject.engine.model).to_tree(subject.params), sep="/")
    model.load_state_dict({k: torch.tensor(v) for k, v in model.from_flax(params).items()})


def training(model: nn.Module, loss: Callable, batches: Sequence[Tensors], compiled: bool) -> Work:
    """Takes a step on each batch. `compiled` concerns the update."""
    optimizer = torch.optim.RMSprop(model.parameters(), 0.001, 0.99, 1e-8, foreach=True)
    update = torch.compile(optimizer.step, dynamic=False) if compiled else optimizer.step

    def train() -> float:
        total = torch.zeros((), device=next(model.parameters()).device)
        for batch in batches:
            optimizer.zero_grad()
            value = loss(*batch)
            value.backward()
            update()
            total += value.detach()
        return total.item()

    return train


class Transformer(nn.Module):
    def __init__(self, config: Config, task: Task) -> None:
        super().__init__()
        assert config.d_model and config.layers
        width = config.d_model
        self.embed = nn.Embedding(task.vocabulary.size, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, config.heads, 2 * width, 0.0, batch_first=True)
            for _ in range(config.layers)
        )
        self.readout = nn.Linear(width, len(task.outputs.names), bias=False)

    def forward(
        self, tokens: torch.Tensor, lengths: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        x = self.embed(tokens) * math.sqrt(self.embed.embedding_dim)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.readout(x)

    def from_flax(self, params: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        state = {"embed.weight": params["embed"], "readout.weight": params["readout/kernel"].T}
        for i in range(len(self.layers)):
            state |= layer_state(params, f"layer{i}/", f"layers.{i}.")
        return state


class Lstm(nn.Module):
    def __init__(self, config: Config, task: Task, packed: bool) -> None:
        super().__init__()
        self.packed = packed
        self.lstm = nn.LSTM(task.vocabulary.size, config.d_model, config.layers, batch_first=True)
        self.readout = nn.Linear(config.d_model, len(task.outputs.names))

    def forward(
        self, tokens: torch.Tensor, lengths: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        x = nn.functional.one_hot(tokens, self.lstm.input_size).float()
        if not self.packed:
            return self.readout(self.lstm(x)[0])
        y, _ = self.lstm(rnn.pack_padded_sequence(x, lengths, batch_first=True))
        return self.readout(rnn.pad_packed_sequence(y, batch_first=True)[0])

    def from_flax(self, params: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        state = {
            "readout.weight": params["readout/kernel"].T,
            "readout.bias": params["readout/bias"],
        }
        names = {
            "weight_ih": "input/kernel",
            "bias_ih": "input/bias",
            "weight_hh": "hidden_kernel",
            "bias_hh": "hidden_bias",
        }
        for i in range(self.lstm.num_layers):
            state |= {
                f"lstm.{theirs}_l{i}": params[f"layer{i}/{ours}"].T
                for theirs, ours in names.items()
            }
        return state


class Baseline:
    """One variant: "eager", "compiled", or for the LSTM "packed". Batches are built beforehand."""

    def __init__(self, subject: Subject, variant: str, device: str = "cpu") -> None:
        config, self._task = subject.config, subject.dataset.task
        self._device, self._compiled = device, variant == "compiled"
        self.model = (
            Lstm(config, self._task, variant == "packed")
            if config.model == "lstm"
            else Transformer(config, self._task)
        )
        load(self.model, subject)
        self.model.to(device)
        # Compiled training is fastest on one static shape; batches are within 2 of it anyway.
        words = subject.dataset.splits.train.words
        width = max(map(len, words)) if self._compiled else None
        self._steps = self._batches(words[: len(words) // 32 * 32], 32, width)
        scored = sorted(
            (w for split in subject.dataset.splits.scored for w in split.words), key=len
        )
        self._chunks = self._batches(scored, _SCORING_BATCH, None)

    def _batches(self, words: Sequence[Word], size: int, width: int | None) -> list[Tensors]:
        batches = []
        for first in range(0, len(words), size):
            tokens, lengths, targets, weights = self._task.encode(
                sorted(words[first : first + size], key=len, reverse=True)
            )
            extra = (width or tokens.shape[1]) - tokens.shape[1]
            padded = (
                np.pad(a, [(0, 0), (0, extra), (0, 0)][: a.ndim])
                for a in (tokens.astype(np.int64), targets.astype(np.float32), weights)
            )
            mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1] + extra)
            on_device = (t.to(self._device) for t in (*map(torch.from_numpy, padded), mask))
            batches.append((torch.from_numpy(lengths).long(), *on_device))
        return batches

    def _loss(self, lengths: torch.Tensor, *batch: torch.Tensor) -> torch.Tensor:
        tokens, targets, weights, mask = batch
        misses = self.model(tokens, lengths, mask).sigmoid() - targets
        return (misses.square().mean(-1) * weights).sum() / weights.sum()

    def _errors(self, lengths: torch.Tensor, *batch: torch.Tensor) -> torch.Tensor:
        tokens, targets, weights, mask = batch
        misses = self.model(tokens, lengths, mask).sigmoid() - targets
        wrong = (misses.abs() > 0.5).any(-1) * weights
        return torch.stack(
            [(misses.square().sum(-1) * weights).sum(), wrong.sum(), wrong.amax(-1).sum()]
        )

    def _maybe_compiled(self, function: Callable, dynamic: bool) -> Callable:
        return torch.compile(function, dynamic=dynamic) if self._compiled else function

    def training(self, steps: int) -> Work:
        loss = self._maybe_compiled(self._loss, dynamic=False)
        return training(self.model, loss, self._steps[:steps], self._compiled)

    def scoring(self) -> Callable[[], list[float]]:
        """Sums of the loss, wrong positions and wrong strings."""
        errors = self._maybe_compiled(self._errors, dynamic=True)

        # Not `eval()`: without dropout it changes no output, and its fast path builds the whole
        # matrix of scores, which on most shapes is slower than the causal attention of `train()`.
        @torch.no_grad()
        def score() -> list[float]:
            return torch.stack([errors(*batch) for batch in self._chunks]).sum(0).tolist()

        return score
