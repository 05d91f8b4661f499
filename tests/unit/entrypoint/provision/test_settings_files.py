from contextlib import nullcontext

import pytest

from entrypoint.common import files
from entrypoint.provision import settings_files


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    path = tmp_path / ".env"
    path.write_text("A=1")
    monkeypatch.setattr(settings_files, "_FILES", (tmp_path / "absent" / "keys.env", path))
    monkeypatch.setattr(files, "switch_user", lambda *_: nullcontext())
    return path


def poll_contents(watcher, count):
    return [
        snapshot and snapshot.contents[1]
        for snapshot in (watcher.poll_stable_files() for _ in range(count))
    ]


def test_edit_is_reported_once_at_the_second_poll(env_file):
    watcher = settings_files.SettingsWatcher()
    assert poll_contents(watcher, 3) == [None, b"A=1", None]
    env_file.write_text("A=22")
    assert poll_contents(watcher, 3) == [None, b"A=22", None]
    env_file.unlink()
    assert poll_contents(watcher, 3) == [None, b"", None]


def test_file_open_for_writing_is_reported_after_close(env_file):
    watcher = settings_files.SettingsWatcher()
    with env_file.open("a"):
        assert poll_contents(watcher, 3) == [None] * 3
    assert poll_contents(watcher, 1) == [b"A=1"]


def test_edit_with_unchanged_stat_is_detected(env_file, monkeypatch):
    monkeypatch.setattr(settings_files, "_get_file_version", lambda _: 0)
    watcher = settings_files.SettingsWatcher()
    assert poll_contents(watcher, 2) == [None, b"A=1"]
    env_file.write_text("A=2")
    later = settings_files.time.monotonic() + 2
    monkeypatch.setattr(settings_files.time, "monotonic", lambda: later)
    assert poll_contents(watcher, 2) == [None, b"A=2"]
