"""The machines of the built-in languages, and the answers of the built-in transductions.

`catalogue.py`, one folder up, gives the languages their names, samplers and settings. The files
here are sorted by what a machine has to remember:

    regular_languages.py    finitely many states: parity, Tomita's languages, flip-flop
    word_problems.py        an element of a group, which is the product so far
    flip_flop.py            one bit, as token tasks that are scored only at reads
    counter_languages.py    counters: shuffled Dyck languages, a^n b^n, Boolean expressions
    stack_languages.py      a sequence: brackets of several types, marked copies and reversals

The folders each hold whole benchmarks, with their names and settings:

    flare/                  the 18 languages of FLaRe
    in_context/             the token tasks MQAR, MAD and RegBench
    transductions/          the tasks of Delétang et al. and of Huang et al.
"""
