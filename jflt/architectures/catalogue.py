"""The built-in models and positional schemes: which settings each has, and which go together."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jflt.architectures.options import OPTIONS, ModelArgs
from jflt.errors import ImpossibleConfigError, choose


@dataclasses.dataclass(frozen=True)
class Scheme:
    options: tuple[str, ...] = ()
    in_attention: bool = False  # else it changes only the input
    narrowest_head: int = 1


POSITIONS = {
    "none": Scheme(),
    "sin": Scheme(("max_offset",)),
    "cos": Scheme(("max_offset",)),
    "learned": Scheme(("max_offset",)),
    "relative": Scheme(in_attention=True),
    "shaw": Scheme(("max_distance",), in_attention=True),
    "rotary": Scheme(in_attention=True, narrowest_head=2),
    "alibi": Scheme(in_attention=True),
    "scalar": Scheme(("max_offset", "denominator")),
    "random": Scheme(("max_position",)),
}


@dataclasses.dataclass(frozen=True)
class Architecture:
    name: str
    options: tuple[str, ...]
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # whatever the flags say
    causal: bool = True

    @property
    def attends(self) -> bool:
        return "heads" not in self.fixed

    def checked_args(self, args: ModelArgs, pos: str) -> ModelArgs:
        """Sorted, parsed, and without those at their defaults, so that equal runs are equal."""
        named = {choose("model option", name, OPTIONS): value for name, value in args}
        parsed = {name: OPTIONS[name].metadata["parse"](name, named[name]) for name in named}
        changed = {name: value for name, value in parsed.items() if value != OPTIONS[name].default}
        pos = self.fixed.get("pos", pos)
        if foreign := changed.keys() - {*self.options, *POSITIONS[pos].options}:
            name = min(foreign)
            schemes = [other for other, scheme in POSITIONS.items() if name in scheme.options]
            hint = f"; it belongs to pos {', '.join(schemes)}" if schemes else ""
            raise ImpossibleConfigError(f"{self._with(pos)} has no option {name}{hint}.")
        return tuple(sorted(changed.items()))

    def check_sizes(self, pos: str, d_model: int, heads: int) -> None:
        scheme = POSITIONS[self.fixed.get("pos", pos)]
        if not self.attends:
            if scheme.in_attention:
                raise ImpossibleConfigError(
                    f"{self.name} has no attention scores for pos {pos} to change."
                )
        elif d_model % heads:
            raise ImpossibleConfigError(
                f"heads ({heads}) must divide d_model ({d_model}); change one of them."
            )
        elif d_model // heads < scheme.narrowest_head:
            raise ImpossibleConfigError(
                f"pos {pos} needs {scheme.narrowest_head} features a head; use fewer heads."
            )

    def _with(self, pos: str) -> str:
        return self.name if "pos" in self.fixed or pos == "none" else f"{self.name} with pos {pos}"


_STACK = ("readout_bias", "dropout", "depth_scaled_init")
_ATTENTION = ("attention_bias", "log_length")
_TRANSFORMER = (*_STACK, *_ATTENTION, "pre_norm")
_RECURRENT = {"pos": "none", "heads": 1, "d_ffn": None}

MODELS = {
    architecture.name: architecture
    for architecture in (
        Architecture("transformer", _TRANSFORMER),
        Architecture("bare", (*_STACK, *_ATTENTION)),
        Architecture("xl", (*_TRANSFORMER, "segment", "memory"), {"pos": "relative"}),
        Architecture("aan", (*_STACK, "pre_norm"), {"heads": 1}),
        Architecture("tp", _TRANSFORMER),
        Architecture("encoder", _TRANSFORMER, causal=False),
        Architecture("lstm", ("readout_bias",), _RECURRENT),
        Architecture("gru", ("readout_bias",), _RECURRENT),
        Architecture("rnn", ("readout_bias",), _RECURRENT),
        Architecture("ssm", ("readout_bias", "negative_eigenvalues"), _RECURRENT),
    )
}
