"""Reproduces the tables of Bhattamishra et al. (2020): `python -m experiments.paper --help`."""
