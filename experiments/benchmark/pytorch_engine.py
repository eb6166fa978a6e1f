"""What it costs to train a PyTorch module through jflt, against a plain loop of its own."""

import time
from typing import Any

import torch
from torch import nn

from experiments.benchmark.measured import Measured, milliseconds, times
from experiments.benchmark.subject import Subject
from experiments.benchmark.timing import race
from jflt.data.sources import Epochs


class Recurrent(nn.Module):
    def __init__(self, vocabulary: int, columns: int, d_model: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, d_model)
        self.rnn = nn.GRU(d_model, d_model, layers, batch_first=True)
        self.out = nn.Linear(d_model, columns)

    def forward(self, tokens: torch.Tensor, lengths: torch.Tensor, *, train: bool) -> Any:
        return self.out(self.rnn(self.embed(tokens))[0])


class Memorising(Recurrent):
    """PyTorch computes an LSTM in one call, so its step is the shortest and shows overhead most."""

    def __init__(self, vocabulary: int, columns: int, d_model: int, layers: int) -> None:
        super().__init__(vocabulary, columns, d_model, layers)
        self.rnn = nn.LSTM(d_model, d_model, layers, batch_first=True)


class Attending(nn.Module):
    def __init__(self, vocabulary: int, columns: int, d_model: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, d_model)
        layer = nn.TransformerEncoderLayer(d_model, 2, 2 * d_model, 0.0, batch_first=True)
        self.stack = nn.TransformerEncoder(layer, layers)
        self.out = nn.Linear(d_model, columns)

    def forward(self, tokens: torch.Tensor, lengths: torch.Tensor, *, train: bool) -> Any:
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        return self.out(self.stack(self.embed(tokens), mask, is_causal=True))


_KINDS = {Recurrent: "GRU", Memorising: "LSTM", Attending: "Transformer"}


def measure() -> Measured:
    torch.set_num_threads(1)
    shapes = [(kind, *sizes) for kind in _KINDS for sizes in ((16, 1), (64, 2))]
    return Measured({"pytorch_engine": [_row(*shape) for shape in shapes]})


def _row(kind: Any, d_model: int, layers: int) -> dict[str, Any]:
    subject = Subject(model=kind, d_model=d_model, layers=layers, train_size=1_600, test_size=9)
    task, block = subject.dataset.task, Epochs(subject.dataset.training, 32).block(0)
    plain = kind(task.vocabulary.size, task.outputs.count, d_model, layers)
    optimizer = torch.optim.RMSprop(plain.parameters(), 0.001)
    batches = []
    for tokens, lengths, targets, weights in zip(*block, strict=True):
        cut = (torch.tensor(array[:, : lengths.max()]) for array in (tokens, targets, weights))
        batches.append((torch.tensor(lengths), *cut))

    def loop() -> None:
        for lengths, tokens, targets, weights in batches:
            errors = (plain(tokens.long(), lengths, train=True).sigmoid() - targets) ** 2
            optimizer.zero_grad()
            ((errors.mean(-1) * weights).sum() / weights.sum()).backward()
            optimizer.step()

    seconds = race({"jflt": subject.train, "plain loop": loop}, clock=time.process_time)
    name = f"{_KINDS[kind]} d={d_model} l={layers}"
    each = {who: milliseconds(elapsed / subject.steps) for who, elapsed in seconds.items()}
    return {"model": name} | each | {"cost": times(seconds["jflt"] / seconds["plain loop"])}
