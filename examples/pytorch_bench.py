"""Runs a PyTorch model through jflt's benchmark.

    python examples/pytorch_bench.py

It needs the extra `torch`. The model is a convolution followed by a GRU, and nothing in it is
specific to jflt. Put your own class in its place.
"""

from typing import Any

import torch

import jflt


class ConvGru(torch.nn.Module):
    # jflt fills in the first two arguments for each task, and varies `d_model` until the model has
    # the benchmark's number of parameters. You can set any other argument, as with
    # model_args="kernel=2".
    def __init__(
        self, vocab_size: int, num_classes: int, d_model: int = 16, kernel: int = 4
    ) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(vocab_size, d_model)
        self.pad = torch.nn.ZeroPad1d((kernel - 1, 0))  # On the left only, so it cannot see ahead.
        self.conv = torch.nn.Conv1d(d_model, d_model, kernel)
        self.gru = torch.nn.GRU(d_model, d_model, batch_first=True)
        self.readout = torch.nn.Linear(d_model, num_classes)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """Maps tokens of shape [batch, time] to logits of shape [batch, time, num_classes]."""
        x = self.embed(tokens)
        x = x + self.conv(self.pad(x.transpose(1, 2))).transpose(1, 2).relu()
        states, _ = self.gru(x)
        return self.readout(states)


def main(tasks: str | None = "parity,tomita-4", **options: Any) -> None:
    """Prints the outcomes of the model and the baselines. `tasks=None` runs all twelve tasks."""
    comparison = jflt.bench(ConvGru, tasks=tasks, **options)
    for row in comparison["rows"]:
        seeds = f"{row['successes']} of {row['seed_count']} seeds generalize"
        print(f"{row['lang']:12} {row['model']:32} {seeds}")
    print("The figures, the tables and the report:", *comparison["files"], sep="\n  ")


if __name__ == "__main__":
    main()
