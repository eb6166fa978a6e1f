"""The built-in token tasks, with which papers on new architectures test recall and in-context use.

    mqar.py       multi-query associative recall (Arora et al. 2024)
    mad.py        the six tasks of mechanistic architecture design (Poli et al. 2024)
    regbench.py   learning a new automaton from each example (Akyürek et al. 2024)
    draws.py      the random choices that they share

Each task is a `TokenSource`, and draws a whole batch at a time in NumPy. Stored runs know a task
only by its name and parameters, so the order of its random draws must never change.
"""
