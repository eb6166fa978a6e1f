"""An edit to the user's code makes a new run, and nothing else does."""

import importlib
import json
import shutil
import sys
import textwrap
from pathlib import Path

import flax
import pytest

import jflt
from tests.conftest import ROOT

SIZES = {"train_size": 32, "test_size": 8, "train_lengths": "2-8", "bins": "2-8"}
MODEL = """
import flax.linen as nn
{top}

class Mine(nn.Module):
    def __call__(self, tokens, lengths, *, train):
        {body}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files, and forgets the modules that were loaded from them, as a new process would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        loaded = [
            name
            for name, module in list(sys.modules.items())
            for key in ("__file__", "__path__")
            if str(tmp_path) in str(getattr(module, "__dict__", {}).get(key))
        ]
        for name in loaded:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    yield write
    write({})


def fingerprint(model="mine:Mine"):
    return jflt.Config("parity", model=model).model.fingerprint


def as_script(source):
    space = {"__name__": "__main__"}
    exec(source, space)
    return space["Mine"]


@pytest.mark.parametrize("is_script", [False, True])
@pytest.mark.parametrize(
    ("top", "body", "helper"),
    [
        ("", "from helper import f; return f(tokens)", "helper.py"),
        ("", "from space import helper; return helper.f(tokens)", "space/helper.py"),
        ("import space.helper", "return space.helper.f(tokens)", "space/helper.py"),
        ("import helper", "return getattr(helper, 'f')(tokens)", "helper.py"),
        ("import importlib", "return importlib.import_module('helper').f(tokens)", "helper.py"),
    ],
)
def test_an_edit_to_a_helper_counts_however_it_is_reached(write, is_script, top, body, helper):
    source, found = MODEL.format(top=top, body=body), []
    for text in ("x + 1", "x  +  1  # The same.", "x + 2"):
        write({"mine.py": source, helper: f"def f(x):\n    return {text}"})
        found.append(fingerprint(as_script(source) if is_script else "mine:Mine"))
    assert found[0] == found[1] != found[2]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_an_edit_to_a_torchscript_helper_counts_in_the_training_script_too(write):
    pytest.importorskip("torch")
    found = []
    for factor in (2, 2, 3):
        top = f"import jflt, torch\njflt.train\n@torch.jit.script\ndef f(x): return x * {factor}"
        write({"mine.py": MODEL.format(top=top, body="return f(tokens)")})
        found.append(fingerprint())
    assert found[0] == found[1] != found[2]


def test_a_value_that_is_set_in_a_module_imported_late_counts(write):
    body = "import options; return options.SCALE"
    write({"mine.py": MODEL.format(top="", body=body), "options.py": "SCALE = 1"})
    before = fingerprint()
    importlib.import_module("options").SCALE = 2
    assert fingerprint() != before


def test_what_else_the_process_has_loaded_or_run_does_not_count(write):
    files = {
        "mine.py": MODEL.format(top="", body="from kit import late; return late.f(tokens)"),
        "kit/__init__.py": "",
        "kit/late.py": "def f(x):\n    from . import later\n    return later.ONE",
        "kit/later.py": "ONE = 1",
        "plots.py": "",
    }
    write(files)
    first = fingerprint()
    write({"plots.py": "import kit.later, mine"})
    importlib.import_module("plots").mine.Mine()(0, 0, train=False)
    assert fingerprint() == first
    write({"kit/later.py": "ONE = 2"})
    assert fingerprint() != first


def test_a_script_may_change_its_epochs_and_may_be_imported(write):
    script = MODEL.format(top="import jflt", body="return 1") + "def main(): jflt.train(epochs={})"
    write({"mine.py": script.format(1)})
    assert fingerprint() == fingerprint(as_script(script.format(2)))


@pytest.mark.parametrize("layout", ["target", "editable", "own project"])
def test_a_library_outside_site_packages_is_not_the_users_code(
    write, tmp_path, monkeypatch, layout
):
    project = tmp_path if layout == "own project" else tmp_path / "elsewhere"
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    records = {"site/kit-1.dist-info/direct_url.json": json.dumps(origin)}
    if layout == "target":
        records = {"elsewhere/kit-1.dist-info/RECORD": "kit/__init__.py,,"}
    write(records | {"mine.py": MODEL.format(top="import kit", body="return kit.f(tokens)")})
    for folder in ("site", "elsewhere"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    found = set()
    for factor in (2, 3):
        write({"elsewhere/kit/__init__.py": f"def f(x): return x * {factor}"})
        found.add(fingerprint())
    assert len(found) == (2 if layout == "own project" else 1)


def test_a_languages_code_counts_beyond_its_trial():
    def machine(letter):
        return jflt.machine("ab", 0, lambda *_: 0, lambda _: True, sample=lambda *_: letter)

    def transduction(length):
        return jflt.transduction("ab", "ab", lambda t: t if len(t) == length else t[::-1])

    assert machine("a") == machine("a") != machine("b")
    assert transduction(300) == transduction(300) != transduction(301)


def test_a_language_may_hold_a_long_chain_of_objects():
    def chained(end):
        chain = end
        for _ in range(3000):
            chain = [chain]
        return jflt.machine("a", 0, lambda *_: 0, lambda _: bool(chain)).fingerprint

    assert chained(1) == chained(1) != chained(2)


def test_an_edited_transduction_opens_its_run_only_if_it_gives_the_stored_losses(tmp_path):
    def task(odd_ones=None):
        return jflt.transduction("ab", "ab", lambda t: "a" * 20 if t in (odd_ones or ()) else t)

    sizes = SIZES | {"train_lengths": "20-20", "bins": "20-20", "epochs": 1, "d_model": 2}
    config = {"model": "rnn", "answer": "slots", "engine": "xla", "out": tmp_path} | sizes
    run = jflt.train(jflt.Config(task(), **config))
    with pytest.raises(jflt.UsageError, match="holds a different run"):
        jflt.train(jflt.Config(task(()), **config))
    assert jflt.restore(tmp_path, engine="xla", lang=task(())).evaluate() == run.evaluate()
    tested = {run.language.symbols(word) for word in run.splits.tests[0].words}
    with pytest.raises(jflt.UsageError, match="the code of transduction is not what trained"):
        jflt.restore(tmp_path, engine="xla", lang=task(tested))


@pytest.fixture
def stored(write, tmp_path):
    """A sweep in format 1, beside the code of its model and its language."""
    shutil.copytree(ROOT / "tests/fixtures/custom-code-1", tmp_path, dirs_exist_ok=True)
    write({})
    (folder,) = Path("sweep").glob("machine-*")
    versions = json.loads((folder / "config.json").read_text())["versions"]
    if (versions["python"][:4], versions["flax"]) != (sys.version[:4], flax.__version__):
        pytest.skip("A model's fingerprint depends on the versions of Python and Flax.")
    return folder


STORED = {"lang": "stored_languages:even", "model": "stored_models:Late"} | SIZES


def test_a_sweep_in_format_1_opens_and_goes_on_with_unchanged_code(stored):
    (before,) = jflt.restore(stored).result["members"]
    assert jflt.restore(stored, model=STORED["model"]).predict(["ab"])[0].shape[0] == 2
    report = jflt.sweep(out="sweep", epochs=2, **STORED)
    statuses = [(point["name"], point["status"]) for point in report["points"]]
    assert statuses == [(stored.name, "done")]
    (after,) = jflt.train(jflt.Config(out=stored, epochs=3, **STORED)).result["members"]
    assert after["epochs"] == 3 and after["train_loss"][:1] == before["train_loss"]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("stored_helper.py", "(x > 0)", "0"), ("stored_languages.py", '"ab", k', '"abb", k')],
)
def test_a_sweep_in_format_1_is_not_served_for_edited_code(stored, write, file, old, new):
    write({file: Path(file).read_text().replace(old, new)})
    (point,) = jflt.sweep(out="sweep", epochs=1, dry_run=True, **STORED)["points"]
    assert point["name"] != stored.name
    with pytest.raises(jflt.UsageError, match="holds a different run"):
        jflt.train(jflt.Config(out=stored, epochs=1, **STORED))
