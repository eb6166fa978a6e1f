"""Writes the lists of what is built in: models, positional schemes, languages, tasks and suites.

Which tasks a model takes is found by asking jflt to set up each of those runs.
"""

import contextlib
import inspect
from collections.abc import Iterable, Sequence

from jflt._base.errors import UsageError
from jflt._base.text import window
from jflt.languages.catalogue import CATALOGUE, FAMILIES, TOKEN_TASKS, TRANSDUCTIONS
from jflt.languages.definitions import language
from jflt.languages.language import Language
from jflt.models.catalogue import MODELS
from jflt.models.options import Option
from jflt.models.positions.catalogue import POSITIONS
from jflt.runs.config import Config
from jflt.runs.experiment import resolve
from jflt.sweeps.records import as_flag
from jflt.sweeps.suite import NAMES, read_suite
from jflt.tasks.catalogue import TASKS
from jflt.tasks.transduce import ANSWERS
from tools.reference.markdown import code, codes, prose, table

_MODELS = """\
These are the values of `--model`. [Models](models.md) says what each one computes and what its
options do. You can also train [your own model](own-models.md).

The second column has the values of [`--task`](task-list.md#tasks) that the model takes. Options are
set with `--model_args=name=value`, and are shown with their defaults. An option without a value
has a default that depends on the model or on its size."""
_POSITIONS = """\
These are the values of `--pos`, which say how a Transformer is told where each token stands. Their
options are set with `--model_args` too."""
_TASKS = """\
`--lang` chooses the strings, and `--task` chooses what a model is asked about them. This page lists
the built-in values of both. `jflt sample --lang=NAME` prints examples of any language below. You
can also bring [your own](../guide/own-task.md)."""
_BINS = "The last column has the default test bins. Training uses the lengths of the first bin."
# The transduction and the token task stand for their kinds.
_EXAMPLES = ("dyck-2-3", "chomsky-reverse-string", "mad-recall")
_LONGEST_ALPHABET = 24


def models() -> list[str]:
    model_rows = [
        (
            code(name),
            codes(task for task in TASKS if _takes(name, task)),
            codes(f"--{setting}" for setting in spec.fixed),
            codes(f"--{name}={as_flag(value)}" for name, value in spec.usual_settings.items()),
            _options(spec.options),
        )
        for name, spec in MODELS.items()
    ]
    scheme_rows = [
        (
            _linked(name, spec.module),
            "attention" if spec.in_attention else "the input",
            _options(spec.options),
        )
        for name, spec in POSITIONS.items()
    ]
    return [
        *("# All models", _MODELS),
        table(
            ("model", "tasks", "flags that it ignores", "its own defaults", "options"), model_rows
        ),
        *("## Positional schemes", _POSITIONS),
        table(("scheme", "acts on", "options"), scheme_rows),
    ]


def _linked(name: str, reference: str) -> str:
    """Links a name to the source file of a class, which is given as `module:Class`."""
    return f"[`{name}`](../../{reference.partition(':')[0].replace('.', '/')}.py)"


def _options(options: Iterable[Option]) -> str:
    return codes(
        option.name if option.default is None else f"{option.name}={str(option.default).lower()}"
        for option in options
    )


def _takes(model: str, task: str) -> bool:
    lang = next(name for name in _EXAMPLES if TASKS[task].suits(language(name)))
    for answer in (None, *ANSWERS):  # Some models take a transduction in only one of its forms.
        with contextlib.suppress(UsageError):
            resolve(Config(lang, task=task, model=model, answer=answer))
            return True
    return False


def tasks() -> list[str]:
    task_rows = [
        (_linked(name, task.__module__), prose(_first_paragraph(inspect.getmodule(task))))
        for name, task in TASKS.items()
    ]
    language_rows = [
        (code(name), prose(lang.description), _symbols(lang.alphabet), *_defaults(lang))
        for name, lang in CATALOGUE.items()
    ]
    transduction_rows = [
        (code(name), prose(lang.description), _symbols(lang.alphabet), _defaults(lang)[1])
        for name, lang in TRANSDUCTIONS.items()
    ]
    token_rows = [
        (code(lang.name), prose(lang.description), _parameters(lang), _defaults(lang)[1])
        for lang in map(language, TOKEN_TASKS)
    ]
    families = codes(stem + "-k" * (numbers - 1) + "-n" for stem, numbers in FAMILIES)
    return [
        *("# All languages and tasks", _TASKS),
        "## Tasks",
        "[Tasks](tasks.md) defines these in full.",
        table(("task", "what the model is asked"), task_rows),
        "## Languages",
        f"A language is a set of strings, which are called its members. {_BINS}",
        table(("name", "members", "alphabet", "default task", "bins"), language_rows),
        f"In these families, other numbers may take the place of k and n: {families}.",
        "## Transductions",
        f"A [transduction](transductions.md) gives each input an answer. {_BINS}",
        table(("name", "answer", "alphabet of the input", "bins"), transduction_rows),
        "## Token tasks",
        "A [token task](token-tasks.md) draws tokens together with a target at some positions. Its "
        "parameters are set with `--lang_args`, and are shown with their defaults.",
        table(("name", "targets", "parameters", "bins"), token_rows),
        "## Suites",
        "A suite is a list of tasks with their settings, which `jflt bench --suite=NAME` trains.",
        table(("suite", "version", "languages"), map(_suite_row, NAMES)),
    ]


def _first_paragraph(documented: object) -> str:
    return " ".join((inspect.getdoc(documented) or "").partition("\n\n")[0].split())


def _symbols(alphabet: Sequence[str]) -> str:
    text = " ".join(alphabet)
    return code(text) if len(text) <= _LONGEST_ALPHABET else f"{len(alphabet)} symbols"


def _defaults(lang: Language) -> tuple[str, str]:
    """Returns the cells for a language's default task and its default bins."""
    settings = resolve(Config(lang)).settings
    return code(settings["task"]), ", ".join(map(window, settings["bins"]))


def _parameters(lang: Language) -> str:
    return codes(as_flag({name: value}) for name, value in lang.parameters.items())


def _suite_row(name: str) -> tuple[str, str, str]:
    suite = read_suite(name, None)
    languages = dict.fromkeys(task["lang"] for task in suite.tasks)
    return f"[`{name}`](../../jflt/sweeps/suites/{name}.toml)", str(suite.version), codes(languages)
