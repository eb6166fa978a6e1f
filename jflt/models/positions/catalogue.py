"""Every positional scheme that `--pos` may name. Its module is imported only when it is built."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jflt._base.containers import Registry
from jflt._base.errors import ImpossibleConfigError
from jflt.models import options
from jflt.models.options import Option


@dataclasses.dataclass(frozen=True)
class SchemeSpec:
    name: str
    module: str  # It is `module:Class`, for a subclass of `positions.Scheme`.
    options: tuple[Option, ...] = ()
    in_attention: bool = False  # Otherwise it changes only the input.
    narrowest_head: int = 1
    products: int = 2  # See `PairWork`.
    preset: str = (
        "jflt.models.layers.presets:STANDARD"  # It serves a model that has none of its own.
    )
    randomized: str | None = None  # It takes the place of `module` under `randomized=true`.

    def module_for(self, values: Mapping[str, Any]) -> str:
        return self.randomized if self.randomized and values["randomized"] else self.module

    def check_options(self, changed: Mapping[str, Any]) -> None:
        """Refuses an option that the others leave without effect."""
        if self.randomized and "max_position" in changed and "randomized" not in changed:
            raise ImpossibleConfigError(f"max_position needs randomized=true with pos {self.name}.")
        if {"randomized", "max_offset"} <= changed.keys():
            raise ImpossibleConfigError("randomized positions take no max_offset; drop one.")


_OFFSET = options.length("max_offset", 0, least=0)
_MAX_POSITION = options.length("max_position", 2048)
_RANDOMIZED = (Option("randomized", False), _MAX_POSITION)

POSITIONS = Registry(
    SchemeSpec("none", "jflt.models.positions.base:NoPositions"),
    SchemeSpec("sin", "jflt.models.positions.absolute:Sinusoids", (_OFFSET,)),
    SchemeSpec("cos", "jflt.models.positions.absolute:Alternating", (_OFFSET,)),
    SchemeSpec(
        "learned",
        "jflt.models.positions.absolute:Learned",
        (_OFFSET, *_RANDOMIZED),
        randomized="jflt.models.positions.randomized:RandomizedLearned",
    ),
    SchemeSpec(
        "relative",
        "jflt.models.positions.relative:Relative",
        _RANDOMIZED,
        in_attention=True,
        products=3,
        preset="jflt.models.layers.presets:TRANSFORMER_XL",
        randomized="jflt.models.positions.randomized:RandomizedRelative",
    ),
    SchemeSpec(
        "shaw",
        "jflt.models.positions.relative:Shaw",
        (options.length("max_distance", 16),),
        in_attention=True,
    ),
    SchemeSpec(
        "rotary",
        "jflt.models.positions.relative:Rotary",
        _RANDOMIZED,
        in_attention=True,
        narrowest_head=2,
        randomized="jflt.models.positions.randomized:RandomizedRotary",
    ),
    SchemeSpec(
        "alibi",
        "jflt.models.positions.relative:Alibi",
        (Option("released_slopes", False), *_RANDOMIZED),
        in_attention=True,
        randomized="jflt.models.positions.randomized:RandomizedAlibi",
    ),
    SchemeSpec(
        "scalar",
        "jflt.models.positions.absolute:Scalar",
        (_OFFSET, options.length("denominator", 100)),
    ),
    SchemeSpec("random", "jflt.models.positions.randomized:Randomized", (_MAX_POSITION,)),
)
