"""PyTorch's models for a transduction. A batch has one length, so they need no padding."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from experiments.benchmark.baseline import Lstm, Tensors, layer_state, load, training
from experiments.benchmark.subject import FreshSubject
from experiments.benchmark.timing import Work
from jflt.models.positions.absolute import Sinusoids
from jflt.runs.config import Config
from jflt.tasks.task import Task

Params = dict[str, np.ndarray]


class _Embedding(nn.Embedding):
    positions: torch.Tensor

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(task.vocabulary.size, config.d_model)
        assert config.pos in ("none", "sin") and config.train_lengths and config.d_model
        table = Sinusoids.table(task.layout.width(config.train_lengths[1]), config.d_model)
        self.register_buffer("positions", torch.tensor(table * (config.pos == "sin")), False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = super().forward(tokens) * math.sqrt(self.embedding_dim)
        return x + self.positions[: tokens.shape[1]]


def _causal_mask(x: torch.Tensor) -> torch.Tensor:
    return nn.Transformer.generate_square_subsequent_mask(x.shape[1])


class Stack(nn.Module):
    """A decoder-only Transformer, or an encoder that answers at slots."""

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__()
        assert config.d_ffn and config.layers
        self.causal, self.embed = config.model == "transformer", _Embedding(config, task)
        sizes = config.d_model, config.heads, config.d_ffn
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(*sizes, 0.0, batch_first=True) for _ in range(config.layers)
        )
        self.readout = nn.Linear(config.d_model, len(task.outputs.names), bias=False)

    def forward(self, tokens: torch.Tensor, answer: int) -> torch.Tensor:
        x = self.embed(tokens)
        mask = _causal_mask(x) if self.causal else None
        for layer in self.layers:
            x = layer(x, mask, is_causal=self.causal)
        return self.readout(x[:, -answer:])

    def from_flax(self, params: Params) -> Params:
        state = {"embed.weight": params["embed"], "readout.weight": params["readout/kernel"].T}
        for i in range(len(self.layers)):
            state |= layer_state(params, f"layer{i}/", f"layers.{i}.")
        return state


class Recurrent(Lstm):
    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task, packed=False)

    def forward(self, tokens: torch.Tensor, answer: int) -> torch.Tensor:  # type: ignore[override]
        x = nn.functional.one_hot(tokens, self.lstm.input_size).float()
        return self.readout(self.lstm(x)[0][:, -answer:])


class EncoderDecoder(nn.Module):
    def __init__(self, config: Config, task: Task) -> None:
        super().__init__()
        assert config.d_ffn
        self.source, self.target = _Embedding(config, task), _Embedding(config, task)
        sizes = config.d_model, config.heads, config.layers, config.layers, config.d_ffn
        self.both = nn.Transformer(*sizes, 0.0, batch_first=True)
        self.both.encoder.norm = self.both.decoder.norm = None  # Vaswani et al. have neither.
        self.readout = nn.Linear(config.d_model, len(task.outputs.names), bias=False)

    def forward(self, tokens: torch.Tensor, answer: int) -> torch.Tensor:
        source = self.source(tokens[:, : tokens.shape[1] - answer + 1])  # Both have the separator.
        target = self.target(tokens[:, -answer:])
        masks = {"tgt_mask": _causal_mask(target), "tgt_is_causal": True}
        return self.readout(self.both(source, target, **masks))

    def from_flax(self, params: Params) -> Params:
        state = {
            "source.weight": params["encoder/embed"],
            "target.weight": params["decoder/embed"],
            "readout.weight": params["decoder/readout/kernel"].T,
        }
        for part in ("encoder", "decoder"):
            for i in range(self.both.encoder.num_layers):
                state |= layer_state(params, f"{part}/layer{i}/", f"both.{part}.layers.{i}.")
        return state


_MODELS: dict[str, Callable[[Config, Task], nn.Module]] = {
    "transformer": Stack,
    "encoder": Stack,
    "lstm": Recurrent,
    "encoder-decoder": EncoderDecoder,
}


class AnsweringBaseline:
    """It starts from the subject's weights, and takes the same batches."""

    def __init__(self, subject: FreshSubject, compiled: bool) -> None:
        self.model = _MODELS[str(subject.config.model)](subject.config, subject.dataset.task)
        load(self.model, subject)
        self._compiled = compiled
        each_step = zip(*subject.block, strict=True)
        self._steps: Sequence[Tensors] = [self._tensors(*step) for step in each_step]

    @staticmethod
    def _tensors(*step: np.ndarray) -> Tensors:
        tokens, lengths, targets, weights = step
        assert (weights == weights[0]).all() and (lengths == lengths[0]).all()
        arrays = tokens[:, : lengths[0]], targets[:, weights[0] > 0, 0]
        return tuple(torch.tensor(np.ascontiguousarray(array, np.int64)) for array in arrays)

    def _loss(self, tokens: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        logits = self.model(tokens, targets.shape[1])
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def first_loss(self) -> float:
        return self._loss(*self._steps[0]).item()

    def training(self) -> Work:
        # The length changes with each batch, and a program for each would take minutes to compile.
        loss = torch.compile(self._loss, dynamic=True) if self._compiled else self._loss
        return training(self.model, loss, self._steps, self._compiled)
