"""The stages of the search. Each follows from the results of those before it, by a fixed rule."""

import itertools
import statistics
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from experiments import members
from jflt import Config
from jflt._base.parsing import Record

SEARCHED = ("shuffle-2", "boolexp-3", "anbncn", "d-3")
CONFIRMED = (*SEARCHED, "d-2", "d-4", "d-12")
SEARCH_DATA, FRESH_DATA = 0, (1, 2, 3)

MODEL = {"model": "transformer", "pos": "none", "d_model": 16, "heads": 2, "layers": 1}
PAPERS = {"optimizer": "rmsprop", "schedule": "constant", "loss": "mse", "bos": "false"}
PAPERS_RATES = (0.01, 0.005, 0.001)
GRID: dict[str, tuple] = {
    "optimizer": ("rmsprop", "adam", "adamw"),
    "schedule": ("constant", "cosine"),
    "loss": ("mse", "cross_entropy"),
    "bos": ("false", "true"),
    "lr": PAPERS_RATES,
}
REFINED = 2  # this many of the grid's best are each tried with each of these
REFINEMENTS = ("model_args=log_length=true", "reshuffle=true", "clip=1")


class Key(NamedTuple):
    lang: str
    recipe: str  # name=value pairs, with spaces
    data_seed: int


Results = dict[Key, Record]


def _recipe(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def grid() -> list[str]:
    return [
        _recipe(dict(zip(GRID, values, strict=True)))
        for values in itertools.product(*GRID.values())
    ]


def papers_recipe() -> str:
    """It has all its rates, of which validation chooses one for each language."""
    return _recipe(PAPERS | {"lr": ",".join(map(str, PAPERS_RATES))})


def settings_of(recipe: str) -> dict[str, Any]:
    return MODEL | dict(pair.split("=", 1) for pair in recipe.split())


def config_of(key: Key) -> Config:
    """The search has smaller test bins. The confirmation has the paper's, and other seeds."""
    settings: dict[str, Any] = {"seeds": "0-1", "test_size": 500}
    if key.data_seed != SEARCH_DATA:
        settings = {"seeds": (100 + key.data_seed, 200 + key.data_seed)}
    return Config(key.lang, data_seed=key.data_seed, **settings | settings_of(key.recipe))


def searched(recipe: str) -> list[Key]:
    return [Key(lang, recipe, SEARCH_DATA) for lang in SEARCHED]


def confirming(lang: str, recipe: str) -> list[Key]:
    return [Key(lang, recipe, data_seed) for data_seed in FRESH_DATA]


def score(recipe: str, results: Results) -> float:
    """Gives the mean selected accuracy over the seeds, then the bins, then the languages."""
    by_language = (members.mean_selected(results[key]["members"]) for key in searched(recipe))
    return statistics.fmean(map(statistics.fmean, by_language))


def ranked(recipes: Iterable[str], results: Results) -> list[str]:
    done = (recipe for recipe in recipes if all(key in results for key in searched(recipe)))
    return sorted(done, key=lambda recipe: -score(recipe, results))


def candidates(results: Results) -> list[str]:
    """Gives the grid, and once that is done the refinements of its best."""
    order = ranked(grid(), results)
    best = order[:REFINED] if len(order) == len(grid()) else []
    return [*grid(), *(f"{recipe} {more}" for recipe in best for more in REFINEMENTS)]


def winner(results: Results) -> str | None:
    recipes = candidates(results)
    order = ranked(recipes, results)
    return order[0] if len(order) == len(recipes) else None


def wanted(results: Results) -> Iterator[Key]:
    for recipe in candidates(results):
        yield from searched(recipe)
    for recipe in filter(None, (papers_recipe(), winner(results))):
        for lang in CONFIRMED:
            yield from confirming(lang, recipe)
