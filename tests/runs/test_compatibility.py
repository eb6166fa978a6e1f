"""What a release stored opens, and goes on training, in the folder where it was left."""

import dataclasses
import json
import shutil

import pytest

import jflt
from jflt.runs.experiment import resolve
from jflt.runs.identity import folder_name
from tests.conftest import ROOT, finish, start_python

pytestmark = pytest.mark.slow

FIXTURES = ROOT / "tests" / "fixtures"


def test_a_command_finds_the_folder_that_the_first_release_gave_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released = json.loads((FIXTURES / "folder-names-1.json").read_text())
    for case in released["names"]:
        config = jflt.Config(**{"lang": "parity"} | case["settings"])
        assert folder_name(resolve(config)) == case["folder"], case["settings"]

    run = jflt.train(dataclasses.replace(config, epochs=1))
    header = json.loads((run.folder / "config.json").read_text())
    assert run.folder.name == case["folder"]
    for key, then in released["header of the last"].items():
        now = {name: header[key][name] for name in then} if key == "config" else header[key]
        assert now == then, key


NEW_SETTINGS = """
    new_data: int = _setting(3, "data", parsing.integer, "a later setting")
    new_model: tuple = _setting((1, 2), "model", parsing.window, "another")
    new_recipe: float | None = _setting(None, "recipe", parsing.number, "and a third")
"""


def test_every_stored_folder_works_after_settings_are_added(tmp_path):
    """A copy of the package gains a setting in each group, by the one line that this takes."""
    config = shutil.copytree(ROOT / "jflt", tmp_path / "jflt") / "runs" / "config.py"
    last = "\n    def __post_init__"
    config.write_text(config.read_text().replace(last, NEW_SETTINGS + last))
    stored = shutil.copytree(FIXTURES / "format-1", tmp_path / "stored")
    names = sorted(path.name for path in stored.iterdir())
    out, _ = finish(start_python("-m", "tests.stored_folders", stored, cwd=tmp_path))
    assert out.split() == ["3", *names]


def test_folders_of_format_2_open_whole_and_train_on(tmp_path):
    stored = shutil.copytree(FIXTURES / "format-2", tmp_path / "stored")
    headers = sorted(stored.rglob("config.json"))
    assert len(headers) == 3 and len(jflt.table(stored / "sweep")) == 2
    for header in headers:
        run = jflt.restore(header.parent)
        (member,) = json.loads(header.with_name("result.json").read_text())["members"]
        assert run.result["members"] == [member]
        (scored,) = run.evaluate()
        assert scored["loss"] == pytest.approx(
            member["scores"]["selected"]["bin0"]["loss"], rel=1e-4
        )

        unit = "steps" if run.config.steps else "epochs"
        longer = jflt.train(dataclasses.replace(run.config, **{unit: member[unit] + 1}))
        assert longer.result["members"][0][unit] == member[unit] + 1
        assert longer.result["splits"] == run.result["splits"]
