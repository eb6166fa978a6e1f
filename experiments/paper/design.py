"""The runs that each table asks for at each size, read from the flag files and point files."""

import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple

from jflt import Config
from jflt._base.parsing import Record
from jflt.cli.flags import parse
from jflt.main import COMMANDS
from jflt.sweeps.grid import AXES, expand

HERE = Path(__file__).parent
TABLES = ("1", "2", "3", "4", "5", "8", "9")
SIZES = ("smoke", "standard", "full")


class Key(NamedTuple):
    """What tells one run of the reproduction from another."""

    lang: str
    model: str
    pos: str
    d_model: int
    heads: int
    layers: int
    lr: float

    @property
    def kind(self) -> tuple[str, str, str, int]:
        """Runs of one kind belong to the same cells, and cost about the same."""
        return self.lang, self.model, self.pos, self.layers


Results = dict[Key, Record]


@functools.cache
def runs_of(table: str, size: str) -> dict[Key, Config]:
    """Gives one configuration for each member. `size` may also be "deep", the four-layer points."""
    runs = {}
    for file in sorted(HERE.glob(f"tables/{table}*.flags")):
        _, flags = parse(["sweep", f"--flagfile={file}"], COMMANDS)
        assert flags is not None
        axes = {name: values for name, values in flags.given.items() if name in AXES}
        for point in expand(axes, HERE / "sizes" / f"{size}.jsonl").points:
            for _, lr in point.plan:
                c = dataclasses.replace(point.experiment.config, lr=(lr,))
                assert c.pos and c.d_model and c.heads and c.layers
                runs[Key(str(c.lang), c.model, c.pos, c.d_model, c.heads, c.layers, lr)] = c
    return runs
