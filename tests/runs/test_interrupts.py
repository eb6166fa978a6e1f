"""A first signal lets a save finish, wherever it lands; a second does not wait."""

import json
import os
import signal
import threading

import pytest

import jflt
from jflt import main
from jflt._base import interrupts
from jflt.runs.api import prepare, train_observed
from jflt.runs.storage import checkpoints, files
from jflt.sweeps import schedule
from tests.conftest import TINY, finish, start_python

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def handlers():
    """Installs those of the command line, which jflt must leave as it found them."""
    ours = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: main._terminate}
    before = {number: signal.signal(number, handler) for number, handler in ours.items()}
    yield ours
    assert {number: signal.signal(number, old) for number, old in before.items()} == ours


def before_saving(monkeypatch, act):
    save = checkpoints.save
    monkeypatch.setattr(checkpoints, "save", lambda *arguments: act() or save(*arguments))


def train(folder):
    return jflt.train(jflt.Config(**TINY, out=folder))


def epochs_in(folder):
    return [len(m["history"]) for m in json.loads((folder / "history.json").read_text())["members"]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("save_seconds", "epochs"), [(1000, 3), (-1, 1)])
def test_a_save_is_finished(tmp_path, monkeypatch, number, save_seconds, epochs):
    monkeypatch.setattr("jflt.runs.job.SAVE_SECONDS", save_seconds)
    before_saving(monkeypatch, lambda: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt) as caught:
        train(tmp_path)
    assert main._report_interrupt(caught.value) == 128 + number
    assert [m["epochs"] for m in jflt.restore(tmp_path).result["members"]] == [epochs]


@pytest.mark.parametrize(("echo_seconds", "epochs"), [(0, []), (1000, [3])])
def test_a_second_signal_quits_unless_it_is_an_echo(tmp_path, monkeypatch, echo_seconds, epochs):
    monkeypatch.setattr(interrupts, "ECHO_SECONDS", echo_seconds)
    before_saving(monkeypatch, lambda: signal.raise_signal(2) or signal.raise_signal(2))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert epochs_in(tmp_path) == epochs


@pytest.mark.parametrize("is_disk_full", [False, True])
def test_a_sweep_waits_for_its_saves_and_owns_up_to_one_that_failed(
    tmp_path, monkeypatch, is_disk_full
):
    made = []

    class Watched(schedule.Workers):
        def __enter__(self):
            made.append(self)
            return self

    def act():
        os.kill(os.getpid(), signal.SIGTERM)
        assert made[0].stopping.wait(100)
        if is_disk_full:
            raise files.UnwritableError(tmp_path, "no space")

    monkeypatch.setattr(schedule, "Workers", Watched)
    before_saving(monkeypatch, act)
    with pytest.raises(KeyboardInterrupt) as caught:
        jflt.sweep(out=tmp_path, **TINY)
    (history,) = tmp_path.glob("*/history.json")
    expected = (2, []) if is_disk_full else (143, [3])
    assert (main._report_interrupt(caught.value), epochs_in(history.parent)) == expected


def test_a_handler_that_does_not_raise_does_not_end_the_run(tmp_path, handlers):
    seen = []
    signal.signal(signal.SIGTERM, lambda number, _: seen.append(number))
    config = jflt.Config(**TINY, out=tmp_path)
    train_observed(prepare(config), lambda members: members[0].history and signal.raise_signal(15))
    signal.signal(signal.SIGTERM, handlers[signal.SIGTERM])
    assert seen == [15] * 3 and epochs_in(tmp_path) == [3]


def test_training_needs_no_main_thread(tmp_path):
    thread = threading.Thread(target=train, args=(tmp_path,))
    thread.start()
    thread.join()
    assert epochs_in(tmp_path) == [3]


def test_sigterm_ends_a_script_without_a_handler_after_the_save(tmp_path):
    code = f"""if True:
        import signal, jflt
        from jflt.runs.storage import checkpoints
        save = checkpoints.save
        checkpoints.save = lambda *given: signal.raise_signal(signal.SIGTERM) or save(*given)
        jflt.train(jflt.Config(**{TINY}, out={str(tmp_path)!r}))"""
    finish(start_python("-c", code), status=-signal.SIGTERM)
    assert epochs_in(tmp_path) == [3]
