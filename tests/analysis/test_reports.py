"""`analyze`, and its pages in a real browser."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import jflt
from jflt._base import drawing
from jflt.analysis.reports import api, run_figures, sweep_summary
from jflt.sweeps.heat_map import heat_map
from jflt.training.selection import Selection
from tests.conftest import TINY, snapshot

HOSTILE = '<img src=x onerror="document.title=1">&amp;$#^{$'


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    settings = {"lang": "shuffle-4", "pos": "learned", "seeds": "0-2", "bos": True}
    run = jflt.train(jflt.Config(**TINY | settings, out=tmp_path_factory.mktemp("run")))
    before = snapshot(run.folder)
    found = jflt.analyze(run.folder)
    assert snapshot(run.folder).items() > before.items()
    return run, found


@pytest.mark.slow
def test_the_best_member_is_examined_and_everything_is_written(analysed):
    run, found = analysed
    scores = [member["scores"]["selected"] for member in run.result["members"]]
    assert scores[found["member"]] == max(scores, key=Selection().merit)
    assert found["searched_to"] == 30  # where the learned table ends
    folder = run.folder / "analysis"
    assert json.loads((folder / "analysis.json").read_text()) | {"report": found["report"]} == found
    assert len(list(folder.glob("*.png"))) == len(list(folder.glob("*.pdf"))) == 5


@pytest.mark.slow
def test_the_command(cli, tmp_path):
    jflt.train(jflt.Config(**TINY | {"train_lengths": "2-8"}, model="lstm", seeds="0-1", out="run"))
    status, out, _ = cli("analyze", "--run=run", "--member=1", "--out=there")
    found = json.loads(Path("there/analysis.json").read_text())
    assert status == 0 and "Its earliest mistake" in out and "there/report.html" in out
    assert out.splitlines()[1].startswith("It does not fit parity")
    assert (
        found["member"] == 1 and found["counterexample"]["shortest"] and found["searched_to"] == 80
    )
    assert cli("analyze", "--run=run", "--member=2")[0] == cli("analyze", "--run=absent")[0] == 2


@pytest.mark.slow
def test_a_runs_page_stands_alone_and_keeps_symbols_as_text(analysed, browse, tmp_path):
    run, found = analysed
    found = found | {"counterexample": found["counterexample"] | {"prefix": HOSTILE}}
    with drawing.style():
        figures = api._run_figures(run, found)
        figures["errors_by_state"] = run_figures.errors_by_state(
            [{"state": HOSTILE, "error_rate": 1}]
        )
        parts = {name: getattr(run.experiment, name) for name in ("model", "task")}
        page = api._write(tmp_path / "out", "run.html", found, figures, when="", **parts)["report"]
    script = """return [
        [...document.querySelectorAll("h2")].map(h => h.textContent), document.title,
        document.querySelector("h1 + *").id, document.querySelector("#prefix").textContent,
        [...document.images].map(image => image.naturalWidth > 0)]"""
    headings = ["Learning", "Length", "Counterexample", "Attention", "Probes"]
    assert browse(page, script) == [
        headings,
        "shuffle-4: transformer",
        "verdict",
        HOSTILE,
        [True] * 5,
    ]


@pytest.mark.slow
def test_a_sweeps_page_sorts_its_tables(cli, browse):
    jflt.sweep(
        out="<b>&",
        lr="0.1,0.02,1e-9",
        **TINY | {"lang": "tomita-1,parity", "model": "lstm,transformer"},
    )
    found = json.loads(cli("analyze", "--run=<b>&", "--json", "--all_scores")[1])
    members = jflt.table("<b>&", members=True)
    (slowest,) = (effect for effect in found["effects"] if effect["value"] == 1e-9)
    assert slowest["last_bin"] == pytest.approx(
        sum(m["selected_bin1"] for m in members if m["lr"] == 1e-9) / 4
    )
    assert {effect["setting"] for effect in found["effects"]} == {"model", "lr"}
    script = """
        const heading = [...document.querySelectorAll("th")].find(h => /paper/.test(h.textContent));
        const rows = heading.closest("table").tBodies[0].rows;
        const column = () => [...rows].map(row => +row.cells[heading.cellIndex].textContent);
        const clicked = () => (heading.click(), column());
        return [document.querySelector("h1").textContent, column(), clicked(), clicked()]"""
    title, before, ascending, descending = browse(found["report"], script)
    assert title == "Sweep: <b>&" and len(set(before)) > 2
    assert ascending == sorted(before) == descending[::-1]


LONG = "regex:" + "(ab|ba|aabb)*c" * 6


@pytest.mark.slow
def test_a_sweeps_table_fits_a_window_of_1200_pixels(browse, tmp_path):
    axes = {"lang": [LONG, "parity"], "task": ["next", "classify"], "lr": "0.1,0.02", "epochs": 1}
    jflt.sweep(out=tmp_path / "s", model_args="pre_norm=true,false,log_length=true", **TINY | axes)
    script = """return [innerWidth, ...[...document.querySelectorAll(".wide, html")].map(
        box => box.scrollWidth - box.clientWidth)]"""
    width, *hidden = browse(jflt.analyze(tmp_path / "s")["report"], script)
    assert width == 1200 and len(hidden) > 2 and not any(hidden)


def figures_with_long_labels():
    models = [f"my_package.models:GatedDeltaNet{n} (a1b2c3)" for n in range(3)]
    rows = [
        {"lang": f"{LONG}{n}", "model": model, "pos": "none", "task": "classify", "bin": 0}
        | {"selected": 0.5, "score": "accuracy"}
        for n, model in itertools.product(range(3), models)
    ]
    effects = [{"setting": "model", "value": m, "first_bin": 1, "last_bin": 0} for m in models]
    tokens = [f"PUSH{n}" for n in range(28)]
    yield heat_map(rows)
    yield sweep_summary.effects_figure(effects)
    yield run_figures.errors_by_state([{"state": f"{LONG}{n}", "error_rate": 1} for n in range(9)])
    yield run_figures.attention_maps({"a/attention_weights": np.ones((2, 28, 28))}, tokens)


def test_long_labels_neither_overprint_nor_leave_the_figure():
    with drawing.style():
        for figure in figures_with_long_labels():
            figure.draw_without_rendering()
            for axis in (a for axes in figure.axes for a in (axes.xaxis, axes.yaxis)):
                boxes = [label.get_window_extent() for label in axis.get_ticklabels()]
                assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
            drawn = figure.get_tightbbox()
            assert min(drawn.p0) >= 0 and (drawn.p1 <= figure.get_size_inches()).all()


@pytest.mark.slow
def test_a_grammars_report_counts_steps_and_draws_no_depth(cli):
    Path("g.cfg").write_text("S -> 'a' S 'b' | 'c' S 'd' | 'x'")
    sizes = {"train_lengths": "1-9", "bins": "1-9", "test_size": 8, "d_model": 4}
    jflt.train(jflt.Config("g.cfg", model="lstm", steps=6, eval_every=3, out="run", **sizes))
    out = cli("analyze", "--run=run")[1]
    found = json.loads(Path("run/analysis/analysis.json").read_text())
    assert found["selected_step"] == 3 * found["selected_epoch"] and not found["errors_by_state"]
    assert f"after {found['selected_step']} steps" in out
    assert "ran no linear probe" in Path("run/analysis/report.html").read_text()
