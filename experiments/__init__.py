"""Benchmarks, and the reproduction of the paper. Run them from the root of the checkout."""
