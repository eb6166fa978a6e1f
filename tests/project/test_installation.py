"""The wheel holds all that jflt needs."""

import json
import zipfile

import pytest

from tests.conftest import ROOT, TINY_FLAGS, finish, start_python

pytestmark = pytest.mark.slow


def test_a_wheel_trains_with_its_kernel_outside_the_checkout(tmp_path):
    finish(start_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT))
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    code = "import jflt.main; assert 'site' in jflt.__file__; jflt.main.main()"
    env = {"PYTHONPATH": str(tmp_path / "site"), "XLA_FLAGS": ""}  # compiled as for a user
    out, _ = finish(start_python("-c", code, *TINY_FLAGS, "--json", env=env, cwd=tmp_path))
    assert json.loads(out)["engine"] == "fused"
