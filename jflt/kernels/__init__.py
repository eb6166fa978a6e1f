"""Fused CPU kernels that equal the paper's Flax modules, and their loader."""
