"""Checks the set-up on results that are known from later papers."""
