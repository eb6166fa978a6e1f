"""Compares three orders of writing an answer, for docs/results/generation-order.md.

It goes on from the stored runs, and then replaces the figure and the first tables of that page.
"""

import re
import statistics
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

from matplotlib.figure import Figure

import jflt
from experiments import members, records, training
from jflt._base import drawing
from jflt._base.parsing import Record
from jflt._base.tables import markdown

PAGE, FIGURE = "results/generation-order.md", "figures/generation-order.png"
FOLDER = "generation-order"  # within the results
TASKS = {
    "chomsky-reverse-string": "reversal",
    "huang-repeat-copy": "copying",
    "chomsky-bucket-sort": "sorting",
}
MODELS = ("encoder-decoder", "insertion", "levenshtein")
BINS = ("1-12", "13-14", "15-16", "17-24")
# The tasks that are run with each kind of positions. Learned ones are every model's default.
ARMS = {"learned": tuple(TASKS), "relative": ("chomsky-bucket-sort",)}
# Every model keeps its default sizes, optimiser and learning rate.
_SHARED: dict[str, Any] = {"train_lengths": BINS[0], "bins": ",".join(BINS), "test_size": 200}
_SHARED |= {"steps": 8_000, "eval_every": 1_000, "seeds": "0-2"}


class Key(NamedTuple):
    lang: str
    model: str
    pos: str


RUNS = [Key(lang, model, pos) for pos in ARMS for lang in ARMS[pos] for model in MODELS]
# Repairing drafts is learned after writing answers, so this run goes on after it has fitted.
LONGER = Key("chomsky-reverse-string", "levenshtein", "learned")
Results = dict[Key, Record]
Answer = tuple[str, ...]


def config_of(key: Key) -> jflt.Config:
    after_fit = 3 if key == LONGER else 1
    return jflt.Config(key.lang, model=key.model, pos=key.pos, after_fit=after_fit, **_SHARED)


def summarize(run: jflt.Run, asked: list[int]) -> Record:
    """Keeps the usual scores, with each member's steps, and its rounds and tokens in each bin."""
    record = members.of_ensemble(run, asked)
    for kept, index in zip(record["members"], asked, strict=True):
        member = run.result["members"][index]
        _validation, *bins = member["scores"]["selected"].values()
        kept["steps"] = member["steps"]
        kept["tokens"] = [round(scores["token_accuracy"], 5) for scores in bins]
        kept["rounds"] = [scores.get("rounds") for scores in bins]
        if run.config.model == "levenshtein":
            kept["repaired"] = _share_repaired(run, index, _replaced)
            kept["repaired_end"] = _share_repaired(run, index, _extended)
    return record


def _replaced(answer: Answer, alphabet: Sequence[str], rng: Random) -> Answer:
    place = rng.randrange(len(answer))
    other = rng.choice([each for each in alphabet if each != answer[place]])
    return (*answer[:place], other, *answer[place + 1 :])


def _extended(answer: Answer, alphabet: Sequence[str], rng: Random) -> Answer:
    return (*answer, rng.choice(alphabet))


def _share_repaired(run: jflt.Run, member: int, damage: Callable[..., Answer]) -> float:
    """Gives the exact match on the first bin, when the drafts are right answers after `damage`."""
    language: Any = run.language
    rng, strings = Random(0), list(map(language.decode, run.splits.tests[0].words))
    answers = list(map(language.answer, strings))
    drafts = [damage(answer, language.output_alphabet, rng) for answer in answers]
    found = run.generate(strings, member, drafts=drafts)
    return statistics.fmean(map(tuple.__eq__, answers, found))


def tables(results: Results) -> list[str]:
    """Gives the page's first tables, in their order there."""
    seeds = {key: results[key]["members"] for key in RUNS if key in results}
    extending = {key: each for key, each in seeds.items() if key.pos != "learned"}
    learned = {key: each for key, each in seeds.items() if key.pos == "learned"}
    return [_exact(extending), _tokens_and_rounds(extending), _exact(learned), _repairs(seeds)]


def _exact(runs: dict[Key, list[Record]]) -> str:
    rows = []
    for key, seeds in runs.items():
        cells = map(_percents, zip(*(member["selected"] for member in seeds), strict=True))
        rows.append([TASKS[key.lang], key.model, *cells, _rounds(seeds, 0), _steps(seeds)])
    return markdown(["task", "model", *BINS, f"rounds at {BINS[0]}", "thousands of steps"], rows)


def _tokens_and_rounds(runs: dict[Key, list[Record]]) -> str:
    rows = []
    for key, seeds in runs.items():
        by_bin = zip(*(member["tokens"] for member in seeds), strict=True)
        tokens = members.by_bin(100 * statistics.fmean(shares) for shares in by_bin)
        rounds = " / ".join(_rounds(seeds, number) for number in range(len(BINS)))
        rows.append([TASKS[key.lang], key.model, tokens, rounds])
    return markdown(["task", "model", "symbols right (%)", "rounds"], rows)


def _repairs(runs: dict[Key, list[Record]]) -> str:
    kinds = {"repaired": "one symbol replaced", "repaired_end": "one symbol added at the end"}
    rows = []
    for key, seeds in runs.items():
        if key.model == "levenshtein":
            cells = (_percents([member[kind] for member in seeds]) for kind in kinds)
            rows.append([TASKS[key.lang], key.pos, *cells, _steps(seeds)])
    return markdown(["task", "positions", *kinds.values(), "thousands of steps"], rows)


def _percents(shares: Sequence[float]) -> str:
    each = ", ".join(f"{100 * share:.1f}" for share in shares)
    return each if len(shares) == 1 else f"{100 * statistics.fmean(shares):.1f} ({each})"


def _rounds(seeds: list[Record], bin_number: int) -> str:
    rounds = [member["rounds"][bin_number] for member in seeds]
    return "-" if None in rounds else f"{statistics.fmean(rounds):.2f}"


def _steps(seeds: list[Record]) -> str:
    return ", ".join(f"{member['steps'] // 1_000}" for member in seeds)


def figure(results: Results) -> Figure:
    """Has a panel for each task and kind of positions, a line for each model and a dot a seed."""
    panels = [(lang, pos) for pos in reversed(ARMS) for lang in reversed(ARMS[pos])]
    drawn, all_axes = drawing.panels(len(panels), 2, (3.6, 2.6), sharey=True)
    for axes, (lang, pos) in zip(all_axes, panels, strict=True):
        axes.axvspan(-0.4, 0.5, color="0.93")
        for number, (model, marker) in enumerate(zip(MODELS, "os^", strict=True)):
            seeds = results.get(Key(lang, model, pos), {}).get("members", [])
            places = [place + 0.06 * (number - 1) for place in range(len(BINS))]
            colour = drawing.COLOURS[number]
            for member in seeds:
                percents = [100 * accuracy for accuracy in member["selected"]]
                axes.plot(places, percents, ".", color=colour, alpha=0.4)
            if seeds:
                means = members.mean_selected(seeds)
                axes.plot(places, means, marker=marker, markersize=4, color=colour, label=model)
        axes.set_xticks(range(len(BINS)), BINS)
        axes.set(title=f"{TASKS[lang]}, {pos} positions", xlim=(-0.4, 3.4), ylim=(-3, 103))
    for axes in all_axes[::2]:
        axes.set(ylabel="exact match (%)")
    for axes in all_axes[-2:]:
        axes.set(xlabel="input length (grey: trained on)")
    all_axes[-1].legend()
    return drawn


def main() -> None:
    parser = training.parser("generation_order", __doc__)
    parser.add_argument("--lang", choices=TASKS, help="train only on this task")
    parser.add_argument("--model", choices=MODELS, help="train only this model")
    parser.add_argument("--pos", choices=ARMS, help="train only with these positions")
    flags = parser.parse_args()
    folder = (flags.results or records.RESULTS) / FOLDER
    for key in () if flags.report_only else RUNS:
        if all(getattr(flags, name) in (None, value) for name, value in key._asdict().items()):
            training.train(folder, {key: config_of(key)}, summarize, flags.workers)
    results = records.load(folder, Key)
    new_tables = tables(results)
    print(*new_tables, sep="\n\n")
    if not flags.results:
        page = records.DOCS / PAGE
        left = iter(new_tables)
        table = re.compile(r"(?m)(^\|.*\n)+")
        page.write_text(table.sub(lambda _: f"{next(left)}\n", page.read_text(), len(new_tables)))
        with drawing.style():
            (records.DOCS / FIGURE).write_bytes(drawing.rendered(figure(results), "png"))


if __name__ == "__main__":
    main()
