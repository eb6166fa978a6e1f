"""The commands as they are typed: what they print, how flags are read, and how mistakes end."""

import io
import json
import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import jflt
from jflt._base.text import percent
from jflt.cli.flags import parse
from jflt.main import COMMANDS
from tests.conftest import TINY, TINY_FLAGS, finish, snapshot, start_python


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    settings = {"lang": "shuffle-2", "pos": "learned", "out": tmp_path_factory.mktemp("run")}
    return jflt.train(jflt.Config(**TINY | settings)).folder


def test_train_prints_a_table_and_then_the_same_again(cli):
    status, out, err = cli(*TINY_FLAGS, "--pos=COS")
    (folder,) = Path("runs").iterdir()
    assert status == 0 and "3/3 epochs" in err and "\x1b" not in err
    assert all(text in out for text in ("2-20", "21-30", "strings right (%)", "fused", str(folder)))
    assert cli("train", *TINY_FLAGS, "--pos", "cos") == (0, out, "")


def test_json_is_the_stored_result(cli):
    _, out, _ = cli(*TINY_FLAGS, "--json", "--out=here", "--seeds=0-1", "--lr=0.01,0.001")
    result = json.loads(out)
    assert result == json.loads(Path("here/result.json").read_text())
    assert (result["format"], result["engine"], result["config"]["lang"]) == (2, "fused", "parity")
    assert [(m["seed"], m["lr"]) for m in result["members"]] == [
        (0, 0.01),
        (0, 0.001),
        (1, 0.01),
        (1, 0.001),
    ]
    assert (
        result["splits"][2].items()
        >= {"name": "bin0", "role": "test", "lengths": [2, 20], "strings": 24}.items()
    )


def test_overlapping_splits_are_reported(cli):
    _, out, _ = cli(*TINY_FLAGS, "--lang=anbn")
    assert "Not disjoint: 10 of the 10 strings of the test bin" in out and "only 10 distinct" in out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flag_files(cli, encoding):
    Path("base").write_text("\r\n".join(["# comment", "", *TINY_FLAGS, "--bos"]), encoding)
    Path("mine").write_text("--flagfile=base\n  --epochs=1  \n--seeds=4", encoding)
    config = json.loads(cli("--flagfile=mine", "--json", "--nobos")[1])["config"]
    assert (config["epochs"], config["seeds"], config["bos"], config["d_model"]) == (
        1,
        [4],
        False,
        4,
    )


def test_a_flag_replaces_the_axis_of_a_file_that_it_overrides(tmp_path, monkeypatch):
    """absl's own --flagfile would add each flag to the axis."""
    monkeypatch.chdir(tmp_path)
    Path("base").write_text("--pos=sin\n--pos=cos\n--bos\n--layers=1\n--layers=2")
    Path("mine").write_text("--nobos\n--flagfile=base")
    _, flags = parse(["sweep", "--pos=none", "--flagfile", "mine"], COMMANDS)
    assert flags.given == {"pos": ["none"], "bos": ["false"], "layers": ["1", "2"]}
    Path("base").write_text("--flagfile=mine")
    with pytest.raises(jflt.UsageError, match="mine includes itself"):
        parse(["sweep", "--flagfile=mine"], COMMANDS)


def test_languages_and_sample(cli):
    assert len(json.loads(cli("languages", "--json")[1])["languages"]) == 28 + 18 + 18
    assert "[ab]*d[bc]*" in cli("languages")[1]
    _, out, _ = cli("sample", "--lang=anbn", "--lengths=2-2", "--count=1")
    assert out == "ab\n  a  ->  a b\n  b  ->  END\n"
    _, out, err = cli("sample", "--lang=anbn", "--lengths=2-2", "--json")
    assert json.loads(out)["samples"] == [{"string": "ab", "next": [["a", "b"], ["END"]]}] * 3
    assert "repeat" in err


def test_eval_and_predict(cli, stored, monkeypatch):
    _, out, _ = cli("eval", f"--run={stored}", "--bins=4-8,22-24", "--sampler=uniform", "--json")
    assert [record["lengths"] for record in json.loads(out)["scores"]] == [[4, 8], [22, 24]]
    assert "21-30" in cli("eval", f"--run={stored}")[1]
    assert "[()]:" in cli("predict", f"--run={stored}", "[()]")[1]
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO("\ufeff[(\r\n\r\n()\r\n".encode()))
    )
    first, _ = json.loads(cli("predict", f"--run={stored}", "--json")[1])["predictions"]
    assert first["probabilities"] == jflt.restore(stored).predict(["[("])[0].tolist()
    assert first["expected"] == [list("([]"), list("()[]")]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_every_flag(cli, name):
    status, out, _ = cli(name, "--helpfull")
    assert status == 0 and flags_in_help(out) == {*COMMANDS[name].options, "flagfile"}


def flags_in_help(text):
    return set(re.findall(r"(?m)^  --(?:\[no\])?(\w+)", text))


@pytest.mark.parametrize("arguments", [[], ["--help"], ["-h"]])
def test_the_list_of_commands_fits_on_one_screen(cli, arguments):
    lines = cli(*arguments)[1].splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert set(COMMANDS) <= {line.split()[0] for line in lines if line}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse_and_only_the_main_flags(cli, name):
    out, command = cli(name, "--help")[1], COMMANDS[name]
    shown = flags_in_help(out)
    assert len(shown) <= 14 and max(map(len, out.splitlines())) <= 80
    assert ("--helpfull" in out) == (shown != {*command.options, "flagfile"})
    for example in command.examples.splitlines():
        assert example in out
        assert parse(shlex.split(example.partition(" > ")[0])[1:], COMMANDS)[0] is command


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--lang=partiy", "Did you mean 'parity'"),
        ("--lang=shuffle-0", "from 1 to 128"),
        ("--pos=sin", "--lang is required"),
        ("trian", "Did you mean 'train'"),
        ("--lang=parity --epoch=1", "Did you mean '--epochs'"),
        ("--lang=parity --pos=relatve", "Did you mean 'relative'"),
        ("--lang=parity extra", "unexpected argument"),
        ("--lang=parity --d_model", "Missing value"),
        ("--lang=parity --heads=3", "must divide"),
        ("--lang=parity --layers=0", "layers must lie between"),
        ("--lang=parity --d_model=4,8", "whole number"),
        ("--lang=parity --lr=nan", "finite number"),
        ("--lang=parity --seeds=3-1", "reversed"),
        ("--lang=parity --bins=50-2", "reversed"),
        ("--lang=parity --bins=", "empty"),
        ("--lang=parity --bos=maybe", "true or false"),
        ("--lang=parity --model_args=readout_bais=1", "Did you mean 'readout_bias'"),
        ("--lang=parity --weight_decay=0.1", "adamw"),
        ("--lang=anbn --bins=3-3", "no member"),
        ("--lang=boolexp-3 --sampler=uniform --bins=9000-9001", "too much memory"),
        ("--lang=parity --d_model=2000000000", "d_ffn|GB of memory"),
        ("--lang=parity --d_model=1000000", "GB of memory"),
        ("--lang=parity --train_size=2000000000", "GB of memory"),
        ("--lang=parity --seeds=0-99999 --epochs=100000", "GB of memory"),
        ("--lang=parity --out=RUN/config.json/inside", "cannot write"),
        ("--lang=parity --out=RUN/config.json", "not a run folder"),
        ("--lang=parity --out=RUN", "different run"),
        ("--flagfile=absent", "cannot read absent"),
        ("eval --run=absent", "no run in absent"),
        ("eval --run=RUN --bins=40-50", "up to 30 symbols"),
        ("predict --run=RUN (x)", "'x' at position 2"),
        ("predict --run=RUN " + "(" * 31, "up to 30 symbols"),
        ("predict --run=RUN --member=1 ()", "member must lie between 0 and 0"),
        ("sample --lang=parity --count=-1", "count must lie"),
        ("sweep --lang=parity", "--out is required"),
        ("sweep --out=x --lang=parity,dyck1", "Did you mean 'dyck-1'"),
        ("sweep --out=x --lang=parity --heads=3,5", "no possible point"),
        ("sweep --out=x --lang=parity --shard=3/2", "shard must be"),
        ("sweep --out=x --lang=parity --hosts=2", "together"),
        ("sweep --out=RUN --lang=parity", "one run's folder"),
        ("sweep --out=x --lang=parity --engine=xla,fused", "its own --out"),
        ("table --run=~nobody-at-all/x", "there is no folder"),
        ("analyze --run=" + "x" * 300, "too long"),
        ("table --run=.", "holds no results"),
        ("table --run=RUN --by=width", "unknown setting"),
    ],
)
def test_mistakes_exit_2_and_harm_nothing(cli, stored, arguments, cause):
    files = snapshot(stored)
    status, out, err = cli(*(word.replace("RUN", str(stored)) for word in arguments.split()))
    assert (status, out) == (2, "")
    assert any(one in err for one in cause.split("|")) and len(err.splitlines()) <= 2
    assert snapshot(stored) == files and not list(Path().iterdir())


def test_percentages_never_round_up_to_perfect():
    assert [percent(x) for x in (0.9996, 1, 0.5, None)] == ["99.9", "100.0", "50.0", "-"]


@pytest.mark.slow
def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "jflt.main", *TINY_FLAGS, f"--out={tmp_path}"]
    env = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises((OSError, EOFError)):  # noqa: PTH123
            while chunk := terminal.read(4096):
                shown += chunk
            raise EOFError
    assert process.returncode == 0 and "━" in shown.decode() and b"3/3 epochs" in shown


@pytest.mark.slow
def test_without_a_compiler_xla_takes_over_and_says_so_once(tmp_path):
    env = {"CXX": "no-such-compiler"}
    sweep = ["-m", "jflt.main", "sweep", *TINY_FLAGS, "--data_seed=0,1", f"--out={tmp_path}"]
    _, err = finish(start_python(*sweep, env=env))
    assert err.count("no C++ compiler") == 1
    assert [jflt.restore(run).result["engine"] for run in tmp_path.glob("parity-*")] == ["xla"] * 2
    _, err = finish(
        start_python(*sweep[:2], *TINY_FLAGS, "--engine=fused", env=env, cwd=tmp_path), status=2
    )
    assert "no C++ compiler" in err
