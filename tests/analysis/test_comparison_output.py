"""What a comparison shows: the terminal's table, the figures, Markdown, LaTeX and the report."""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.colors import to_rgb

from jflt._base import drawing
from jflt.analysis.comparison import figure, output, overview
from jflt.analysis.comparison.entries import CLASSES, skipped_entry
from jflt.analysis.comparison.score_table import ScoreTable
from jflt.analysis.comparison.text import captions, cells, latex, terminal
from jflt.cli.comparisons import _print_comparison
from tests.analysis.made_entries import made_entry

HOSTILE = '<img src=x onerror="document.title=1">&$#^{\\_ε'
GOOD, FITTING, BAD = (1, 1, 1, 1), (1, 0.3, 0, 0), (0.946, 0, 0, 0)
MODELS = [
    "my_module:MyGRU",
    *("transformer", "transformer (relative)", "lstm", "ssm", "stack-rnn", "mamba2"),
    *("deltanet (negative_eigenvalues, products=2)", "gated-deltanet"),
]
TASKS = {
    "star-free": ["tomita-4", "dyck-2-3", "flip-flop"],
    "periodic": ["parity", "z-5", "s-3"],
    "non-solvable": ["a-5-two-generators"],
    "counter": ["shuffle-2", "majority"],
    "context-free": ["dyck-2", "chomsky-reverse-string"],
    "copying": ["huang-unique-copy", "huang-repeat-copy"],
    "recall": ["mqar (pairs=8, vocabulary=64)"],
}


def table_of(*entries, score="accuracy", in_suite=False):
    return ScoreTable(entries, score, None, in_suite)


def full_table(models):
    """Fourteen tasks, with cells that are as wide as they can be."""
    return table_of(
        *(
            made_entry(lang, model, GOOD, GOOD, GOOD, stored=bool(number), theory="cannot")
            | {"class": kind}
            for kind, langs in TASKS.items()
            for lang in langs
            for number, model in enumerate(models)
        )
    )


@pytest.fixture(scope="module")
def small():
    source = "Someone (2020), Theorem 1."
    entries = [
        made_entry("majority", "a", GOOD, GOOD, FITTING, theory="cannot", theory_source=source),
        made_entry("majority", "b", FITTING, BAD, BAD, theory="can", theory_source=source),
        made_entry("majority", "c", BAD, BAD, BAD),
        skipped_entry("majority", "counter", "d", "It has no room."),
    ]
    for test_bin in entries[0]["bins"]:
        test_bin |= {"trivial": 1.0, "trivial_rule": "a member if most symbols are 1"}
    return table_of(*entries)


def test_a_cell_on_a_regular_language_has_its_proof_and_a_baseline_has_none(small):
    evidence = {"counterexample": {"length": 31_000}}
    table = table_of(
        made_entry("parity", "a", GOOD, proof="proved"),
        made_entry("parity", "b", GOOD, proof="refuted", evidence=evidence),
        made_entry("parity", "c", GOOD, proof="open", evidence={"obstacle": None}),
        made_entry("parity", "d", GOOD, stored=True),
    )
    for short, refuted in ((False, "refuted at 31,000"), (True, "refuted")):
        lines = [cells.cell_of(table, "parity", name, short).lines[2:] for name in table.models]
        assert lines == [["proved"], [refuted], ["proof open"], []]
    for write in (output.markdown, latex.tables_of):
        text = " ".join(write(table).split())
        assert text.count("proved") == 2 and "A stored baseline keeps no weights" in text
        assert "proved" not in write(small)
    a, proved, b, refuted, c, still_open, d, blank = terminal.text_of(table).splitlines()[3:11]
    assert [row[0] for row in (a, b, c, d)] == list("abcd") and not blank
    assert "is proved" in proved and "length 31,000" in refuted and "neither" in still_open


def test_a_cell_has_the_count_the_two_accuracies_and_theory(small):
    lines = [cells.cell_of(small, "majority", model, short=True).lines for model in "abcd"]
    # On the longer bins, the seeds of `a` have the means 1, 1 and 0.1. No 94.6 is shown as 95.
    assert lines == [
        ["● 2 of 3", "100/70", "cannot!"],
        ["○ 0 of 3", "96/3", "can"],
        ["\N{MULTIPLICATION SIGN} 0 of 3", "94/0"],
        ["n/a"],
    ]
    text = " ".join(terminal.text_of(small).split())
    assert "at 2-40 longer theory" in text and "a ● generalizes 2 of 3 100.0 70.0 cannot!" in text
    assert "d n/a the best trivial rule 100.0 100.0" in text
    assert "a trivial rule gets 100.0%: a member if most symbols are 1." in text
    assert "against theory: a on majority." in text and not re.search(r"\[\d+, \d+\]", text)
    assert captions.outcomes_of(small, "b") == ["b fits only the training lengths of majority."]


def test_outcomes_go_by_exact_match_whatever_score_is_shown():
    entry = made_entry("x", "a", BAD)
    for test_bin in entry["bins"]:
        test_bin["token_accuracy"] = {"mean": 0.99, "samples": [0.99]}
    cell = cells.cell_of(table_of(entry, score="token_accuracy"), "x", "a")
    assert cell.lines == ["\N{MULTIPLICATION SIGN} 0 of 1", "99.0/99.0"]


def test_an_undecided_cell_says_what_is_lacking():
    table = table_of(
        made_entry("x", "a", GOOD, BAD, bins=["2-40"]), made_entry("y", "a", GOOD, bins=["41-80"])
    )
    assert cells.cell_of(table, "x", "a").lines == ["? 1 of 2 fit", "97.3/-"]
    assert cells.cell_of(table, "y", "a").lines == ["? 1 seed", "-/100.0"]
    short, outside = captions.notes(table)
    assert "end at length 40, and would have to reach 120" in short and "lengths 2-40" in outside
    shorter = table_of(made_entry("z", "a", GOOD, bins=["1-40"]))
    assert "On z, no bin is longer" in captions.notes(shorter)[-1]


def test_unequal_steps_are_remarked_on_only_outside_a_suite():
    entries = [made_entry("x", "a", GOOD), made_entry("x", "b", BAD, steps=[9000])]
    assert "* On x: a (500 steps), b (9,000 steps)." in captions.notes(table_of(*entries))
    assert not captions.notes(table_of(*entries, in_suite=True))
    assert [row[4] for row in cells.seeds_of(table_of(*entries), "x")[1]] == [500, 9000]


def test_a_model_is_ahead_only_of_all_and_by_a_margin():
    scores = {"a": [(1, 0.9), (0.5, 0.6), (0, 0)], "b": [(0.2, 0.9), (0, 0), (0.8, 0.8)]}
    scores["c"] = [(1, 1), (0.96, 0.96), (0, 0)]
    entries = (
        made_entry(lang, model, *([score] * 4 for score in seeds))
        for lang in scores
        for model, seeds in zip("xyz", scores[lang], strict=True)
    )
    table = table_of(*entries)
    summary = table.summary("x")
    assert captions.standing(table, summary) == [
        "x is ahead of all the others on a (95.0 against 55.0 for y).",
        "It is behind the best other model on b (55.0 against 80.0 for z, but the seeds overlap).",
        "It is level with the best other model (within 5 points) on c.",
    ]
    assert captions.brief_standing(table, summary) == [
        "On a, its mean score is ahead of all the other models.",
        "On c, its mean score is level with the best other model (within 5 points).",
        "On b, its mean score is behind the best other model.",
    ]


@pytest.mark.parametrize("count", [1, 4, 9, 30])
def test_the_terminal_needs_only_100_columns(count):
    models = [*MODELS, *(f"package.models:{'Long' * 25}{n}" for n in range(21))][:count]
    text = terminal.text_of(full_table(models))
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("Task: ") == 14 and text.count(" 3 of 3 ") == 14 * count


def test_the_terminal_cuts_no_word_of_a_models_name():
    words = terminal.text_of(full_table(MODELS)).replace("†", "").split()
    assert all(words.count(word) >= 14 for model in MODELS for word in model.split())


def test_rows_and_sentences_leave_out_parameters_that_tell_no_rows_apart():
    lang = "mqar (vocabulary=32)"
    table = table_of(made_entry(lang, "a", GOOD, theory="cannot"), made_entry(lang, "b", BAD))
    summary = table.summary("a")
    texts = [terminal.text_of(table), latex.tables_of(table), output.markdown(table)]
    for sentences in (captions.findings, captions.standing, captions.brief_standing):
        texts.append(" ".join(sentences(table, summary)))
    assert all("mqar" in text and "vocabulary" not in text for text in texts)


def test_bold_goes_by_the_digits_that_are_shown():
    scores = {"a": 0.992, "b": 0.999}
    table = table_of(*(made_entry("x", model, [0.5, *[s] * 3]) for model, s in scores.items()))
    assert re.findall(r"\*\*(.*?)\*\*", output.markdown(table)) == ["50.0/99.9"]
    assert re.findall(r"\\textbf\{(.*?)\}", latex.tables_of(table)) == ["50/99", "50/99"]


def test_a_terminal_without_unicode_gets_plain_marks(small, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    found = {"rows": small.entries, "score": "accuracy", "bin": None, "suite": None, "files": []}
    _print_comparison(output.Comparison(found, summary=[small.summary("a")]))
    assert re.search(rb"(?s)a +# generalizes.*b +o fits.*c +x does", sys.stdout.buffer.getvalue())


def test_the_best_of_a_row_is_bold_even_across_several_tables():
    seeds = {"a": [GOOD, BAD], "b": [GOOD, GOOD], "c": [BAD, BAD], "d": [BAD, BAD]}
    seeds["e"] = [(1, 1, 1, 0.4)] * 2
    table = table_of(
        *(made_entry("x", model, *own) for model, own in seeds.items()),
        *(made_entry("unsolved", model, BAD) for model in seeds),
    )
    text = latex.tables_of(table)
    assert re.findall(r"\\textbf\{(.*?)\}", text) == [*[r"$\bullet$ 2 of 2"] * 2, "100/100"]
    assert "The best of all 5 models, here or in another table, is in bold." in text
    assert not re.search(r"\\(tiny|scriptsize|footnotesize|small|resizebox)", text)
    bold = re.findall(r"\*\*(.*?)\*\*", output.markdown(table))
    assert bold == ["● 2 of 2", "100.0/100.0", "● 2 of 2"]


def test_the_figure_shades_the_training_lengths_of_each_task():
    table = table_of(
        made_entry("x", "a", GOOD),
        made_entry("y", "a", GOOD, train_lengths=(5, 10), bins=("5-10", "11-30")),
    )
    for axes, lengths in zip(figure.length_curves(table).axes, [(2, 40), (5, 10)], strict=True):
        (shade,) = axes.patches
        assert list(shade.get_bbox().intervalx) == pytest.approx(lengths, rel=0.06)
        assert axes.get_xlim()[0] < 0.7 * lengths[1]


def test_a_figure_keeps_the_first_models_colour_and_needs_no_footnote():
    entries = [made_entry("x", model, GOOD, stored=True) for model in MODELS[1:]]
    table = table_of(made_entry("x", "lstm", GOOD), *entries)
    (legend,) = figure.length_curves(table).legends
    first, *others = ((line.get_color(), line.get_linestyle()) for line in legend.get_lines()[:9])
    assert len(set(others)) == 8 and first[0] not in dict(others)
    assert [text.get_text() for text in legend.texts if "†" in text.get_text()] == ["lstm†"]


@pytest.mark.slow
def test_the_report_shows_nine_models_without_scrolling(tmp_path, browse):
    entries = (made_entry("x", model, GOOD, theory="cannot") for model in MODELS)
    output.write(table_of(*entries), tmp_path, None, [], {})
    script = """const box = document.querySelector(".standings").parentElement;
        box.style.width = "1050px";
        return box.scrollWidth - box.clientWidth"""
    assert browse(tmp_path / "report.html", script) == 0


def test_the_overview_tells_outcomes_apart_in_greyscale(small):
    (axes,) = overview.outcome_grid(small).axes
    assert [text.get_text() for text in axes.texts][:4] == ["2/3!", "○", "\xd7", "n/a"]
    colours = [to_rgb(patch.get_facecolor()) for patch in axes.patches if patch.get_fill()]
    dark, middle, light = (0.299 * r + 0.587 * g + 0.114 * b for r, g, b in colours)
    assert dark + 0.25 < middle < light - 0.25


@pytest.mark.slow
def test_the_labels_of_thirty_models_stay_inside_the_overview_and_apart():
    with drawing.style():
        drawn = overview.outcome_grid(full_table([*MODELS, *(f"model-{n}" for n in range(21))]))
        drawn.draw_without_rendering()
        content, page = drawn.get_tightbbox(), drawn.bbox_inches
        labels = [label.get_window_extent() for label in drawn.axes[0].get_yticklabels()]
    assert all(page.contains(*corner) for corner in content.corners())
    assert [box.count_overlaps(labels) for box in labels] == [1] * 30


def test_each_class_says_which_ability_it_tests():
    assert {*CLASSES, *TASKS} <= captions.ABILITIES.keys()


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """The files of twenty models with long names, on two tasks."""
    models = [
        HOSTILE,
        *(f"my_package.models:AVeryLongName{n} (width=64, {'x' * 30})" for n in range(19)),
    ]
    example = {"prefix": HOSTILE, "length": 3, "predicted": [HOSTILE], "expected": []}
    evidence = {"why": None, "counterexample": example, "certificate": None, "obstacle": None}
    fields = {"evidence": evidence, "theory": "cannot", "theory_source": HOSTILE}
    entries = (
        made_entry(lang, model, GOOD, [n / 20] * 4, **fields)
        for lang in (HOSTILE, "regex:" + "(ab|ba)*" * 12)
        for n, model in enumerate(models)
    )
    suite = {"name": "mine", "version": 1, "size": None, "rule": None}
    out = tmp_path_factory.mktemp("out")
    output.write(table_of(*entries), out, suite | {"abilities": {HOSTILE: HOSTILE}}, [], {})
    return out


@pytest.mark.slow
def test_twenty_models_with_long_names_fit_the_page_and_stay_text(crowded, browse):
    found = browse(
        crowded / "report.html",
        """const all = (s) => [...document.querySelectorAll(s)];
        return {title: document.title, images: all("img").map(i => i.naturalWidth > 0),
            overflow: document.documentElement.scrollWidth > innerWidth,
            first: document.querySelector("h1 + section").innerText,
            models: all(".standings thead td").length - all(".standings").length,
            kind: all(".standings .class")[0].textContent, task: all(".task")[0].textContent,
            examples: all("dd code:first-child").map(c => c.textContent)}""",
    )
    assert found["title"] == 'Comparison on the suite "mine" (version 1)'
    assert (found["images"], found["overflow"], found["models"]) == ([True, True], False, 20)
    assert found["first"].startswith(f"{HOSTILE} generalizes on 2 of 2 tasks")
    assert captions.ABILITIES["counter"] in found["kind"]
    assert f"{HOSTILE}: {HOSTILE}" in found["task"] and f"do it. {HOSTILE}" in found["task"]
    assert found["examples"] == [HOSTILE] * 40


@pytest.mark.slow
@pytest.mark.parametrize("size", ["crowded", "realistic"])
def test_the_latex_compiles_without_a_package_and_fits_its_pages(size, request, tmp_path):
    program = shutil.which("pdflatex") or pytest.skip("pdflatex is not installed")
    if size == "crowded":
        text = Path(request.getfixturevalue("crowded"), "table.tex").read_text()
    else:
        text = latex.tables_of(full_table([*MODELS, *(f"model-{n}" for n in range(21))]))
    page = rf"\documentclass{{article}}\begin{{document}}{text}\end{{document}}"
    (tmp_path / "page.tex").write_text(page)
    command = [program, "-halt-on-error", "-no-shell-escape", "page.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log and "Float too large" not in log


def test_a_figure_leaves_out_only_the_parameters_that_tell_no_rows_apart():
    langs = ["mqar (pairs=4)", "dyck-2 (classify)", "dyck-2", "regex:a (b|c)"]
    entry = made_entry("parity", "lstm", GOOD)
    table = ScoreTable([entry | {"lang": lang} for lang in langs], "accuracy", None)
    assert [table.short_name(lang) for lang in langs] == ["mqar", *langs[1:]]
