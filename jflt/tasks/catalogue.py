"""Every task that `--task` may name."""

from jflt._base.containers import Registry
from jflt._base.errors import ImpossibleConfigError
from jflt.languages.language import Language
from jflt.tasks.classify import Classify
from jflt.tasks.language_model import LanguageModel
from jflt.tasks.masked_lm import Masked, Permuted
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.state import StateTracking
from jflt.tasks.task import Task
from jflt.tasks.transduce import Transduce

TASKS: Registry[type[Task]] = Registry(
    NextSymbols, StateTracking, Classify, Transduce, LanguageModel, Masked, Permuted
)
DEFAULT_TASK = NextSymbols


def task_for(language: Language, name: str | None) -> type[Task]:
    """Without a name, this is the language's own, or else the first that suits it."""
    suited = [own for own, task in TASKS.items() if task.suits(language)]
    if name and name not in suited:
        raise ImpossibleConfigError(
            f"--task={name} does not apply to {language}, which is for --task="
            f"{' or '.join(suited)}."
        )
    return TASKS[name or language.defaults.task or suited[0]]
