"""A small custom model in Flax NNX, which predicts from the running mean of its embeddings."""

import jax.numpy as jnp
from flax import nnx


class Mean(nnx.Module):
    def __init__(self, vocabulary, columns, d_model=8, rate: float = 0.0, ahead=False, *, rngs):
        self.embed = nnx.Embed(vocabulary, d_model, rngs=rngs)
        self.stack = nnx.List([nnx.Linear(d_model, n, rngs=rngs) for n in (d_model, columns)])
        self.dropout, self.ahead = nnx.Dropout(rate, rngs=rngs), ahead

    def __call__(self, tokens, lengths, *, train):
        x = self.embed(jnp.roll(tokens, -1, axis=1) if self.ahead else tokens)
        mean = jnp.cumsum(x, axis=1) / jnp.cumsum(jnp.ones_like(x), axis=1)
        self.mean = nnx.Intermediate(mean)
        return self.stack[1](self.dropout(nnx.relu(self.stack[0](mean))))
