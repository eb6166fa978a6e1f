"""The stored members of the reproduction, by their keys."""

from pathlib import Path

from experiments import store
from experiments.paper.design import Key
from jflt.parsing import Record

Results = dict[Key, Record]


def key_of(record: Record) -> Key:
    return Key(*(record[name] for name in Key._fields))


def load(folder: Path) -> Results:
    return {key_of(record): record for record in store.load(folder)}
