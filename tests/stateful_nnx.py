"""An NNX module that holds more than trained weights. A stored run in fixtures/ uses it."""

import jax
import jax.numpy as jnp
from flax import nnx


class Running(nnx.Module):
    def __init__(self, vocabulary, columns, *, rngs):
        self.embed = nnx.Embed(vocabulary, 4, rngs=rngs)
        self.out = nnx.Linear(4, columns, rngs=rngs)
        self.mixing = nnx.Variable(jax.random.normal(rngs.params(), (4, 4)))
        self.mask = nnx.Variable(jnp.tri(256))
        self.mean = nnx.Variable(jnp.zeros((1, 1, 4)))
        self.steps = nnx.Variable(jnp.array(2**30))  # A float32 could not count on from here.

    def __call__(self, tokens, lengths, *, train):
        mask = self.mask[: tokens.shape[1], : tokens.shape[1]]
        x = jnp.tanh(jnp.einsum("qk,bkd,de->bqe", mask, self.embed(tokens), self.mixing[...]))
        logits = self.out(x - self.mean[...]) + 0.1 * (self.steps[...] % 3)
        if train:
            self.mean[...] = (self.mean[...] + x.mean((0, 1), keepdims=True)) / 2
            self.steps[...] += 1
        return logits
