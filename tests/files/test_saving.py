"""Saving replaces a file in one step, or not at all."""

import os
import signal
import stat

import numpy as np
import pytest

import fastml
from fastml.dummy import DummyRegressor

OLD = DummyRegressor().fit([[0]], [1.0])
NEW = DummyRegressor().fit([[0]], [2.0])
# The limit on a file's size stands in for a full disk. Unless ignored, its signal kills at once.
SAVE_PAST_THE_LIMIT = """
import resource, signal, numpy, fastml._files.description
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
fastml.save(numpy.zeros(2**20), {path!r})
"""


@pytest.fixture
def path(tmp_path):
    fastml.save(OLD, tmp_path / "modèle.fastml")
    return tmp_path / "modèle.fastml"


def value_in(path):
    return fastml.load(path).predict([[0]]).item()


def test_a_file_is_replaced_and_no_draft_is_left(path):
    fastml.save(NEW, str(path))
    assert value_in(path) == 2
    assert list(path.parent.iterdir()) == [path]


def test_a_full_disk_leaves_the_old_file_whole(path, run_python):
    error = run_python(SAVE_PAST_THE_LIMIT.format(action="SIG_IGN", path=str(path))).stderr
    assert "OSError" in error
    assert value_in(path) == 1
    assert list(path.parent.iterdir()) == [path]


def test_a_kill_leaves_the_old_file_whole(path, run_python):
    child = run_python(SAVE_PAST_THE_LIMIT.format(action="SIG_DFL", path=str(path)))
    assert child.returncode == -signal.SIGXFSZ
    assert value_in(path) == 1


def test_a_private_file_stays_private(path):
    path.chmod(0o600)
    fastml.save(NEW, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_link_stays_a_link(path):
    (link := path.with_name("latest")).symlink_to(path)
    fastml.save(NEW, link)
    assert link.is_symlink()
    assert value_in(path) == 2


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_only_a_file_is_replaced(make, tmp_path):
    make(tmp_path / "taken")
    with pytest.raises(OSError, match=r"taken.*not a writable file"):
        fastml.save(NEW, tmp_path / "taken")


def test_a_missing_folder_or_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.*folder does not exist"):
        fastml.save(NEW, tmp_path / "absent" / "model")
    with pytest.raises(FileNotFoundError, match="absent"):
        fastml.load(tmp_path / "absent")


def test_swapped_arguments_are_explained(path):
    with pytest.raises(TypeError, match="model first"):
        fastml.save(path, NEW)


def test_numpy_reads_the_arrays(tmp_path):
    fastml.save([np.arange(3.0), np.ones((1, 2))], tmp_path / "arrays")
    with np.load(tmp_path / "arrays") as members:
        assert members["0"].tolist() == [0, 1, 2, 1, 1]
