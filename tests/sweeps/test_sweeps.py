"""Sweeps: how a grid becomes points, and how those are run and added to."""

import json
import shutil
import struct
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

import jflt
from jflt.data import drawing
from jflt.sweeps.grid import expand
from tests.conftest import TINY, TINY_FLAGS, results_in, snapshot


def test_impossible_points_are_skipped_and_equal_ones_run_once():
    grid = expand(
        {
            "lang": "parity",
            "model": "transformer,lstm",
            "pos": ["none", "sin"],
            "d_model": "3,4",
            "heads": [1, 4],
        }
    )
    assert (len(grid.points), grid.skipped.total(), grid.duplicates) == (6 + 2, 2, 6)


@pytest.mark.parametrize(
    ("axes", "field", "values"),
    [
        ({"bins": ["2-9,10-19", "5-6"]}, "bins", [((2, 9), (10, 19)), ((5, 6),)]),
        ({"train_lengths": "2-9,2-19"}, "train_lengths", [(2, 9), (2, 19)]),
        ({"train_lengths": (2, 9)}, "train_lengths", [(2, 9)]),
        ({"data_seed": range(2)}, "data_seed", [0, 1]),
        ({"bos": "true,false"}, "bos", [True, False]),
        ({"clip": "none,1"}, "clip", [None, 1]),
        (
            {"model_args": "readout_bias=true,false"},
            "model_args",
            [(("readout_bias", b),) for b in (True, False)],
        ),
        ({"optimizer": "sgd,adamw", "weight_decay": "0.1,0.2"}, "weight_decay", [None, 0.1, 0.2]),
        ({"seeds": ["0-1", "5"], "lr": [0.1, 0.2]}, "seeds", [(0, 1, 5)]),
        ({"epochs": "1,2", "schedule": "cosine"}, "epochs", [1, 2]),
    ],
)
def test_axes(axes, field, values):
    assert [
        getattr(p.experiment.config, field) for p in expand({"lang": "parity"} | axes).points
    ] == values


def test_a_points_file_overrides_and_crosses_the_flags(tmp_path):
    path = tmp_path / "points.jsonl"
    lines = [
        '{"lang": "anbn", "lr": 0.1}',
        "",
        '{"lang": "anbn", "lr": [0.2], "seeds": "1-2"} ',
        '{"pos": "cos"}',
    ]
    path.write_text("\r\n".join(lines), "utf-8-sig")
    points = expand({"lang": "parity", "pos": "none,sin"}, path).points
    assert [(p.experiment.config.lang, p.experiment.config.pos) for p in points] == [
        ("anbn", "none"),
        ("anbn", "sin"),
        ("parity", "cos"),
    ]
    assert list(points[0].plan) == [(0, 0.1), (1, 0.2), (2, 0.2)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{lang: 1}", "not JSON"),
        ("[1]", "one object"),
        ('{"d_modle": 4}', "d_model"),
        ('{"layers": 1.5}', "whole number"),
        ('{"model_args": 3}', "name=value"),
    ],
)
def test_a_bad_line_is_located(tmp_path, line, cause):
    (tmp_path / "p").write_text(f"{{}}\n\n{line}")
    with pytest.raises(jflt.UsageError, match=f"p, line 3: .*{cause}"):
        expand({"lang": "parity"}, tmp_path / "p")


def test_a_dry_run_writes_nothing_and_knows_what_is_left(cli):
    grid = ["sweep", *TINY_FLAGS, "--out=s", "--pos=none", "--pos=sin", "--json"]
    points = json.loads(cli(*grid, "--dry_run")[1])["points"]
    assert [(p["status"], p["engine"]) for p in points] == [("planned", "fused")] * 2
    assert all(p["seconds"] > 0 and p["bytes"] > 0 for p in points) and not Path("s").exists()
    cli(*grid, "--shard=0/2")
    assert [p["status"] for p in json.loads(cli(*grid, "--dry_run")[1])["points"]] == [
        "done",
        "planned",
    ]


def test_points_are_ordinary_runs_that_share_their_data(tmp_path, monkeypatch):
    drawn, draw = [], drawing.draw_splits
    monkeypatch.setattr(drawing, "draw_splits", lambda *given: drawn.append(1) or draw(*given))
    settings = TINY | {"data_seed": 771, "seeds": "0-1"}
    report = jflt.sweep(out=tmp_path / "sweep", pos="none,sin", **settings)
    alone = jflt.train(jflt.Config(pos="sin", out=tmp_path / "alone", **settings))
    assert jflt.restore(tmp_path / "sweep" / report["points"][1]["name"]).result == alone.result
    assert len(drawn) == 1


def test_widening_runs_only_what_is_new(tmp_path):
    jflt.sweep(out=tmp_path, **TINY)
    files = snapshot(tmp_path)
    jflt.sweep(out=tmp_path, pos="none,sin", **TINY)
    assert snapshot(tmp_path).items() > files.items() and len(results_in(tmp_path)) == 2


def test_without_weights_scores_stay_and_the_grid_can_grow(tmp_path):
    lean, full = tmp_path / "lean", tmp_path / "full"
    for growth in ({}, {"seeds": "0-1"}, {"seeds": "0-1", "epochs": 4}):
        jflt.sweep(out=lean, save_weights=False, **TINY | growth)
    (point,) = jflt.sweep(out=full, **TINY | growth)["points"]
    assert results_in(lean) == results_in(full) and not list(lean.glob("*/checkpoints/*"))
    with pytest.raises(jflt.UsageError, match="nosave_weights"):
        jflt.restore(lean / point["name"]).predict(["0"])
    jflt.sweep(out=lean, **TINY | {"seeds": 2})
    assert {r["member"] for r in jflt.restore(lean / point["name"]).evaluate()} == {2}


def test_one_failing_point_is_recorded_and_the_rest_go_on(cli):
    status, out, _ = cli("sweep", *TINY_FLAGS[1:], "--lang=anbn,parity", "--bins=31-31", "--out=s")
    assert status == 1 and "3 points finished." in out and out.count(" failed: ") == 1
    _, out, err = cli("table", "--run=s", "--json")
    (reason,) = json.loads(out)["missing"].values()
    assert "anbn has no member" in reason and "missing" in err


def test_shards_merge_by_copying(tmp_path):
    settings = TINY | {"data_seed": range(3)}
    jflt.sweep(out=tmp_path / "whole", **settings)
    sizes = [
        len(jflt.sweep(out=tmp_path / str(i), shard=f"{i}/2", **settings)["points"]) for i in (0, 1)
    ]
    shutil.copytree(tmp_path / "1", tmp_path / "0", dirs_exist_ok=True)
    assert sizes == [2, 1] and results_in(tmp_path / "0") == results_in(tmp_path / "whole")


def test_tensorboard_curves_hold_each_epoch_once(tmp_path):
    for epochs, wanted in ((2, True), (3, False), (3, True)):
        run = jflt.train(jflt.Config(**TINY | {"epochs": epochs}, tensorboard=wanted, out=tmp_path))
    (path,) = tmp_path.glob("tensorboard/*/*tfevents*")
    content, events = path.read_bytes(), []
    while content:  # a record is its size, a checksum, the event and another checksum
        (size,) = struct.unpack_from("<Q", content)
        events.append(Event.FromString(content[12 : 12 + size]))
        content = content[16 + size :]
    losses = [
        e.summary.value[0].simple_value for e in events if e.summary.value[0].tag == "train/loss"
    ]
    assert losses == pytest.approx(run.result["members"][0]["train_loss"])


@pytest.mark.parametrize(
    "axes",
    [
        {"model_args": ",".join(f"{name}={','.join('123456789')}" for name in "abcdefghijkl")},
        {"model_args": [",".join(f"{name}={','.join('12345')}" for name in "abcdefg")] * 3},
        {"data_seed": range(10**30)},
    ],
)
def test_no_kind_of_axis_gets_past_the_limit_on_points(axes):
    with pytest.raises(jflt.UsageError, match="more than 200,000 points"):
        expand({"lang": "parity"} | axes)


def test_whole_numbers_may_be_written_as_floats(tmp_path):
    (tmp_path / "p").write_text('{"d_model": 8.0, "seeds": 3.0, "train_lengths": [2.0, 9.0]}')
    (point,) = expand({"lang": "parity"}, tmp_path / "p").points
    plain = {"lang": "parity", "d_model": 8, "seeds": 3, "train_lengths": "2-9"}
    assert [point] == expand(plain).points and "d8h" in point.name
