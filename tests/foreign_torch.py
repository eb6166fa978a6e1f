"""A small custom model in PyTorch, which predicts from the running mean of its embeddings."""

import torch
from torch import nn


class Mean(nn.Module):
    def __init__(self, vocabulary, columns, d_model=8, rate: float = 0.0, ahead=False):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, d_model)
        self.stack = nn.ModuleList([nn.Linear(d_model, n) for n in (d_model, columns)])
        self.dropout, self.ahead = nn.Dropout(rate), ahead

    def forward(self, tokens, lengths, *, train):
        x = self.embed(tokens.roll(-1, 1) if self.ahead else tokens)
        mean = x.cumsum(1) / torch.ones_like(x).cumsum(1)
        return self.stack[1](self.dropout(self.stack[0](mean).relu()))
