import json
import re
import zipfile

import pytest

from tests.conftest import ROOT, TINY_FLAGS, finish, start_python


def test_a_wheel_trains_with_its_kernel_outside_the_checkout(tmp_path):
    finish(start_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT))
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    code = "import jflt.main; assert 'site' in jflt.__file__; jflt.main.main()"
    env = {"PYTHONPATH": str(tmp_path / "site"), "XLA_FLAGS": ""}  # compiled as for a user
    out, _ = finish(start_python("-c", code, *TINY_FLAGS, "--json", env=env, cwd=tmp_path))
    assert json.loads(out)["engine"] == "fused"


@pytest.mark.parametrize(
    "page",
    [
        "python.md",
        "tutorial.md",
        "analysis.md",
        "languages.md",
        "grammars.md",
        "own-models.md",
        "transductions.md",
        "tasks.md",
        "run-folders.md",
    ],
)
def test_the_python_in_the_docs_runs(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    code = "\n".join(blocks)
    assert "assert " in code  # each page checks what it says
    exec(code, {})
