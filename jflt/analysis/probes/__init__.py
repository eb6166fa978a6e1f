"""Looks inside a network for the structure of its language.

- `api.py` has `jflt.probe`, and chooses the strings that are probed and drawn.
- `linear_probes.py` correlates the activations with the machine's counters and states, fits linear
  probes to them, and measures how far attention is from uniform.
- `trees.py` reads the parse tree that a Tree Transformer has induced.
"""
