"""The page on speed and its data files against the stored measurements. Nothing is timed."""

import csv
import io
import json
import re

from experiments import records
from experiments.benchmark import __main__ as command
from experiments.benchmark import report
from experiments.benchmark.measured import Measured
from tests.conftest import ROOT
from tests.experiments.generated import assert_are_current


def test_the_page_and_its_files_follow_from_the_results():
    assert_are_current(report.texts(report.load()))


def test_the_page_links_to_each_data_file_and_none_is_left_over():
    texts = report.texts(report.load())
    linked = set(re.findall(r"\]\((data/[^)]+)\)", texts.pop("benchmark.md")))
    stored = {f"data/{path.name}" for path in (records.DOCS / "results/data").glob("speed-*")}
    assert linked == set(texts) == stored


def test_every_column_of_a_data_file_has_values():
    for name, text in report.texts(report.load()).items():
        if name.endswith(".csv"):
            for heading, *cells in zip(*csv.reader(io.StringIO(text)), strict=True):
                assert any(cells), (name, heading)


def test_the_readme_quotes_the_gains_that_open_the_page():
    (paragraph,) = (p for p in (ROOT / "README.md").read_text().split("\n\n") if "[Speed.]" in p)
    gains = report.headline(report.tables_of(report.load()))
    assert list(map(int, re.findall(r"(\d+)\s+times", paragraph))) == list(gains.values())


def test_measuring_one_part_updates_the_page_and_keeps_the_others(tmp_path, monkeypatch):
    before = report.load()
    width = report.load()["width"]
    width["tables"]["width"][2]["gain over PyTorch"] = "17.9x"
    stored = tmp_path / "benchmark.json"
    stored.write_text(report.STORED.read_text())
    monkeypatch.setattr(report, "STORED", stored)
    monkeypatch.setattr(records, "DOCS", tmp_path)
    monkeypatch.setattr(command, "machine", lambda: "another machine")
    measured = {"width": Measured(width["tables"], **width["facts"])}
    monkeypatch.setattr(command, "_measure_in_a_process", measured.get)
    monkeypatch.setattr("sys.argv", ["benchmark", "--only=width"])
    command.main()

    page = (tmp_path / "results/benchmark.md").read_text()
    assert "to 17 times at width 64" in page and "another machine" in page
    assert ",17.9," in (tmp_path / "results/data/speed-width.csv").read_text()
    assert (tmp_path / "figures/speed.png").exists()
    width["machine"] = "another machine"
    assert json.loads(stored.read_text()) == {"format": 2} | before | {"width": width}


def test_the_page_is_written_for_a_machine_with_a_gpu_and_without_avx2():
    parts = report.load()
    parts["avx2"]["tables"] = {"avx2": [], "avx2_small": []}
    rows = [{"model": "lstm", "PyTorch": "1,200", "16": "48,000", "gain at 16": "40.0x"}]
    parts["accelerator"] |= {"facts": {"device": "some GPU"}, "tables": {"gpu": rows}}
    page = report.texts(parts)["benchmark.md"]
    assert "on some GPU" in page and "| lstm | 1,200 | 48,000 | 40.0x |" in page
    assert "has no AVX2" in page
