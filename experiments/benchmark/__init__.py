"""Measures every figure in docs/benchmark.md: `python -m experiments.benchmark`."""
