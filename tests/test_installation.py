import ast
import json
import re
import zipfile

import pytest

from tests.conftest import ROOT, TINY_FLAGS, finish, start_python

# Each may import those before it.
LAYERS = [
    *("version", "errors", "cache", "recent", "parsing", "text", "memory", "importing"),
    *("languages", "architectures", "config", "member", "data", "models", "kernels", "training"),
    *("runs", "assembly", "job", "network", "reopening", "run", "api"),
    *("sweeps", "analysis", "cli", "main"),
]


def test_a_wheel_trains_with_its_kernel_outside_the_checkout(tmp_path):
    finish(start_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT))
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    code = "import jflt.main; assert 'site' in jflt.__file__; jflt.main.main()"
    env = {"PYTHONPATH": str(tmp_path / "site"), "XLA_FLAGS": ""}  # compiled as for a user
    out, _ = finish(start_python("-c", code, *TINY_FLAGS, "--json", env=env, cwd=tmp_path))
    assert json.loads(out)["engine"] == "fused"


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    sources = [*(ROOT / "jflt").glob(f"{layer}.py"), *(ROOT / "jflt").glob(f"{layer}/*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
    names = [
        f"{n.module}.{a.name}" for n in nodes if isinstance(n, ast.ImportFrom) for a in n.names
    ]
    imported = {name.split(".")[1] for name in names if name.startswith("jflt.")}
    assert sources and imported <= set(LAYERS[: LAYERS.index(layer) + 1])


@pytest.mark.parametrize(
    "page", ["python.md", "tutorial.md", "analysis.md", "languages.md", "own-models.md"]
)
def test_the_python_in_the_docs_runs(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    code = "\n".join(blocks)
    assert "assert " in code  # each page checks what it says
    exec(code, {})
