import errno
import fcntl
import os
from unittest.mock import Mock

import pytest

from clide.util.locks import acquire_lock


def test_directory_lock_is_exclusive_and_creates_no_file(tmp_path):
    fd = os.open(tmp_path, os.O_RDONLY)
    with acquire_lock(tmp_path), pytest.raises(BlockingIOError):
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(fd)
    assert list(tmp_path.iterdir()) == []


def test_file_system_without_locks_fails_only_a_required_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks")))
    with (
        acquire_lock(tmp_path, required=False),
        pytest.raises(OSError, match="No locks"),
        acquire_lock(tmp_path),
    ):
        pass
