"""A suite is a fixed list of tasks with the settings to train on them, read from one TOML file."""

import collections
import dataclasses
import hashlib
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import ImpossibleConfigError, UsageError, choose
from jflt._base.files import read_all_lines
from jflt._base.parsing import Record
from jflt.languages.definitions import language, takes_alphabet
from jflt.models.catalogue import MODELS, find_model
from jflt.models.options import read_pairs
from jflt.runs.experiment import Experiment
from jflt.runs.storage import files
from jflt.sweeps.grid import AXES, Grid, expand, heeded_args
from jflt.sweeps.rules import RULES

FOLDER = Path(__file__).parent / "suites"
NAMES = ("default", "paper", "chomsky", "huang", "flare")
SIZES = ("small", "full")
SCORES = ("accuracy", "token_accuracy")
MODEL_SETTINGS = ("pos", "model_args", "layers", "heads", "d_ffn", "bos", "engine")
_KEYS = ("format", "version", "score", "rule", "source", "published", "settings", "tasks", *SIZES)
_PUBLISHED = {"lang", "model", "lengths", "percent"}
_OVER_BUDGET = 1.5
_KEPT = ("name", "version", "size", "classes", "score", "rule", "published")
_MARK = "suite.json"


@dataclasses.dataclass(frozen=True)
class Suite:
    name: str
    version: int
    size: str | None  # It is None for a suite that has one size.
    settings: Record
    by_model: dict[str, Record]
    tasks: list[Record]
    names: dict[str, str]  # Runs report a language by its name, however the file gives it.
    classes: dict[str, str]  # A language that is not here has the class that jflt finds.
    score: str
    rule: str | None
    published: list[Record]

    @property
    def about(self) -> Record:
        """Gives what a folder keeps. The digest changes with anything that changes a run."""
        content = json.dumps(
            [self.settings, self.by_model, self.tasks], sort_keys=True, default=str
        )
        digest = hashlib.sha256(content.encode()).hexdigest()[:12]
        langs = list(self.names.values())
        return {name: getattr(self, name) for name in _KEPT} | {"langs": langs, "digest": digest}

    def grid(self, model: Record) -> tuple[Grid, dict[str, str]]:
        """Gives the points for one model, and the reason for each language that it cannot take."""
        spec, points, marks = find_model(model["model"]), [], {}
        for task in self.tasks:
            axes = self.settings | self.by_model.get(spec.name, {}) | task
            if "d_model" in spec.fixed:  # A module without a width keeps its own size.
                axes.pop("params", None)
            offered = read_pairs("model_args", axes.get("model_args", ()))
            args = dict(heeded_args(spec, (axes | model).get("pos", "none"), offered))
            args |= read_pairs("model_args", model.get("model_args", ()))
            try:
                own = expand(axes | model | {"model_args": args}).points
                _require_budget(own[0].experiment, axes.get("params"))
                points += own
            except ImpossibleConfigError as error:
                marks[task["lang"]] = str(error).removeprefix("the grid has no possible point: ")
        if not points:
            raise ImpossibleConfigError(
                f"{spec} can take no task of {self.name}: {next(iter(marks.values()))}"
            )
        return Grid(points, collections.Counter(marks.values()), 0), marks


def _require_budget(experiment: Experiment, budget: Any) -> None:
    from jflt.models.parameters import layout_of

    count = layout_of(experiment.module()).size
    if str(budget).isdigit() and count > _OVER_BUDGET * int(budget):
        raise ImpossibleConfigError(
            f"{experiment.model.spec} has {count:,} parameters at least; the budget is {budget}."
        )


def read_suite(given: Any, size: str | None) -> Suite:
    """`given` is a built-in suite's name, or a file."""
    path = FOLDER / f"{given}.toml" if given in NAMES else parsing.path(given)
    if not path.exists():
        raise UsageError(f"there is no suite {str(given)!r}; give a file, or {', '.join(NAMES)}.")
    text = "\n".join(read_all_lines(path))
    try:
        return _suite(path, tomllib.loads(text), size and choose("size", size, SIZES))
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from error


def _suite(path: Path, content: Record, size: str | None) -> Suite:
    content = {choose("key", key, _KEYS): value for key, value in content.items()}
    parsing.integer("format", content.get("format", 1), most=1)
    sizes = [own for own in SIZES if own in content]
    if size and size not in sizes:
        raise UsageError(f"this suite has no size {size}; leave --size out.")
    size = size or next(iter(sizes), None)
    tables = _table("settings", content.get("settings", {})) | _table(
        "size", content.get(size or "", {})
    )
    by_model = {n: _settings(own) for n, own in tables.items() if n in MODELS}
    tasks = [_table("a task", own) for own in _list("tasks", content.get("tasks"))]
    langs = [task.get("lang") for task in tasks]
    if not all(isinstance(lang, str) for lang in langs) or len(set(langs)) < len(langs):
        raise UsageError('each task needs a language of its own, as in lang = "parity".')
    published = [
        _table("published", own) for own in _list("published", content.get("published", []), 0)
    ]
    if published and (
        "source" not in content or any(own.keys() != _PUBLISHED for own in published)
    ):
        raise UsageError(f"published figures need a source, and {', '.join(sorted(_PUBLISHED))}.")
    settings = _settings({name: own for name, own in tables.items() if name not in by_model})
    names = {task["lang"]: _name_of(settings | task) for task in tasks}
    return Suite(
        name=path.stem,
        version=parsing.integer("version", content.get("version", 1)),
        size=size,
        settings=settings,
        by_model=by_model,
        names=names,
        classes={names[task["lang"]]: str(task.pop("class")) for task in tasks if "class" in task},
        tasks=list(map(_settings, tasks)),
        score=choose("score", content.get("score", SCORES[0]), SCORES),
        rule=choose("rule", content["rule"], RULES) if "rule" in content else None,
        published=[
            own | {"lang": _name_of(settings | own), "source": str(content["source"])}
            for own in published
        ],
    )


def _name_of(settings: Record) -> str:
    lang = str(settings["lang"])
    try:
        return language(lang, settings.get("alphabet") if takes_alphabet(lang) else None).name
    except UsageError:  # The grid says what is wrong with it, if it is a task's.
        return lang


def _table(name: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be a table of settings, not {value!r}.")
    return dict(value)


def _list(name: str, value: Any, least: int = 1) -> list[Any]:
    if not isinstance(value, list) or len(value) < least:
        raise UsageError(f"{name} must be a list of tables, each under [[{name}]].")
    return value


def _settings(value: Any) -> Record:
    allowed = [name for name in AXES if name != "model"]
    return {choose("setting", n, allowed): own for n, own in _table("settings", value).items()}


def suite_in(folder: Path) -> Record | None:
    """Gives `Suite.about` for a folder that `bench` wrote."""
    if not (path := folder / _MARK).exists():
        return None
    document = files.read_document(path)
    with files.reading(path):
        return {key: document[key] for key in (*_KEPT, "langs", "digest")}


def require_unmixed(one: Mapping[str, Any], other: Mapping[str, Any], where: object) -> None:
    if (one["version"], one["digest"]) != (other["version"], other["digest"]):
        raise UsageError(
            f"{where} holds results of {title_of(other)}, which cannot stand beside those of "
            f"{title_of(one)}: the settings differ. Give each its own folder and comparison."
        )


def mark(folder: Path, suite: Suite) -> None:
    if stored := suite_in(folder):
        require_unmixed(suite.about, stored, folder)
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    files.write_document(folder / _MARK, suite.about)


def title_of(about: Mapping[str, Any]) -> str:
    size = f", {about['size']}" if about["size"] else ""
    return f"suite {about['name']} (version {about['version']}{size})"
