"""No checkpoint replaces the last good one before it is known to be whole."""

import tempfile

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jflt
from jflt.runs.storage import checkpoints
from tests.conftest import TINY, snapshot


@pytest.mark.parametrize("name", ["job[1]", "back\\slash"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_temporary_folder_that_orbax_would_misread(tmp_path, monkeypatch, name, is_linked):
    (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(tmp_path / name)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("link" if is_linked else name)))
    tree, path = {"a": np.array([1, np.nan], np.float32)}, tmp_path / name / "saved"
    np.testing.assert_equal(checkpoints.load(path, checkpoints.save(path, tree)), tree)


def test_with_no_usable_temporary_folder_the_run_is_not_called_damaged(tmp_path, monkeypatch):
    jflt.train(jflt.Config(**TINY, out=tmp_path / "run"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "job[1]"))
    monkeypatch.setattr(checkpoints, "_SPARE_PLACES", ())
    with pytest.raises(jflt.UsageError, match=r"^cannot write .*TMPDIR must be"):
        jflt.restore(tmp_path / "run")


def test_arrays_of_a_device_are_read_as_numpy(tmp_path):
    """Several hosts save such arrays."""
    found = checkpoints.load(tmp_path, checkpoints.save(tmp_path, {"a": jnp.arange(3)}))
    assert type(found["a"]) is np.ndarray and found["a"].tolist() == [0, 1, 2]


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
