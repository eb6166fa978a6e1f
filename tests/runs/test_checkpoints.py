"""No checkpoint replaces the last good one before it is known to be whole."""

import shutil
import socket
import tempfile

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jflt
from jflt.runs.storage import checkpoints
from tests.conftest import TINY, finish, snapshot, start_python


@pytest.mark.parametrize("name", ["job[1]", "back\\slash"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_temporary_folder_that_orbax_would_misread(tmp_path, monkeypatch, name, is_linked):
    (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(tmp_path / name)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("link" if is_linked else name)))
    tree, path = {"a": np.array([1, np.nan], np.float32)}, tmp_path / name / "saved"
    np.testing.assert_equal(checkpoints.load(path, checkpoints.save(path, tree)), tree)


def test_with_no_usable_temporary_folder_the_run_is_not_called_damaged(tmp_path, monkeypatch):
    run = jflt.train(jflt.Config(**TINY, out=tmp_path / "run"))
    odd = shutil.copytree(run.folder, tmp_path / "back\\slash")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "job[1]"))
    monkeypatch.setattr(checkpoints, "_SPARE_PLACES", ())
    assert jflt.restore(run.folder).result == run.result  # Reading needs no temporary folder.
    with pytest.raises(jflt.UsageError, match=r"^cannot write .*TMPDIR must be"):
        jflt.restore(odd)
    with pytest.raises(jflt.UsageError, match=r"^cannot write .*TMPDIR must be"):
        jflt.train(jflt.Config(**TINY | {"epochs": 4}, out=run.folder))


@pytest.mark.slow
def test_the_second_host_of_a_job_saves_alone(tmp_path):
    code = """if True:
        import pathlib, sys, jax, numpy as np
        from jflt.runs.storage import checkpoints
        address, host, path = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
        jax.config.update("jax_cpu_collectives_implementation", None)
        jax.distributed.initialize(
            address, 2, host,
            cluster_detection_method="deactivate", coordinator_bind_address=address,
        )
        if jax.process_index() == 1:
            digests = checkpoints.save(path, {"a": np.arange(3, dtype=np.float32)})
            print(checkpoints.load(path, digests)["a"].tolist())
        jax.distributed.shutdown()"""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hosts = [start_python("-c", code, address, str(host), tmp_path / "saved") for host in (0, 1)]
    assert "[0.0, 1.0, 2.0]" in [finish(host)[0] for host in hosts][1]


def test_arrays_of_a_device_are_read_as_numpy(tmp_path, caplog):
    """Several hosts save such arrays."""
    found = checkpoints.load(tmp_path, checkpoints.save(tmp_path, {"a": jnp.arange(3)}))
    assert type(found["a"]) is np.ndarray and found["a"].tolist() == [0, 1, 2]
    assert not caplog.messages


@pytest.mark.parametrize("fault", ["loses arrays", "changes values"])
def test_a_bad_checkpoint_leaves_the_last_one_in_place(tmp_path, monkeypatch, fault):
    folder = tmp_path / "run"
    jflt.train(jflt.Config(**TINY, out=folder))
    before = snapshot(folder)
    if fault == "loses arrays":
        (tmp_path / "job[1]").mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "job[1]"))
        monkeypatch.setattr(checkpoints, "_MISREAD", frozenset())
    else:
        monkeypatch.setattr(
            checkpoints, "_writable_by_this_host", lambda tree: jax.tree.map(np.negative, tree)
        )
    with pytest.raises(jflt.UsageError, match=r"cannot write .* read back"):
        jflt.train(jflt.Config(**TINY | {"epochs": 4}, out=folder))
    assert snapshot(folder) == before
