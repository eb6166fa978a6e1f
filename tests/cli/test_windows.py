"""jflt starts and trains without the calls that only Unix has."""

import json

import pytest

from tests.conftest import TINY_FLAGS, finish, start_python


def start_like_windows(*arguments):
    return start_python("-m", "tests.like_windows", *arguments)


@pytest.mark.slow
def test_a_run_trains_through_xla_and_is_stored(tmp_path):
    flags = [*TINY_FLAGS, "--model=rnn", f"--out={tmp_path / 'run'}", "--json"]
    out, _ = finish(start_like_windows(*flags))
    assert json.loads(out)["engine"] == "xla"
    assert (tmp_path / "run" / "result.json").exists()


@pytest.mark.slow
def test_a_closed_pipe_ends_a_command_quietly():
    process = start_like_windows("sample", "--lang=parity", "--count=2000")
    process.stdout.close()
    with process.stderr:
        assert "Traceback" not in process.stderr.read()
    assert process.wait() == 141


@pytest.mark.slow
def test_redirected_output_may_have_any_symbol():
    out, _ = finish(start_like_windows("sample", "--lang=regex:語+", "--count=3"))
    assert "語" in out
