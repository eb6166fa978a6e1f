"""Expands axes and a file of points into the distinct runs that they ask for."""

import collections
import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jflt._base import parsing
from jflt._base.errors import ImpossibleConfigError, UsageError, choose
from jflt._base.files import parse_json_line, read_lines
from jflt.languages.definitions import takes_alphabet
from jflt.models.catalogue import all_options, find_model
from jflt.models.options import ModelArgs, split_outside_brackets
from jflt.models.positions.catalogue import POSITIONS
from jflt.models.spec import ModelSpec
from jflt.runs.config import SETTINGS, Config, parse_setting, usual_value
from jflt.runs.experiment import Experiment
from jflt.runs.identity import folder_name
from jflt.training.ensemble import Plan
from jflt.training.recipe import OPTIMIZERS

MAX_POINTS = 200_000
AXES = [name for name in SETTINGS if name not in ("out", "threads")]
_ENSEMBLE = ("lr", "seeds")  # their lists are the members of a point, not axes

Points = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class Point:
    name: str
    experiment: Experiment
    plan: Plan


@dataclasses.dataclass(frozen=True)
class Grid:
    points: list[Point]
    skipped: collections.Counter[str]  # impossible combinations, by their reason
    duplicates: int  # combinations that are the same run as an earlier one


def expand(
    axes: Mapping[str, Any], listed: Points | None = None, optional_args: bool = False
) -> Grid:
    """Each listed point is crossed with the axes that it does not set itself."""
    values = {choose("setting", name, AXES): value for name, value in axes.items()}
    values = {name: _axis_values(name, value) for name, value in values.items()}
    points: dict[str, Point] = {}
    skipped: collections.Counter[str] = collections.Counter()
    combinations = 0
    for where, own in [("", {})] if listed is None else _read_points(listed):
        try:
            crossed = values | {choose("setting", name, AXES): [own[name]] for name in own}
            combinations += math.prod(map(len, crossed.values()))
            _require_few(combinations)
            for experiment in _experiments(crossed, skipped, optional_args):
                _add(points, experiment)
        except UsageError as error:
            raise UsageError(f"{where}{error}") from error
    if not points:
        reason = next(iter(skipped), "it is empty.")
        raise ImpossibleConfigError(f"the grid has no possible point: {reason}")
    return Grid(list(points.values()), skipped, combinations - skipped.total() - len(points))


def _require_few(points: int) -> None:
    if points > MAX_POINTS:
        raise UsageError(f"the grid has more than {MAX_POINTS:,} points; split it.")


def _experiments(
    axes: dict[str, list[Any]], skipped: collections.Counter[str], optional_args: bool
) -> Iterator[Experiment]:
    from jflt.runs.api import prepare  # It needs JAX, and `--help` loads this module.

    decaying = [
        n for n in OPTIMIZERS if OPTIMIZERS[n].weight_decay and n in axes.get("optimizer", ())
    ]
    for combination in itertools.product(*axes.values()):
        chosen = dict(zip(axes, combination, strict=True))
        if decaying and chosen["optimizer"] not in decaying:
            chosen.pop("weight_decay", None)  # It was meant for the others.
        if "init_from" in chosen and not chosen["init_from"] and any(axes["init_from"]):
            chosen |= {"freeze": False, "init_member": None}  # They were meant for the others.
        if len(axes.get("lang", ())) > 1 and not takes_alphabet(chosen["lang"]):
            chosen.pop("alphabet", None)  # it was meant for the others
        if len(axes.get("model", ())) > 1 and "model_args" in chosen:
            chosen["model_args"] = _args_meant_for(chosen["model"], chosen["model_args"], axes)
        if optional_args and "model_args" in chosen:
            spec = find_model(chosen.get("model", usual_value("model")))
            chosen["model_args"] = heeded_args(
                spec, chosen.get("pos", "none"), chosen["model_args"]
            )
        try:
            yield prepare(Config(**chosen))
        except ImpossibleConfigError as error:
            skipped[str(error)] += 1


def _args_meant_for(model: Any, args: ModelArgs, axes: dict[str, list[Any]]) -> ModelArgs:
    """Drops the options that are meant for a user's module, or not for it. Misspelt ones stay."""
    spec, listed = find_model(model), map(find_model, axes["model"])
    others = {name for other in listed if not other.shares_options for name in other.option_names}
    if not spec.shares_options:
        others |= all_options().keys()
    return tuple(pair for pair in args if pair[0] in spec.option_names or pair[0] not in others)


def heeded_args(spec: ModelSpec, pos: str, args: ModelArgs) -> ModelArgs:
    """Drops the built-in options that this model and scheme lack. Misspelt ones stay."""
    own = set(spec.option_names)
    if scheme := POSITIONS.get(str(spec.fixed.get("pos", pos))):
        own |= {option.name for option in scheme.options}
    return tuple(pair for pair in args if pair[0] in own or pair[0] not in all_options())


def _add(points: dict[str, Point], experiment: Experiment) -> None:
    name = folder_name(experiment)
    plan = points.setdefault(name, Point(name, experiment, {})).plan
    for key, wanted in experiment.ensemble.plan().items():
        plan[key] = max(wanted, plan.get(key, 0))


def _axis_values(name: str, given: Any) -> list[Any]:
    """A list or range holds alternatives, and so does text with commas, as in a flag."""
    if isinstance(given, range):
        _require_few(len(given[: MAX_POINTS + 1]))
    listed = list(given) if isinstance(given, list | range) else [given]
    if name in _ENSEMBLE:
        return [
            parse_setting(name, [part for value in listed for part in parsing.items(name, value)])
        ]
    alternatives = []
    for value in listed:
        alternatives += _split_text(name, value)
        _require_few(len(alternatives))
    if not alternatives:
        raise UsageError(f"{name} is empty; give at least one value.")
    if len(alternatives) > 1 and SETTINGS[name].metadata["group"] == "execution":
        raise UsageError(f"{name} is not part of a run's identity; give each its own --out.")
    return [parse_setting(name, value) for value in alternatives]


def _split_text(name: str, value: Any) -> list[Any]:
    if not isinstance(value, str) or name in ("bins", "alphabet", "data", "columns"):
        return [value]
    if name == "lang" and "regex:" in value:  # the pattern runs to the end, commas and all
        names, prefix, pattern = value.partition("regex:")
        return [*filter(None, map(str.strip, names.split(","))), prefix + pattern]
    if name == "model_args":
        return _model_args_grid(value)
    parts = parsing.items(name, value)
    # An optional setting can be compared with its absence, as in --clip=none,1.
    return [
        None if part.lower() == "none" and usual_value(name) is None else part for part in parts
    ]


def _model_args_grid(text: str) -> list[dict[str, str]]:
    """`a=1,2,b=3` and `a=1,a=2,b=3` both mean two values of `a`, each with b = 3."""
    options: dict[str, list[str]] = {}
    name = None
    for part in split_outside_brackets(text):
        if "=" in part:
            name, part = part.split("=", 1)
        elif name is None:
            raise UsageError(f"model_args takes name=value pairs, not {part!r}.")
        options.setdefault(name, []).append(part)
    _require_few(math.prod(map(len, options.values())))
    return [
        dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())
    ]


def _read_points(listed: Points) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Gives each point, after the words that locate it in an error."""
    if not isinstance(listed, str | os.PathLike):
        yield from ((f"point {number}: ", point) for number, point in enumerate(listed, start=1))
        return
    for number, line in read_lines(os.fspath(listed)):
        where = f"{listed}, line {number}: "
        point = parse_json_line(line, where.removesuffix(": "))
        if not isinstance(point, dict):
            raise UsageError(f'{where}a point is one object, such as {{"lang": "parity"}}.')
        yield where, point
