"""Learns the finite automaton that a model behaves as, and compares it with the language.

This is active automata learning. A *learner* builds a hypothesis by asking a *teacher* for the
label of any string, and for a string on which the hypothesis is wrong. Here the teacher answers by
running the model, so the result describes the model and not the language.

- `api.py` has `jflt.extract`, which checks the arguments and writes the files.
- `teacher.py` runs an extraction: it answers the learner, and compares the result.
- `learning.py` has `Moore`, the kind of automaton that is learned, and calls AALpy's learner.
- `figure.py` draws the automata, and writes one in DOT.
"""
