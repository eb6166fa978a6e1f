"""Languages and transductions that users define in Python.

    languages.py        `jflt.dfa`, `jflt.grammar`, `jflt.counter_machine` and `jflt.machine`
    machines.py         the machines behind the last two, their checks, and `jflt.StatelessMachine`
    transductions.py    `jflt.transduction`, which makes a task of any function on strings

Custom code is tried on some strings as soon as it is given, so that a mistake in it is reported
before anything trains.
"""
