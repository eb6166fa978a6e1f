"""What was written against a release, or stored with one, goes on working."""

import json
import shutil

import pytest

from tests import surface
from tests.conftest import ROOT, finish, start_python

FIXTURES = ROOT / "tests" / "fixtures"
RELEASES = sorted(FIXTURES.glob("surface-*.json"))


@pytest.fixture(scope="module")
def today():
    return json.loads(json.dumps(surface.record()))


def losses(then, now, where=""):
    """What `then` has and `now` lacks or has changed. Additions are no loss."""
    if not isinstance(then, dict) or not isinstance(now, dict):
        return [] if then == now else [f"{where}: {then} became {now}"]
    return [loss for key in then for loss in losses(then[key], now.get(key), f"{where} {key}")]


def test_nothing_of_a_releases_surface_is_lost(today):
    assert RELEASES
    for path in RELEASES:
        released = json.loads(path.read_text())
        # Now the task decides the loss. The section "runs" shows that it is mse where it was.
        released["python"]["Config"]["loss"][-1] = "None"
        for section in released:
            if "module under" not in section or section.endswith(surface.versions()):
                assert losses(released[section], today[section], section) == []
        for name, parameters in released["python"].items():
            added = [kind for key, kind in today["python"][name].items() if key not in parameters]
            assert not any("_empty" in default for *_, default in added), name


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
