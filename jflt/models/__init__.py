"""Flax modules: `__call__(tokens, lengths, *, train)` gives logits [batch, time, columns]."""
