"""Flags in, one library call, output out. Commands import JAX only when they need it."""
