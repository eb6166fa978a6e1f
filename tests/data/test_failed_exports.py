"""A write that fails leaves no partial file, and destroys nothing."""

import contextlib
import resource
from pathlib import Path

import pytest

from jflt._base import files


@contextlib.contextmanager
def files_limited_to(size):
    """A longer file is cut short with an error, as on a full disk. Python ignores the signal."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "flags",
    [
        "--count=400 --out=new/strings.csv",
        # Here the training files are written whole, and a later one is too long.
        "--count=10 --test_size=200 --format=flare --out=new/folder",
        "--count=10 --test_size=200 --format=mlregtest --out=empty",
    ],
)
def test_a_failed_export_leaves_nothing_and_can_be_repeated(cli, flags):
    Path("empty").mkdir()
    command = ["sample", "--lang=parity", *flags.split()]
    with files_limited_to(4096):
        status, _, err = cli(*command)
    assert status == 2 and "cannot write" in err
    assert list(Path().rglob("*")) == [Path("empty")]
    assert cli(*command)[0] == 0
    assert not list(Path().rglob("*.tmp"))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    old, long = tmp_path / "old", bytes(5000)
    old.write_bytes(b"kept")
    with files_limited_to(4096):
        with pytest.raises(OSError):
            files.write_atomically(old, long)
        with pytest.raises(OSError):
            files.write_all_atomically({old: b"lost", tmp_path / "folder" / "new": long})
    assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == b"kept"
    files.write_atomically(old, long)
    assert list(tmp_path.iterdir()) == [old] and old.read_bytes() == long
