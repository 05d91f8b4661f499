import errno
import os
import stat
from unittest.mock import Mock

import pytest

from clide.util.atomic_files import open_replacement, write_atomically, write_durably
from firewall.gateway import certificate_authority


@pytest.fixture
def synced_inodes(monkeypatch):
    inodes = []
    monkeypatch.setattr(os, "fsync", lambda fd: inodes.append(os.fstat(fd).st_ino))
    return inodes


def test_certificate_authority_key_and_its_directory_are_synced(
    tmp_path, synced_inodes, monkeypatch
):
    monkeypatch.setattr(
        certificate_authority, "_issue_certificate", lambda *_: "key"
    )  # The host's openssl may be older.
    path = certificate_authority.CertificateAuthority.load_or_create(tmp_path).pem_path
    assert synced_inodes == [path.stat().st_ino, tmp_path.stat().st_ino]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_failed_write_keeps_the_old_content_and_leaves_no_temp_file(tmp_path, monkeypatch):
    path = tmp_path / "state.json"
    write_durably(path, b"old")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space")))
    with pytest.raises(OSError, match="No space"):
        write_durably(path, b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_interrupted_replacement_keeps_the_old_content_and_leaves_no_temp_file(tmp_path):
    (path := tmp_path / "state.json").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), open_replacement(path):
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


@pytest.mark.parametrize(("ignore_umask", "expected_mode"), [(False, 0o640), (True, 0o666)])
def test_umask_applies_unless_ignored(tmp_path, ignore_umask, expected_mode):
    old_umask = os.umask(0o027)
    try:
        write_atomically(path := tmp_path / "file", b"", 0o666, ignore_umask=ignore_umask)
    finally:
        os.umask(old_umask)
    assert stat.S_IMODE(path.stat().st_mode) == expected_mode


def test_symlink_at_the_temp_path_is_not_followed(tmp_path):
    (target := tmp_path / "target").write_bytes(b"unchanged")
    (tmp_path / "temp").symlink_to(target)
    write_atomically(path := tmp_path / "file", b"new", temp_name="temp")
    assert (path.read_bytes(), target.read_bytes()) == (b"new", b"unchanged")
