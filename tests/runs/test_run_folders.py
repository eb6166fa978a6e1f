"""Run folders: how a stored run is continued, widened and restored, and when it is refused."""

import copy
import dataclasses
import json
import pickle
import shutil

import numpy as np
import orbax.checkpoint as ocp
import pytest

import jflt
from jflt.runs.api import train_observed
from jflt.runs.experiment import resolve
from jflt.runs.identity import folder_name, identity
from jflt.runs.storage import history
from jflt.training.member import Member
from tests.building import experiment
from tests.conftest import ROOT, TINY, snapshot


def train(out, **settings):
    return jflt.train(jflt.Config(**TINY | {"out": out} | settings))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{}, {"engine": "xla"}, {"optimizer": "adam", "reshuffle": True}, {"optimizer": "sgd"}],
)
def test_more_epochs_equal_one_long_run(tmp_path, settings):
    train(tmp_path / "parts", epochs=1, seeds="0-2", **settings)
    parts, whole = (
        train(tmp_path / n, epochs=4, seeds="0-2", **settings) for n in ("parts", "whole")
    )
    assert parts.result == whole.result
    np.testing.assert_equal(parts.params(2, "final"), whole.params(2, "final"))


def test_members_are_added_and_never_lost(tmp_path):
    (first,) = train(tmp_path / "a", seeds=5).result["members"]
    grown = train(tmp_path / "a", seeds=1, lr=0.01, epochs=1)
    assert grown.result["members"][0] == first
    assert (
        grown.result["members"][1:]
        == train(tmp_path / "b", seeds=1, lr=0.01, epochs=1).result["members"]
    )
    assert train(tmp_path / "a", seeds=5, epochs=1).result == grown.result


def test_a_run_can_go_on_with_the_other_engine(tmp_path):
    (before,) = train(tmp_path, engine="fused").result["members"]
    (after,) = train(tmp_path, engine="xla", epochs=4).result["members"]
    assert (
        after["train_loss"][:3] == before["train_loss"]
        and after["train_loss"][3] < before["train_loss"][0]
    )


def test_a_finished_run_is_left_untouched(tmp_path):
    result, files = train(tmp_path).result, snapshot(tmp_path)
    assert train(tmp_path).result == result == json.loads((tmp_path / "result.json").read_text())
    assert snapshot(tmp_path) == files
    (tmp_path / "result.json").unlink()
    train(tmp_path)
    assert snapshot(tmp_path) == files


@pytest.mark.parametrize(
    "other",
    [
        {"d_model": 8},
        {"pos": "sin"},
        {"data_seed": 1},
        {"lang": "tomita-5"},
        {"clip": 1},
        {"targets": "next"},
        {"early_stop": True},
        {"bins": "2-9"},
    ],
)
def test_another_identity_is_refused(tmp_path, other):
    train(tmp_path)
    files = snapshot(tmp_path)
    with pytest.raises(jflt.UsageError, match=f"different run.*{next(iter(other))}"):
        train(tmp_path, **other)
    assert snapshot(tmp_path) == files


def test_a_cosine_schedule_cannot_be_extended(tmp_path):
    train(tmp_path, schedule="cosine")
    with pytest.raises(jflt.UsageError, match="schedule_epochs is 3 there and 4 here"):
        train(tmp_path, schedule="cosine", epochs=4)


def test_data_counts_by_its_content(tmp_path):
    """`anbn` has so few members that both sizes take them all."""
    first = train(tmp_path, lang="anbn", test_size=100)
    assert train(tmp_path, lang="anbn", test_size=200).result == first.result


def test_identities_and_names_are_stable():
    config = experiment("parity", pos="cos", seeds="0-3", epochs=7, engine="xla")
    assert identity(config) == {"lang": "parity", "targets": "end", "pos": "cos", "d_ffn": 32}
    assert folder_name(config) == "parity-transformer-cos-d16h2l1-672229f119"


def test_a_moved_folder_is_enough(tmp_path):
    run = train(tmp_path / "here", pos="learned")
    moved = jflt.restore(shutil.move(tmp_path / "here", tmp_path / "a [new] plâce"))
    strings = ["0110", "", ["1"], "1" * 30]
    assert [output.shape for output in moved.predict(strings)] == [(4, 1), (0, 1), (1, 1), (30, 1)]
    np.testing.assert_equal(moved.predict(strings), run.predict(strings))
    assert moved.history() == run.history() and moved.columns == (jflt.END,)
    (record,) = moved.evaluate("21-30", test_size=10)
    assert (record["lengths"], record["strings"], record["shared"]) == ([21, 30], 10, 0)
    assert (
        jflt.train(dataclasses.replace(moved.config, epochs=4)).result["members"][0]["epochs"] == 4
    )


def test_plain_orbax_reads_the_checkpoint(tmp_path):
    run = train(tmp_path, seeds="0-1")
    with ocp.CheckpointManager(tmp_path / "checkpoints") as manager:
        assert manager.all_steps() == [2 * run.history()[-1]["step"]]
        for args in (None, ocp.args.StandardRestore(), ocp.args.PyTreeRestore()):
            with ocp.CheckpointManager(tmp_path / "checkpoints") as fresh:
                tree = fresh.restore(fresh.latest_step(), args=args)
            assert set(tree) == {"latest", "selected", "optimizer"}
            np.testing.assert_array_equal(tree["selected"]["embed"][1], run.params(1)["embed"])
    assert jflt.restore(tmp_path).result == run.result


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.slow
@pytest.mark.parametrize(
    "harm",
    [
        cut_in_half,
        flip_a_byte,
        lambda path: path.unlink(),
        lambda path: path.write_text('{"format": 1}'),
    ],
)
@pytest.mark.parametrize(
    "pattern", ["config.json", "history.json", "strings.npz", "checkpoints/*/**/d/*"]
)
def test_damage_is_named_and_made_no_worse(tmp_path, pattern, harm):
    train(tmp_path)
    for path in list(tmp_path.glob(pattern)):
        harm(path)
    files = snapshot(tmp_path)
    for use in (jflt.restore, train, lambda out: train(out, epochs=9)):
        with pytest.raises(jflt.UsageError, match=f"{pattern.split('/')[0]}.* damaged"):
            use(tmp_path)
    assert snapshot(tmp_path) == files


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    train(tmp_path)
    (tmp_path / "history.json").write_text('{"format": 3}')
    with pytest.raises(jflt.UsageError, match="upgrade jflt"):
        jflt.restore(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "history.json"])
def test_somebody_elses_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(jflt.UsageError, match="not a run folder"):
        train(tmp_path)
    assert snapshot(tmp_path) == {tmp_path / name: b"mine"}


def test_format_1_opens_whole_and_trains_on(tmp_path):
    """The fixture is never written again: later formats get fixtures of their own."""
    sweep = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "sweep", tmp_path / "sweep")
    (folder,) = sweep.glob("dyck-1-*")
    run, stored = jflt.restore(folder), json.loads((folder / "result.json").read_text())
    assert run.result["members"] == stored["members"]
    expected = [
        member["scores"]["selected"][b]["loss"]
        for member in stored["members"]
        for b in ("bin0", "bin1")
    ]
    assert [record["loss"] for record in run.evaluate()] == pytest.approx(expected, abs=1e-6)
    assert [row["runs"] for row in jflt.table(sweep)] == [2, 2]
    assert folder_name(resolve(run.config)) == folder.name
    longer = jflt.train(dataclasses.replace(run.config, epochs=3))
    assert [m["train_loss"][:2] for m in longer.result["members"]] == [
        m["train_loss"] for m in stored["members"]
    ]


def test_an_interrupted_wish_for_many_epochs_can_be_taken_back(tmp_path):
    def interrupt(members):
        if len(members[0].history) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_observed(resolve(jflt.Config(**TINY | {"epochs": 100_000}, out=tmp_path)), interrupt)
    (member,) = train(tmp_path, epochs=2).result["members"]
    assert (member["epochs"], member["status"]) == (5, "done")


@pytest.mark.parametrize("name", ["regex", "counters", "files"])
def test_format_1_keeps_own_languages_and_labels(name):
    run = jflt.restore(ROOT / "tests" / "fixtures" / "format-1" / name)
    (member,) = json.loads((run.folder / "result.json").read_text())["members"]
    (record,) = run.evaluate()
    assert record["loss"] == pytest.approx(
        member["scores"]["selected"][record["split"]]["loss"], abs=1e-6
    )


@pytest.mark.slow
def test_a_learned_table_goes_on_under_another_window_with_the_same_strings(tmp_path):
    first = train(tmp_path, lang="anbn", pos="learned", train_lengths="2-8")
    assert train(tmp_path, lang="anbn", pos="learned", train_lengths="2-9").result == first.result


@pytest.mark.slow
def test_a_run_can_be_copied_and_sent_to_another_process(tmp_path):
    run = train(tmp_path, model="xl", model_args="dropout=0.1", epochs=1)
    assert pickle.dumps(run) and copy.deepcopy(run).evaluate() == run.evaluate()


def test_malformed_shapes_are_damage(tmp_path):
    path = train(tmp_path).folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"shapes": {"embed": 3}}))
    with pytest.raises(jflt.UsageError, match=r"config\.json is damaged"):
        jflt.restore(tmp_path)


def test_a_member_that_diverges_within_an_epoch_can_be_saved():
    member = Member(0, 0.1, 5, step=3, loss_sum=float("nan"))
    text = json.dumps(history.document([member], None), allow_nan=False)
    assert np.isnan(history.members_in(json.loads(text))[0].loss_sum)
