"""Learns an automaton from a predictor, and compares it with that of the language."""
