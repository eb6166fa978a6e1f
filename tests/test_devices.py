"""Several CPU devices, and several hosts on this machine, against one device."""

import json
import socket

import numpy as np
import pytest

import jflt
from tests.conftest import TINY, TINY_FLAGS, finish, results_in, start_python

SETTINGS = TINY | {"seeds": "0-4", "engine": "xla", "epochs": 1}
FLAGS = [*TINY_FLAGS[:-1], "--seeds=0-4", "--engine=xla"]


def losses(result):
    return [member["train_loss"] for member in result["members"]]


def test_five_members_on_four_devices(tmp_path):
    code = """if True:
        import jflt.main, jflt.training.programs as p
        steps = p.train_steps
        def checked(*arguments):
            states = steps(*arguments)
            assert [shard.data.shape[0] for shard in states.params.addressable_shards] == [2] * 4
            return states
        p.train_steps = checked
        jflt.main.main()"""
    one = jflt.train(jflt.Config(**SETTINGS, out=tmp_path / "one"))
    four = [*FLAGS, "--json", f"--out={tmp_path / 'four'}"]
    out, _ = finish(start_python("-c", code, *four, "--epochs=1", env={"JAX_NUM_CPU_DEVICES": "4"}))
    np.testing.assert_allclose(losses(json.loads(out)), losses(one.result), atol=1e-5)

    # Each checkpoint goes on with the other number of devices.
    on_one = jflt.train(jflt.Config(**SETTINGS | {"epochs": 2}, out=tmp_path / "four"))
    out, _ = finish(
        start_python(
            "-c", code, *four, "--epochs=2", f"--out={one.folder}", env={"JAX_NUM_CPU_DEVICES": "4"}
        )
    )
    np.testing.assert_allclose(losses(json.loads(out)), losses(on_one.result), atol=1e-4)


def test_two_hosts_share_a_sweep(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["-m", "jflt.main", "sweep", *FLAGS, "--epochs=1", "--data_seed=0,1", "--json"]
    command += [f"--out={tmp_path / 'hosts'}", f"--coordinator=127.0.0.1:{port}", "--hosts=2"]
    hosts = [
        start_python(*command, f"--host_index={i}", env={"JAX_NUM_CPU_DEVICES": "2"})
        for i in (0, 1)
    ]
    try:
        reports = [json.loads(finish(host)[0]) for host in hosts]
    finally:
        hosts[1].kill()
    assert [[point["config"]["data_seed"] for point in report["points"]] for report in reports] == [
        [0],
        [1],
    ]

    jflt.sweep(out=tmp_path / "alone", data_seed="0,1", **SETTINGS)
    for name, expected in results_in(tmp_path / "alone").items():
        run = jflt.restore(tmp_path / "hosts" / name)
        np.testing.assert_allclose(losses(run.result), losses(expected), atol=1e-5)
        assert run.evaluate()[0]["loss"] == pytest.approx(run.scores()[1]["loss"], abs=1e-6)
