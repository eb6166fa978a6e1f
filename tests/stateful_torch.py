"""PyTorch modules that hold more than trained weights. Stored runs in fixtures/ use them."""

import torch
from torch import nn


class Frozen(nn.Module):
    """It has a frozen weight, a random buffer and a constant one, and none of them changes."""

    def __init__(self, vocabulary, columns):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, 4).requires_grad_(False)
        self.out = nn.Linear(4, columns)
        self.register_buffer("mixing", torch.randn(4, 4))
        self.register_buffer("mask", torch.ones(256, 256).tril())

    def forward(self, tokens, lengths, *, train):
        mask = self.mask[: tokens.shape[1], : tokens.shape[1]]
        return self.out((mask @ self.embed(tokens) @ self.mixing).tanh())


class Running(nn.Module):
    """Its buffers change in training, and are of three types."""

    def __init__(self, vocabulary, columns):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, 4)
        self.out = nn.Linear(4, columns)
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer(
            "steps", torch.tensor(2**40)
        )  # A float32 could not count on from here.
        self.register_buffer("odd", torch.tensor(False))

    def forward(self, tokens, lengths, *, train):
        x = self.embed(tokens).cumsum(1).tanh()
        logits = self.out(x - self.mean) + 0.1 * (self.steps % 3) + 0.1 * self.odd
        if train and torch.is_grad_enabled():
            self.mean.lerp_(x.detach().mean((0, 1)), 0.5)
            self.steps += 1
            self.odd = ~self.odd
        return logits
