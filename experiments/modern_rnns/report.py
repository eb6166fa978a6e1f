"""Writes the page of the three studies from their stored runs."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from experiments.members import by_bin, mean_selected
from experiments.modern_rnns.design import FLIP_FLOP, KEYS, NEGATIVE, PARITY, SARROF, Key
from jflt._base import drawing
from jflt._base.parsing import Record
from jflt._base.tables import markdown

PAGE = Path("results") / "modern-rnns.md"
SOLVED = 90  # percent of the longer strings

_DEPARTURES = {  # said of one model, and of several
    "solves": ("succeeds unexpectedly", "succeed unexpectedly"),
    "fits only": ("learns only the training lengths", "learn only the training lengths"),
    "does not fit": ("does not fit in so few steps", "do not fit in so few steps"),
}

Results = dict[Key, Record]


def solves(record: Record) -> bool:
    """Says whether any seed is right on enough of the longer strings."""
    return any(100 * member["selected"][1] >= SOLVED for member in record["members"])


def outcome(record: Record) -> str:
    """Tells a model that never learned the training lengths from one that did not extend them."""
    if solves(record):
        return "solves"
    fits = any(100 * member["selected"][0] >= SOLVED for member in record["members"])
    return "fits only" if fits else "does not fit"


def _parity_finding(results: Results) -> str:
    runs = {key.model: run for key, run in results.items() if key.study == "parity"}
    expected = [model for model in PARITY if model in runs and PARITY[model].solves is not None]
    if not expected:
        return "The study of parity has no results yet."
    others = [model for model in expected if solves(runs[model]) != PARITY[model].solves]
    departures = [
        f"{' and '.join(map(_in_words, names))} {_DEPARTURES[how][len(names) > 1]}"
        for how in _DEPARTURES
        if (names := [name for name in others if outcome(runs[name]) == how])
    ]
    exceptions = f", but {', and '.join(departures)}" if departures else ""
    return (
        f"On parity, {len(expected) - len(others)} of {len(expected)} recurrent models succeed or "
        f"fail on longer strings as papers lead us to expect{exceptions}."
    )


def _in_words(model: str) -> str:
    """Names a model for a reader who has not yet met the tables' abbreviation."""
    name = model.removesuffix(NEGATIVE)
    return f"`{name}`" if name == model else f"a `{name}` with negative eigenvalues"


def _languages_finding(results: Results) -> str:
    runs = {key.lang: run for key, run in results.items() if key.study == "languages"}
    if not runs:
        return "The study of Mamba's languages has no results yet."

    def counts(kind: str) -> tuple[str, int]:
        langs = [lang for lang in runs if SARROF[lang]["class"] == kind]
        published = sum(float(SARROF[lang]["bin1_percent"]) >= SOLVED for lang in langs)
        return f"{sum(solves(runs[lang]) for lang in langs)} of {len(langs)}", published

    (free, free_published), (other, other_published) = counts("star-free"), counts("not star-free")
    return (
        f"Mamba solves {free} star-free languages and {other} other regular ones, where "
        f"Sarrof et al. (2024) report {free_published} and {other_published}."
    )


def _parity_row(model: str, record: Record | None) -> list[str]:
    expected = {True: "solves", False: "fails", None: "-"}[PARITY[model].solves]
    if not record:
        return [model, "-", "-", "-", expected, PARITY[model].source]
    seeds = zip(*(member["selected"] for member in record["members"]), strict=True)
    scores = [", ".join(f"{100 * score:.1f}" for score in in_bin) for in_bin in seeds]
    return [model, *scores, outcome(record), expected, PARITY[model].source]


def _language_row(lang: str, record: Record | None) -> list[str]:
    ours = by_bin(mean_selected(record["members"])[:2]) if record else "-"
    published = by_bin(float(SARROF[lang][f"bin{number}_percent"]) for number in (0, 1))
    return [lang, SARROF[lang]["class"], ours, published]


def _flip_flop_row(pos: str, record: Record | None) -> list[str]:
    published = f"{FLIP_FLOP[pos]:g}"
    if not record:
        return [pos, "-", "-", published]
    seeds = zip(*(member["errors"] for member in record["members"]), strict=True)
    errors = [", ".join(f"{100 * error:.1f}" for error in in_bin) for in_bin in seeds]
    return [pos, *errors, published]


def figure(results: Results) -> Figure:
    """Sets each score on the longer strings beside what was published or is expected."""
    drawn, (parity, languages) = drawing.panels(2, 2, (4.2, 4.2), sharex=True)
    published = {
        (parity, model): None if each.solves is None else 100 * each.solves
        for model, each in PARITY.items()
    } | {(languages, lang): float(row["bin1_percent"]) for lang, row in SARROF.items()}
    keys = [key for key in KEYS if key.study != "flip-flop"]
    for key, ((axes, name), theirs) in zip(keys, published.items(), strict=True):
        seeds = results[key]["members"] if key in results else []
        ours = [100 * member["selected"][1] for member in seeds]
        theirs = math.nan if theirs is None else theirs
        rings = axes.plot([theirs], [name], "o", color=drawing.COLOURS[1], fillstyle="none", ms=9)
        dots = axes.plot(ours, [name] * len(ours), ".", color=drawing.COLOURS[0], alpha=0.7)
    for axes, title in ((parity, "Each model on parity"), (languages, "Mamba on each language")):
        axes.invert_yaxis()
        axes.set(title=title, xlabel="longer strings that are right (%)", xlim=(-5, 105))
    labels = "a seed in jflt", "published, or expected"
    drawn.legend([*dots, *rings], labels, loc="outside lower center", ncols=2)
    return drawn


def page(results: Results) -> str:
    """Fills in page.md. A run that is not stored has dashes there."""
    parity = [_parity_row(model, results.get(Key("parity", "parity", model))) for model in PARITY]
    languages = [
        _language_row(lang, results.get(Key("languages", lang, "mamba"))) for lang in SARROF
    ]
    schemes = [
        _flip_flop_row(pos, results.get(Key("flip-flop", "flip-flop-sparse", pos)))
        for pos in FLIP_FLOP
    ]
    headings = ["model", "lengths 2 to 40", "lengths 41 to 256", "outcome in jflt"]
    headings += ["expected outcome", "published score or theorem"]
    template = Path(__file__).with_name("page.md").read_text()
    return template.format(
        findings=f"{_parity_finding(results)}\n{_languages_finding(results)}",
        solved=SOLVED,
        parity=markdown(headings, parity),
        languages=markdown(["language", "class", "jflt", "Sarrof et al."], languages),
        flip_flop=markdown(["positions", "length 64", "length 256", "Yang et al."], schemes),
        minutes=sum(record["cpu_seconds"] for record in results.values()) / 60,
    )
