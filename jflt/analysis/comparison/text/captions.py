"""The sentences around a comparison's table: its legend, its notes, and what it all comes to.

Each function explains only what occurs in the table, so that a small comparison has a short legend.
"""

from jflt._base.containers import grouped_by
from jflt._base.parsing import Record
from jflt._base.text import listed, percent, window, with_remarks
from jflt.analysis.comparison.outcomes import FIT_ACCURACY, GENERALIZE_ACCURACY, TIMES_LONGER
from jflt.analysis.comparison.score_table import (
    MARGIN,
    STORED,
    ScoreTable,
    contradicts_theory,
    name_of,
)
from jflt.analysis.comparison.text import cells
from jflt.analysis.comparison.text.cells import MARKS, WORDS
from jflt.sweeps.scores import SCORES

# Which ability the tasks of each class test.
ABILITIES = {
    "regular": "These tasks test whether a model can keep track of finitely many states.",
    "star-free": "These tasks test whether a model can follow which symbols came, and in what "
    "order. Some need only the last few symbols, and others need one from long ago.",
    "periodic": "These tasks test whether a model can count in cycles, as for parity, where any "
    "one symbol can change every later answer.",
    "non-solvable": "These tasks test whether a model can compose permutations that no cascade of "
    "cyclic counters can follow. It is the hardest tracking of a finite state.",
    "counter": "These tasks test whether a model can count without a bound, and compare counts.",
    "context-free": "These tasks test whether a model can keep a stack, to match what is nested.",
    "context-sensitive": "These tasks test whether a model can use more memory than one stack.",
    "copying": "These tasks test whether a model can store a whole string and give it back, which "
    "takes memory that grows with the length.",
    "recall": "These tasks test whether a model can look up what followed a key earlier in the "
    "same string, so that it must retrieve by content and not by position.",
    "transduction": "These tasks test whether a model can turn one string into another.",
}
_CAUTIONS = {
    "unequal steps": "Where steps are given, the models did not train for equally many.",
    "stopped early": "Stopped early: the early stop, which looks at the test bins, ended a seed.",
    "stalled": "Stalled: a seed ended when its validation score no longer improved.",
    "diverged": "Diverged: a seed's loss stopped being finite; it counts with its selected epoch.",
    "not finite": "Not finite: the percent of strings on which an output was NaN or infinite.",
}
_NOTABLE_TRIVIAL = 0.9  # A trivial rule with this score is put into words.


def legend(table: ScoreTable) -> list[str]:
    """Returns the paragraphs that explain a cell's lines, and each mark that occurs."""
    parts = of_outcomes, of_scores, of_theory, of_proofs, of_marks
    return [text for part in parts if (text := part(table))]


def outcomes_defined(table: ScoreTable) -> list[str]:
    """Returns a sentence for each outcome that a seed can have, with its mark."""
    fit = f"{FIT_ACCURACY:.0%}"
    meanings: dict[str | None, str] = {
        "does_not_fit": f"gets under {fit} of the strings right at the training lengths",
        "fits_only": f"gets at least {fit} right there, but falls short on longer strings",
        "generalizes": f"also gets {GENERALIZE_ACCURACY:.0%} right in each test bin up to "
        f"{TIMES_LONGER} times the training length",
    }
    if any(entry["undecided"] for entry in table.entries):
        meanings[None] = "lacks the test bins that would decide its outcome"
    return [f"{MARKS[kind]} {WORDS[kind]}: the seed {text}." for kind, text in meanings.items()]


def of_outcomes(table: ScoreTable) -> str:
    """Explains the first line of a cell."""
    opening = (
        'A cell starts with the outcome of its best seed. A count such as "2 of 3" then says how '
        "many seeds generalize."
    )
    return " ".join([opening, *outcomes_defined(table)])


def of_scores(table: ScoreTable) -> str:
    """Explains the second line of a cell."""
    if table.bin_number is None:
        where = "its average over the test bins with longer strings"
    else:
        where = f"the same on bin {table.bin_number}, where 0 is the shortest"
    text = (
        f'In a pair such as "100/71", the first number is the percent {SCORES[table.score].title} '
        f"at the training lengths. The second is {where}. Both are means over the seeds. Settings "
        "and epochs are chosen on validation alone."
    )
    if any(cells.trivial_of(table, lang) for lang in table.langs):
        text += (
            ' "trivial" is the score of a rule that needs no learning, such as a constant output. '
            "It is left out if it is below 1%."
        )
    return text


def of_theory(table: ScoreTable) -> str:
    """Explains the third line of a cell, or returns "" if no cell has one."""
    if not any(entry.get("theory") for entry in table.entries):
        return ""
    return (
        '"can" and "cannot" say whether, in theory, this kind of model can do the task at every '
        "length."
    )


def of_proofs(table: ScoreTable) -> str:
    """Explains the last line of a cell, or returns "" if no cell has one."""
    if not any(entry.get("proof") for entry in table.entries):
        return ""
    text = (
        "On a regular language, jflt tries to prove that the best seed that generalizes is right "
        'at every length. The result is "proved", "refuted" by a string that it gets wrong, or '
        '"proof open" if neither was found. The command "jflt prove" tries harder.'
    )
    if any(entry["stored"] for entry in table.entries):
        text += " A stored baseline keeps no weights, so it has none of these."
    return text


def of_marks(table: ScoreTable, has_empty_cells: bool = True) -> str:
    """Explains the remaining marks. A layout that leaves out missing runs has no empty cells."""
    marks = []
    if any(entry["stored"] for entry in table.entries):
        marks.append(f"{STORED} marks a baseline, whose results come with jflt.")
    if any(entry["skipped"] for entry in table.entries):
        marks.append("n/a: the model cannot take the task.")
    if has_empty_cells and any(len(table.row(lang)) < len(table.models) for lang in table.langs):
        marks.append("An empty cell (-) has no run.")
    trained = [entry for entry in table.entries if entry["bins"]]
    if not all(table.at_training_lengths(e) and table.on_longer_bins(e) for e in trained):
        marks.append(
            "A score is - if there is no such bin, or the run was stored without this score."
        )
    if any(map(table.is_seen, table.langs)):
        marks.append("(seen): some test strings may be training strings.")
    return " ".join(marks)


def notes(table: ScoreTable) -> list[str]:
    """Returns what the reader must know of particular rows and cells."""
    found = []
    against = filter(contradicts_theory, table.entries)
    if cases := "; ".join(f"{name_of(e)} on {_names(table, [e])}" for e in against):
        found.append(
            f'"cannot!" marks a model that generalizes against theory: {cases}. '
            "Theory is about every length, so the model may still fail on longer strings. It may "
            "also lie outside the theorem's assumptions."
        )
    for lang in table.langs:
        trivial = table.trivial(lang)
        if trivial and (score := trivial.trained or trivial.longer or 0.0) >= _NOTABLE_TRIVIAL:
            found.append(
                f"On {table.short_name(lang)}, a trivial rule gets {percent(score)}%: "
                f"{trivial.rule or 'a constant output'}."
            )
    undecided = (entry for entry in table.entries if entry["undecided"])
    for same in grouped_by(undecided, lambda entry: entry["undecided"]):
        found.append(f"{MARKS[None]} On {_names(table, same)}, {same[0]['undecided']}.")
    for lang in table.langs:
        remarks = {name: table.remarks(entry) for name, entry in table.row(lang).items()}
        if remarked := [with_remarks(name, texts) for name, texts in remarks.items() if texts]:
            found.append(f"* On {table.short_name(lang)}: {', '.join(remarked)}.")
    cautions = {caution for lang in table.langs for caution in table.cautions(lang)}
    if explanations := [text for caution, text in _CAUTIONS.items() if caution in cautions]:
        found.append(" ".join(explanations))
    if shorter := ", ".join(map(table.short_name, filter(table.shows_no_longer_bin, table.langs))):
        found.append(f"On {shorter}, no bin is longer, and the second score is on all test bins.")
    if left_out := ", ".join(table.left_out_bins()):
        found.append(
            f"The means leave out these bins, which not every model was scored on: {left_out}."
        )
    return found


def about_task(table: ScoreTable, lang: str) -> list[str]:
    """Gives a task's training lengths, its best trivial rule, and theory with its sources."""
    lines = []
    if lengths := table.train_lengths(lang):
        lines.append(f"The training lengths are {window(lengths)}.")
    if (trivial := table.trivial(lang)) and trivial.trained is not None:
        rule = trivial.rule or "a constant output"
        lines.append(f"The best trivial rule gets {percent(trivial.trained)}% there: {rule}.")
    known = (entry for entry in table.row(lang).values() if entry.get("theory"))
    for same in grouped_by(known, lambda entry: (entry["theory"], entry["theory_source"])):
        models, first = ", ".join(map(name_of, same)), same[0]
        lines.append(f"In theory, {models} {first['theory']} do it. {first['theory_source']}")
    return lines


def outcomes_of(table: ScoreTable, model: str) -> list[str]:
    """Says on which tasks a model generalizes, only fits, and does not fit."""
    entries = [entry for entry in table.column(model) if not entry["skipped"]]
    phrases = {
        "generalizes": "generalizes on",
        "fits_only": "fits only the training lengths of",
        "does_not_fit": "does not fit",
        None: "has no outcome, for lack of test bins, on",
    }
    lines: list[str] = []
    for outcome, phrase in phrases.items():
        if same := [entry for entry in entries if entry["outcome"] == outcome]:
            count = f"{len(same)} of {len(entries)} tasks: " if len(entries) > 1 else ""
            lines.append(f"{'It' if lines else model} {phrase} {count}{_names(table, same)}.")
    return lines


def findings(table: ScoreTable, summary: Record) -> list[str]:
    """Says what a model's outcomes are, and for a custom model what they suggest."""
    suggested = [summary["suggestion"]] if summary.get("suggestion") else []
    return [*outcomes_of(table, summary["model"]), *suggested]


def brief_standing(table: ScoreTable, summary: Record) -> list[str]:
    """Names the tasks on which a model is ahead, behind or level, unless it has no rival."""
    phrases = {
        "ahead": "is ahead of all the other models",
        "level": f"is level with the best other model (within {100 * MARGIN:.0f} points)",
        "behind": "is behind the best other model",
    }
    return [
        f"On {_names(table, summary[key])}, its mean score {phrase}."
        for key, phrase in phrases.items()
        if summary[key]
    ]


def standing(table: ScoreTable, summary: Record) -> list[str]:
    """Puts what `ScoreTable.summary` returns into words."""
    model = summary["model"]
    if not any(summary[key] for key in ("ahead", "behind", "level")):
        return [f"{model} has no other model to be compared with."]
    ahead, behind = (
        "; ".join(_against_rival(table, record) for record in summary[key])
        for key in ("ahead", "behind")
    )
    level = _names(table, summary["level"])
    parts = {
        "ahead of all the others": ahead,
        "behind the best other model": behind,
        f"level with the best other model (within {100 * MARGIN:.0f} points)": level,
    }
    lines: list[str] = []
    for phrase, tasks in parts.items():
        if tasks:
            lines.append(f"{'It' if lines else model} is {phrase} on {tasks}.")
    return lines


def _against_rival(table: ScoreTable, record: Record) -> str:
    score, rival_score = percent(record["score"]), percent(record["rival_score"])
    text = f"{score} against {rival_score} for {record['rival']}"
    if record["seeds_overlap"]:
        text += ", but the seeds overlap"
    if record["unequal_steps"]:
        text += ", after unequal steps"
    return f"{_names(table, [record])} ({text})"


def _names(table: ScoreTable, records: list[Record]) -> str:
    """Lists the tasks of some entries or other records, each once and as its row is named."""
    return listed(dict.fromkeys(table.short_name(record["lang"]) for record in records))
