"""Reads a suite: a fixed list of tasks with the settings to train on them, in one TOML file.

`jflt bench` trains one model on a suite. The built-in ones are in suites/, and a user may give a
file of the same form. `read_suite` checks the file, and `Suite.grid` turns it into a sweep for one
model. `mark` notes the suite in the sweep's folder, so that the results of different suites, or of
different versions of one, are never mixed.

A run's settings come from these parts of the file, of which each overrides those before it:
`[settings]`, the size's table, the table for the model, the task, and any `cases` that apply.
"""

import collections
import dataclasses
import functools
import hashlib
import json
import logging
import tomllib
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import ImpossibleConfigError, UsageError, choose
from jflt._base.files import read_all_lines
from jflt._base.parsing import Record
from jflt.languages.definitions import language, takes_alphabet
from jflt.models.catalogue import MODELS, find_model
from jflt.models.options import read_pairs, split_outside_brackets
from jflt.models.positions.catalogue import POSITIONS
from jflt.runs.budget import count_parameters, in_training
from jflt.runs.experiment import Experiment
from jflt.runs.storage import files
from jflt.sweeps.aggregate import RULES
from jflt.sweeps.grid import AXES, Grid, Point, accepted_args, expand
from jflt.sweeps.records import as_flag, language_label
from jflt.sweeps.scores import DEFAULT_SCORE, SCORES

FOLDER = Path(__file__).parent / "suites"
NAMES = ("default", "paper", "chomsky", "huang", "flare", "mqar", "mad", "state-tracking")
SIZES = ("small", "full")
MODEL_SETTINGS = (
    "pos",
    "model_args",
    "layers",
    "heads",
    "d_ffn",
    "bos",
    "computation_tokens",
    "engine",
)
_KEYS = (
    *("format", "version", "score", "rule", "source", "published"),
    *("settings", "tasks", "cases", *SIZES),
)
_PUBLISHED_KEYS = {"lang", "model", "lengths", "percent"}
_OPTIONAL_PUBLISHED_KEYS = {"beside", "note", "lang_args"}
_OVER_BUDGET = 1.5  # A model may have up to this many times the parameters that a task allows.
_STORED_FIELDS = ("name", "version", "size", "classes", "score", "rule", "published")
# Folders of earlier releases lack these.
_LATER_FIELDS = ("abilities", "task_digests", "model_digests")
_EARLIER = FOLDER / "earlier"  # It has the replaced versions of the suites, as NAME-VERSION.toml.
_SUITE_FILE = "suite.json"


@dataclasses.dataclass(frozen=True)
class Suite:
    """A suite at one of its sizes.

    Attributes:
        name: The name of its file, without `.toml`.
        version: The version that the file states.
        size: "small" or "full", or None for a suite that has only one size.
        settings: The axes that all tasks and models share.
        by_model: Settings that override those for one built-in model, by its name.
        tasks: The settings of each task, which override both. Only the variants of one task
            share a `lang` and its `lang_args`.
        names: The name under which runs report each task's language, by the task's `_key_of`.
        classes: The class of each language for which the file states one, by that name. For the
            others, jflt works the class out.
        abilities: The sentence `about` of each task that has one, by that name. It says which
            ability the task tests.
        score: One of `SCORES`.
        rule: The key in `RULES` of the rule by which the suite's paper reports its scores, if any.
        published: The paper's figures, each with its `source`. One that has `beside` is only shown
            with the model that this names, as the suite trains it.
        cases: Settings that override all others, each for the runs that match its `when`.
    """

    name: str
    version: int
    size: str | None
    settings: Record
    by_model: dict[str, Record]
    tasks: list[Record]
    names: dict[tuple[str, str], str]
    classes: dict[str, str]
    abilities: dict[str, str]
    score: str
    rule: str | None
    published: list[Record]
    cases: list[Record]

    @functools.cached_property
    def about(self) -> Record:
        """Returns what a folder stores. Its digest changes with anything that changes a run."""
        parts = [self.settings, self.by_model, self.tasks]
        if self.cases:  # Folders from before there were cases must keep their digest.
            parts.append(self.cases)
        langs = list(self.names.values())
        return {name: getattr(self, name) for name in _STORED_FIELDS} | {
            "langs": langs,
            "digest": _digest(parts),
            "published": list(map(self._with_its_runs, self.published)),
            "abilities": self.abilities,
            "task_digests": {name: self._task_digest(name) for name in langs},
            "model_digests": {name: self._model_digests(name) for name in langs},
        }

    def _tasks_named(self, name: str) -> list[Record]:
        return [task for task in self.tasks if self.names[_key_of(task)] == name]

    def _cases_for(self, name: str, model: str | None) -> list[Record]:
        """Returns the cases that can apply to a task and that name this model, or name none."""
        lang = self._tasks_named(name)[0]["lang"]
        return [
            case
            for case in self.cases
            if case["when"].get("lang", lang) == lang and case["when"].get("model") == model
        ]

    def _task_digest(self, name: str) -> str:
        """Digests the settings that all models share on one task, and nothing of other tasks."""
        variants = [self.settings | task for task in self._tasks_named(name)]
        return _digest([variants, self._cases_for(name, None)])

    def _model_digests(self, name: str) -> dict[str, str]:
        """Digests what the suite changes on one task, for each model for which it changes any."""
        changes = {
            model: [self.by_model.get(model), self._cases_for(name, model)] for model in MODELS
        }
        return {model: _digest(parts) for model, parts in changes.items() if any(parts)}

    def seeds_of(self, name: str) -> list[int]:
        """Returns the seeds that the suite gives one of its tasks."""
        settings = self.settings | self._tasks_named(name)[0]
        return sorted(parsing.seeds("seeds", settings.get("seeds", 0)))

    def choose_tasks(self, given: Any) -> list[str]:
        """Reads `--tasks`, and returns the chosen `names` in the suite's order.

        A language's name stands for all its variants, such as `mqar (pairs=8)`. None is every task.

        Raises:
            UsageError: The suite has no such task.
        """
        every = list(self.names.values())
        if given is None:
            return every
        groups = {name: [name] for name in every}
        for (lang, _), name in self.names.items():
            for alias in (lang, name.partition(" (")[0]):
                groups.setdefault(alias, []).append(name)
        if isinstance(given, str):  # A name may hold a comma, as `mqar (pairs=8, vocabulary=64)`.
            given = [given] if given in groups else split_outside_brackets(given)
        asked = map(str, parsing.items("tasks", given))
        chosen = {name for word in asked for name in groups[choose("task", word, groups)]}
        return [name for name in every if name in chosen]

    def _with_its_runs(self, figure: Record) -> Record:
        """Adds `runs`: the names of the runs that a published figure may stand beside.

        A run's name has a hash of its model and its recipe, so no run matches if any was changed.
        """
        if "beside" not in figure:
            return figure
        model = figure["beside"]
        schemes = parsing.items("pos", model["pos"]) if "pos" in model else []
        models = [model | {"pos": pos} for pos in schemes] or [model]
        tasks = self._tasks_named(figure["lang"])
        grids = (expand(self._axes(task, each)) for task in tasks for each in models)
        return figure | {"runs": [point.name for grid in grids for point in grid.points]}

    def _axes(self, task: Record, model: Record) -> Record:
        """Returns the axes of one task for a model, which is given as for `grid`."""
        spec = find_model(model["model"])
        axes = self.settings | self.by_model.get(spec.name, {}) | task
        run = {
            "lang": task["lang"],
            "model": spec.name,
            "pos": (axes | model).get("pos", spec.usual_pos),
        }
        for case in self.cases:
            if all(run[name] == value for name, value in case["when"].items()):
                axes |= case["settings"]
        options = dict(read_pairs("model_args", model.get("model_args", ())))
        if "d_model" in spec.for_options(options).fixed:
            axes.pop("params", None)  # A module without a width keeps the size that it has.
        offered = read_pairs("model_args", axes.get("model_args", ()))
        args = dict(accepted_args(spec, (axes | model).get("pos", spec.usual_pos), offered))
        args |= read_pairs("model_args", model.get("model_args", ()))
        return axes | model | {"model_args": args}

    def points_of(self, name: str, model: Record) -> tuple[list[Point], str | None]:
        """Returns the runs of one task for a model, and the reason if any of them is impossible."""
        points: list[Point] = []
        refusal = None
        for task in self._tasks_named(name):
            axes = self._axes(task, model)
            try:
                of_task = expand(axes).points
                _require_budget(of_task[0].experiment, axes.get("params"))
                points += of_task
            except ImpossibleConfigError as error:
                refusal = str(error).removeprefix("the grid has no possible point: ")
        return points, refusal

    def grid(self, model: Record, names: Sequence[str] = ()) -> tuple[Grid, dict[str, str]]:
        """Makes the sweep that trains one model on the suite.

        Args:
            model: The setting "model", and any of `MODEL_SETTINGS` and "seeds".
            names: The tasks to train, by default all.

        Returns:
            The grid, and the reason for each of `names` that the model cannot be trained on.

        Raises:
            ImpossibleConfigError: The model can be trained on none of them.
        """
        spec = find_model(model["model"])
        points: list[Point] = []
        refusals: dict[str, str] = {}
        for name in dict.fromkeys(names or self.names.values()):
            of_task, refusal = self.points_of(name, model)
            points += of_task
            if refusal:
                refusals[name] = refusal
        if not points:
            which = "none of these tasks" if 0 < len(names) < len(self.names) else "no task"
            raise ImpossibleConfigError(
                f"{spec} can take {which} of {self.name}: {next(iter(refusals.values()))}"
            )
        return Grid(points, collections.Counter(refusals.values()), 0), refusals


def task_name(experiment: Experiment) -> str:
    """Returns the one of a suite's `names` that a run of its grid belongs to."""
    found = experiment.task.language
    return language_label(found.name, as_flag(found.changed_parameters))


def _digest(parts: Any) -> str:
    content = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(content.encode()).hexdigest()[:12]


def _require_budget(experiment: Experiment, budget: Any) -> None:
    """Refuses a model whose smallest size is far beyond the suite's number of parameters."""
    count = count_parameters(experiment.model, in_training(experiment.shape))
    if str(budget).isdigit() and count > _OVER_BUDGET * int(budget):
        raise ImpossibleConfigError(
            f"{experiment.model.spec} has {count:,} parameters at least; the budget is {budget}."
        )


def read_suite(given: Any, size: str | None) -> Suite:
    """Reads and checks a suite.

    Args:
        given: The name of a built-in suite, or the path of a file.
        size: One of `SIZES`. By default it is the smallest that the suite has.

    Raises:
        UsageError: There is no such suite or size, or the file is malformed.
    """
    path = FOLDER / f"{given}.toml" if given in NAMES else parsing.path(given)
    if not path.exists():
        raise UsageError(f"there is no suite {str(given)!r}; give a file, or {', '.join(NAMES)}.")
    text = "\n".join(read_all_lines(path))
    try:
        return _suite(path, tomllib.loads(text), choose("size", size, SIZES) if size else None)
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from error


def as_begun_in(folder: Path, suite: Suite) -> Suite:
    """Returns the earlier version of a built-in suite if the folder holds it, and else `suite`."""
    stored = suite_in(folder)
    if not stored or (stored["name"], stored["size"]) != (suite.name, suite.size):
        return suite
    path = _EARLIER / f"{suite.name}-{stored['version']}.toml"
    if stored["version"] == suite.version or not path.exists():
        return suite
    earlier = dataclasses.replace(read_suite(path, suite.size), name=suite.name)
    logging.getLogger("jflt").warning(
        f"{folder} was begun with version {earlier.version} of the suite {suite.name}, and goes on "
        f"with it. For version {suite.version}, give a new --out."
    )
    return earlier


def _suite(path: Path, content: Record, size: str | None) -> Suite:
    """Checks the parsed content of a suite's file, and builds the suite.

    The settings of `size` override the shared ones. Without a size, the first of `SIZES` that the
    file has is taken.
    """
    content = {choose("key", key, _KEYS): value for key, value in content.items()}
    parsing.integer("format", content.get("format", 1), most=1)
    sizes = [name for name in SIZES if name in content]
    if size and size not in sizes:
        raise UsageError(f"this suite has no size {size}; leave --size out.")
    size = size or next(iter(sizes), None)
    shared = _table("settings", content.get("settings", {}))
    if size:
        shared |= _table("size", content[size])
    # Among the settings, a table with the name of a model holds the settings for that model.
    by_model = {name: _settings(value) for name, value in shared.items() if name in MODELS}
    tasks = [_table("a task", task) for task in _list("tasks", content.get("tasks"))]
    has_langs = all(isinstance(task.get("lang"), str) for task in tasks)
    if not has_langs or len(set(map(_key_of, tasks))) < len(tasks):
        raise UsageError(
            'each task needs a language of its own, as in lang = "parity", or other lang_args.'
        )
    tasks = [variant for task in tasks for variant in _variants(task, size)]
    cases = _cases(content, size, list(dict.fromkeys(task["lang"] for task in tasks)))
    published = _published_figures(content, size)
    settings = _settings({name: value for name, value in shared.items() if name not in by_model})
    names = {_key_of(task): _name_of(settings | task, cases) for task in tasks}
    for figure in published:  # It need not repeat the `lang_args` of a language's only task.
        same_lang = [task for task in tasks if task["lang"] == figure["lang"]]
        task = same_lang[0] if len(same_lang) == 1 else {}
        figure["lang"] = _name_of(settings | task | figure, cases)
        figure.pop("lang_args", None)
    classes, abilities = {}, {}
    for task in tasks:  # These two are no settings, so they leave the task.
        if "class" in task:
            classes[names[_key_of(task)]] = str(task.pop("class"))
        if "about" in task:
            abilities[names[_key_of(task)]] = " ".join(str(task.pop("about")).split())
    return Suite(
        name=path.stem,
        version=parsing.integer("version", content.get("version", 1)),
        size=size,
        settings=settings,
        by_model=by_model,
        names=names,
        classes=classes,
        abilities=abilities,
        tasks=list(map(_settings, tasks)),
        score=choose("score", content.get("score", DEFAULT_SCORE), SCORES),
        rule=choose("rule", content["rule"], RULES) if "rule" in content else None,
        published=published,
        cases=cases,
    )


def _variants(task: Record, size: str | None) -> list[Record]:
    """Returns a task once for each table that it lists under this size, or else just once."""
    shared = {name: value for name, value in task.items() if name not in SIZES}
    variants = _list(f"tasks.{size}", task[size]) if size in task else [{}]
    return [shared | _table("a variant", variant) | {"lang": task["lang"]} for variant in variants]


def _cases(content: Record, size: str | None, langs: list[str]) -> list[Record]:
    """Returns the file's cases for this size, each as its `when` and its `settings`."""
    cases = []
    for listed in _list("cases", content.get("cases", []), least=0):
        settings = _table("a case", listed)
        given = _table("the when of a case", settings.pop("when", None))
        choices = {"size": SIZES, "lang": langs, "model": MODELS, "pos": POSITIONS}
        given = {choose("key of when", name, choices): value for name, value in given.items()}
        when = {name: choose(name, value, choices[name]) for name, value in given.items()}
        if when.pop("size", size) == size:
            cases.append({"when": when, "settings": _settings(settings)})
    return cases


def _published_figures(content: Record, size: str | None) -> list[Record]:
    """Returns the file's published figures for this size, each with the file's `source`."""
    figures = []
    for listed in _list("published", content.get("published", []), least=0):
        figure = _table("published", listed)
        if "source" not in content or figure.keys() - _OPTIONAL_PUBLISHED_KEYS != _PUBLISHED_KEYS:
            keys = ", ".join(sorted(_PUBLISHED_KEYS))
            raise UsageError(f"published figures need a source, and {keys}.")
        figure["source"] = str(content["source"])
        if "beside" in figure:
            given, allowed = _table("beside", figure["beside"]), ("size", "model", *MODEL_SETTINGS)
            beside = {choose("key of beside", name, allowed): given[name] for name in given}
            if "model" not in beside:
                raise UsageError('beside needs a model, as in beside = { model = "lstm" }.')
            if "size" in beside and choose("size", beside.pop("size"), SIZES) != size:
                continue
            figure["beside"] = beside | {"model": choose("model", beside["model"], MODELS)}
        figures.append(figure)
    return figures


def published_beside(about: Mapping[str, Any], runs: Set[str]) -> list[Record]:
    """Returns the published figures of a `Suite.about` that may stand beside these runs."""
    return [
        {key: value for key, value in figure.items() if key not in ("beside", "runs")}
        for figure in about["published"]
        if "runs" not in figure or not runs.isdisjoint(figure["runs"])
    ]


def _key_of(task: Record) -> tuple[str, str]:
    """Tells a suite's tasks apart."""
    return task["lang"], repr(sorted(read_pairs("lang_args", task.get("lang_args", ()))))


def _name_of(settings: Record, cases: list[Record]) -> str:
    """Returns the name under which runs will report the language of these settings."""
    lang = str(settings["lang"])
    for case in cases:
        if case["when"] in ({}, {"lang": lang}):
            settings = settings | case["settings"]
    try:
        found = language(lang, settings.get("alphabet") if takes_alphabet(lang) else None)
        given = dict(read_pairs("lang_args", settings.get("lang_args", ())))
        changed = found.with_parameters(given).changed_parameters if given else {}
        return language_label(found.name, as_flag(changed))
    except UsageError:  # If this is a task's language, expanding the grid reports the error.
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
    return {
        choose("setting", name, allowed): setting
        for name, setting in _table("settings", value).items()
    }


def suite_in(folder: Path) -> Record | None:
    """Returns the stored `Suite.about` of a folder that `bench` wrote, and None for any other."""
    path = folder / _SUITE_FILE
    if not path.exists():
        return None
    document = files.read_document(path)
    with files.reading(path):
        later = {key: document.get(key, {}) for key in _LATER_FIELDS}
        return {key: document[key] for key in (*_STORED_FIELDS, "langs", "digest")} | later


def require_unmixed(one: Mapping[str, Any], other: Mapping[str, Any], where: object) -> None:
    """Refuses two `Suite.about` that differ in version or settings. `other` is from `where`."""
    if (one["version"], one["digest"]) != (other["version"], other["digest"]):
        raise UsageError(
            f"{where} holds results of {title_of(other)}, which cannot stand beside those of "
            f"{title_of(one)}: the settings differ. Give each its own folder and comparison."
        )


def mark(folder: Path, suite: Suite) -> None:
    """Notes in a folder which suite it holds, unless it already holds a different one."""
    stored = suite_in(folder)
    if stored:
        require_unmixed(suite.about, stored, folder)
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    files.write_document(folder / _SUITE_FILE, suite.about)


def title_of(about: Mapping[str, Any]) -> str:
    size = f", {about['size']}" if about["size"] else ""
    return f'suite "{about["name"]}" (version {about["version"]}{size})'
