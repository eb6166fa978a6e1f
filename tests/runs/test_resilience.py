"""Real processes, signals and write failures: the same command ends with the same result."""

import itertools
import json
import shutil
import signal
import time
from pathlib import Path

import pytest

import jflt
from jflt.runs.storage import files
from tests.conftest import TINY, TINY_FLAGS, finish, results_in, start_python

pytestmark = pytest.mark.slow

SWEEP = ["sweep", *TINY_FLAGS, "--epochs=200", "--seeds=0-1", "--pos=none,sin"]


def start(*arguments, save_seconds=20, largest_file=-1, **options):
    code = f"""if True:
        import resource, signal, jflt.cli.output, jflt.main, jflt.runs.job
        jflt.runs.job.SAVE_SECONDS = {save_seconds}
        jflt.cli.output._LOG_LINE_SECONDS = 0.5
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        resource.setrlimit(resource.RLIMIT_FSIZE, ({largest_file}, {largest_file}))
        jflt.main.main()"""
    return start_python("-c", code, *arguments, **options)


def epochs_saved(folder):
    histories = [json.loads(path.read_text()) for path in Path(folder).glob("*/history.json")]
    return sum(len(member["history"]) for history in histories for member in history["members"])


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    jflt.sweep(out=out, pos="none,sin", seeds="0-1", **TINY | {"epochs": 200})
    return results_in(out)


def test_sigkill_again_and_again(tmp_path, undisturbed):
    saved = 0
    for delay in (0.0, 0.05, 0.13):
        process = start(*SWEEP, f"--out={tmp_path}", save_seconds=0)
        wait_until(lambda saved=saved: epochs_saved(tmp_path) > saved, process)
        time.sleep(delay)
        process.kill()
        finish(process, status=-signal.SIGKILL)
        assert epochs_saved(tmp_path) > saved
        saved = epochs_saved(tmp_path)
    finish(start(*SWEEP, f"--out={tmp_path}"))
    assert results_in(tmp_path) == undisturbed
    assert len(list(tmp_path.glob("*/checkpoints/*"))) == 2 and not list(tmp_path.glob("*/.*.tmp"))


@pytest.mark.parametrize(
    ("command", "number"),
    [("sweep", signal.SIGTERM), ("sweep", signal.SIGINT), ("train", signal.SIGTERM)],
)
def test_a_signal_saves_what_was_done(tmp_path, undisturbed, command, number):
    name = min(undisturbed)
    arguments = [  # without --epochs, as a sweep would train for the greater of two
        command,
        *(flag for flag in TINY_FLAGS if not flag.startswith("--epochs")),
        "--seeds=0-1",
        f"--out={tmp_path / name if command == 'train' else tmp_path}",
    ]
    endless = start(*arguments, "--epochs=100000", save_seconds=1000)
    while (line := endless.stderr.readline()).startswith(("0/", "Building")):
        pass
    assert "epochs" in line
    endless.send_signal(number)
    _, err = finish(endless, status=128 + number)
    assert "Traceback" not in err and epochs_saved(tmp_path) >= int(line.split("/")[0])
    done = epochs_saved(tmp_path)
    stored = jflt.restore(tmp_path / name).result["members"]
    for member, expected in zip(stored, undisturbed[name]["members"], strict=True):
        shared = min(member["epochs"], 200)
        assert member["train_loss"][:shared] == expected["train_loss"][:shared]
    finish(start(*arguments, f"--epochs={done + 1}"))
    assert epochs_saved(tmp_path) == 2 * (done + 1)


@pytest.mark.parametrize("largest_file", [1_000, 50_000])
def test_a_full_disk(tmp_path, undisturbed, largest_file):
    """A limit on file size fails writes part way through, as a full disk does."""
    env = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    _, err = finish(
        start(*SWEEP, f"--out={tmp_path}", largest_file=largest_file, env=env), status=1
    )
    assert "cannot write" in err and "Traceback" not in err
    jflt.sweep(out=tmp_path, pos="none,sin", seeds="0-1", **TINY | {"epochs": 200})
    assert results_in(tmp_path) == undisturbed


@pytest.mark.parametrize("engine", ["fused", "xla"])
def test_a_crash_before_each_write_in_turn(tmp_path, monkeypatch, engine):
    class Crash(BaseException):
        pass

    def counted(write):
        def maybe_crash(*arguments):
            if next(writes_left) <= 0:
                raise Crash
            return write(*arguments)

        return maybe_crash

    def train(name):
        return jflt.train(jflt.Config(**TINY | {"epochs": 2}, engine=engine, out=tmp_path / name))

    expected = train("undisturbed").result
    monkeypatch.setattr("jflt.runs.job.SAVE_SECONDS", 0)
    for crash_at in itertools.count():
        writes_left = itertools.count(crash_at, -1)
        with monkeypatch.context() as patch:
            patch.setattr(files, "write_bytes", counted(files.write_bytes))
            try:
                train("crashed")
                break
            except Crash:
                pass
        assert (
            train("crashed").result
            == expected
            == json.loads((tmp_path / "crashed/result.json").read_text())
        )
        shutil.rmtree(tmp_path / "crashed")
    assert crash_at >= 6


def test_two_first_runs_share_a_folder_and_build_the_kernel_once(tmp_path, undisturbed):
    code = """if True:
        import jflt.main, jflt.training.loop as t
        advance = t.Trainer.advance
        t.Trainer.advance = lambda *arguments: print(end="#", flush=True) or advance(*arguments)
        jflt.main.main()"""
    env = {"JFLT_CACHE": str(tmp_path / "cache")}
    both = [start_python("-c", code, *SWEEP, f"--out={tmp_path / 's'}", env=env) for _ in range(2)]
    outs, errs = zip(*map(finish, both), strict=True)
    assert "".join(errs).count("Building the fused kernel") == 1
    assert "".join(outs).count("#") == 2 * 2 * 200  # no epoch was trained twice
    assert results_in(tmp_path / "s") == undisturbed


def test_a_signal_during_garbage_collection_is_not_lost():
    code = """if True:
        import gc, signal, time, jflt.main
        def run(arguments):
            gc.callbacks.append(lambda *_: gc.callbacks.clear() or signal.raise_signal(15))
            gc.collect()
            for _ in range(300):
                time.sleep(0.1)
        jflt.main.run = run
        jflt.main.main()"""
    finish(start_python("-c", code), status=128 + signal.SIGTERM)
