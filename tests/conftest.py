"""What all the tests share: tiny settings, fixtures, and ways to start a process."""

import html
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from jflt import main
from jflt._base import compilation

ROOT = Path(__file__).parent.parent
STARTUP = ROOT / "tests" / "startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))

TINY = {
    "lang": "parity",
    "d_model": 4,
    "train_size": 96,
    "test_size": 24,
    "train_lengths": (2, 20),
    "bins": "2-20,21-30",
    "epochs": 3,
}
TINY_FLAGS = [f"--{name}={value}" for name, value in (TINY | {"train_lengths": "2-20"}).items()]

os.environ.setdefault("JFLT_CACHE", str(ROOT / ".pytest_cache" / "jflt"))
# Most programs here run once, and compiling them unoptimised saves a third of the time.
# So do XLA's older emitters, though XLA aborts on a flag that a later version lacks.
_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
os.environ.setdefault("XLA_FLAGS", f"--xla_backend_optimization_level=0{_EMITTERS}")
# Tracing is faster without a traceback for each operation.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_numpy_rank_promotion", "raise")
# The tests' own programs are kept on disk too.
compilation.tidy_disk_cache()
jax.config.update("jax_compilation_cache_dir", str(compilation.disk_cache_folder()))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def reference():
    """Other people's data, which is not part of the project; see BUILD.md."""
    if not os.environ.get("JFLT_REFERENCE"):
        pytest.skip("JFLT_REFERENCE is not set")
    return Path(os.environ["JFLT_REFERENCE"])


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process and in an empty folder; gives status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main.run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def compilations():
    """Lists the functions that XLA compiles, or reads from disk, during a test."""
    names = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name.removeprefix("jit(").removesuffix(")"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


def start_python(*arguments, env=None, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{STARTUP}"} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """Output and errors of a process that must end with this status."""
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def results_in(sweep):
    return {p.parent.name: json.loads(p.read_text()) for p in Path(sweep).glob("*/result.json")}


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def browse(tmp_path):
    """Opens a page in headless Chromium, and gives the value of a script that is run on it."""
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")

    def run(page, script):
        probe = (
            "<script>onload = () => document.body.innerText = JSON.stringify((() => "
            f"{{{script}}})())</script>"
        )
        (tmp_path / "alone.html").write_text(Path(page).read_text() + probe)
        flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
        flags += [
            "--window-size=1200,800",
            "--disable-quic",
            "--disable-component-update",
            "--disable-sync",
        ]
        flags += [
            f"--user-data-dir={tmp_path / 'profile'}",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        command = [chromium, *flags, "--dump-dom", (tmp_path / "alone.html").as_uri()]
        dom = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=120
        ).stdout
        return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))

    return run
