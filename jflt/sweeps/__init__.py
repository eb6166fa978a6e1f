"""Grids of runs: expanding them, scheduling them, and aggregating their results."""
