import errno
import fcntl
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from clide.host.cli import file_update, file_writers
from clide.host.cli.file_update import update_file
from clide.host.verify.waiting import wait_until
from clide.util.errors import ConflictError, InvalidInputError, OperationTimeoutError
from tests.paths import PROJECT

APPEND_PROGRAM = """
import pathlib, sys
from clide.host.cli.file_update import update_file
update_file(pathlib.Path(sys.argv[1]), lambda content: content + b"OURS=1\\n")
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / ".env").write_bytes(b"OLD=1\n")
    return tmp_path / ".env"


def append_line(content):
    return content + b"OURS=1\n"


def run_once_before(monkeypatch, function_name, action):
    """Run `action` before the first call of file_update's `function_name`."""
    original_function = getattr(file_update, function_name)

    def call_with_action(*arguments):
        monkeypatch.setattr(file_update, function_name, original_function)
        action()
        return original_function(*arguments)

    monkeypatch.setattr(file_update, function_name, call_with_action)


def save_in_place(path):
    path.write_bytes(b"THEIRS=1\n")


def save_by_rename(path):
    path.with_name("editor.tmp").write_bytes(b"THEIRS=1\n")
    path.with_name("editor.tmp").replace(path)


@pytest.fixture
def _leases_disabled(monkeypatch):
    """As on macOS. Under a lease, a write from the test's own thread would wait for itself."""
    monkeypatch.setattr(file_update, "acquire_lease", lambda _: None)


@pytest.mark.usefixtures("_leases_disabled")
@pytest.mark.parametrize("save_file", [save_in_place, save_by_rename])
@pytest.mark.parametrize("step", ["write_durably", "_exchange_files"])
def test_save_at_any_step_survives(path, monkeypatch, step, save_file):
    run_once_before(monkeypatch, step, lambda: save_file(path))
    assert update_file(path, append_line) == path.read_bytes() == b"THEIRS=1\nOURS=1\n"
    assert list(path.parent.iterdir()) == [path]


def test_save_survives_without_atomic_exchange(path, monkeypatch):
    monkeypatch.setattr(file_update, "_exchange_files", lambda *_: False)
    run_once_before(monkeypatch, "_exchange_files", lambda: save_by_rename(path))
    assert update_file(path, append_line) == path.read_bytes() == b"THEIRS=1\nOURS=1\n"


def test_file_created_meanwhile_survives(path, monkeypatch):
    path.unlink()
    run_once_before(monkeypatch, "_create_file_exclusively", lambda: save_in_place(path))
    assert update_file(path, append_line) == path.read_bytes() == b"THEIRS=1\nOURS=1\n"


@pytest.mark.usefixtures("_leases_disabled")
def test_writer_that_opens_just_before_the_exchange_keeps_its_file(path, monkeypatch):
    monkeypatch.setattr(file_update, "TIMEOUT_SECONDS", 0)
    writers = []
    run_once_before(monkeypatch, "_exchange_files", lambda: writers.append(path.open("ab")))
    with pytest.raises(OperationTimeoutError, match="Another process is still using"):
        update_file(path, append_line)
    with writers[0] as writer:
        writer.write(b"THEIRS=1\n")
    assert path.read_bytes() == b"OLD=1\nTHEIRS=1\n"


@pytest.mark.usefixtures("_leases_disabled")
def test_writes_on_both_sides_of_the_exchange_are_both_kept(path, monkeypatch):
    run_once_before(monkeypatch, "_exchange_files", lambda: save_in_place(path))
    run_once_before(monkeypatch, "_sync_parent", lambda: path.write_bytes(b"SECOND=1\n"))
    with pytest.raises(ConflictError, match="written twice"):
        update_file(path, append_line)
    (saved_path,) = path.parent.glob(".env.conflict-*/content")
    assert (path.read_bytes(), saved_path.read_bytes()) == (b"THEIRS=1\n", b"SECOND=1\n")


def test_writer_during_the_exchange_waits_and_keeps_both_its_writes(path, monkeypatch):
    writers = []

    def start_blocked_writer():
        script = 'echo FIRST=1 >> "$0"; echo SECOND=1 >> "$0"'
        writers.append(subprocess.Popen(["sh", "-c", script, path]))
        wait_until(lambda: file_writers.is_open_for_writing(path))

    run_once_before(monkeypatch, "_exchange_files", start_blocked_writer)
    update_file(path, append_line)
    assert writers[0].wait() == 0
    assert sorted(path.read_text().split()) == ["FIRST=1", "OLD=1", "OURS=1", "SECOND=1"]


@pytest.mark.parametrize("detector", ["lease", "proc", "lsof"])
def test_detector_finds_writers_and_ignores_readers(
    path, monkeypatch, install_fake_command, detector
):
    def deny_lease(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    if detector == "proc":
        monkeypatch.setattr(fcntl, "fcntl", deny_lease)
    if detector == "lsof":
        monkeypatch.setattr(sys, "platform", "darwin")
    for mode, access_field, expected in (("rb", "r", False), ("ab", "w", True), ("r+b", "u", True)):
        if not shutil.which("lsof", path=os.defpath):
            install_fake_command("lsof", rf"printf 'p1\nf3\na{access_field}\n'")
        with path.open(mode):
            assert file_writers.is_open_for_writing(path) == expected


def test_windows_sharing_violation_is_retried(path, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(Path, "rename", rename)
        save_in_place(path)
        raise PermissionError(errno.EACCES, "The file is being used by another process")

    rename = Path.rename
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(Path, "rename", fail_once)
    assert update_file(path, append_line) == path.read_bytes() == b"THEIRS=1\nOURS=1\n"


def test_symlink_is_kept(path):
    link = path.with_name("link.env")
    link.symlink_to(path.name)
    update_file(link, append_line)
    assert (link.is_symlink(), path.read_bytes()) == (True, b"OLD=1\nOURS=1\n")


@pytest.mark.parametrize("new_content", [b"A=1\n", b"LONGER=1\nLINES=2\n"])
def test_hard_link_is_kept(path, new_content):
    os.link(path, link := path.with_name("link.env"))
    update_file(link, lambda _: new_content)
    assert path.read_bytes() == new_content


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_failed_write_keeps_the_old_content(path, has_hard_link):
    if has_hard_link:
        os.link(path, path.with_name("link.env"))
    paths_before = set(path.parent.iterdir())
    result = subprocess.run(
        [sys.executable, "-B", "-c", APPEND_PROGRAM, path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8)),
        capture_output=True,
        cwd=PROJECT,
        check=False,
    )
    assert b"File too large" in result.stderr
    assert (path.read_bytes(), set(path.parent.iterdir())) == (b"OLD=1\n", paths_before)


def test_named_pipe_is_rejected_and_kept(tmp_path):
    os.mkfifo(pipe := tmp_path / ".env")
    with pytest.raises(InvalidInputError, match="not a regular file"):
        update_file(pipe, append_line)
    assert pipe.is_fifo()


@pytest.mark.parametrize("name", [".env", "new.env"])
def test_mode_is_0600_under_any_umask(path, name):
    previous_umask = os.umask(0)
    try:
        update_file(path.with_name(name), append_line)
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE(path.with_name(name).stat().st_mode) == 0o600


def test_unchanged_file_is_not_rewritten(path):
    inode = path.stat().st_ino
    update_file(path, lambda content: content)
    assert path.stat().st_ino == inode


@pytest.mark.parametrize("call", ["fsync", "chown"])
def test_killed_update_keeps_the_old_file_and_adds_nothing_to_git(path, call):
    shutil.copy(PROJECT / ".gitignore", path.parent)
    program = f"import os; os.{call} = lambda *_: os.kill(os.getpid(), 9){APPEND_PROGRAM}"
    result = subprocess.run([sys.executable, "-c", program, path], check=False, cwd=PROJECT)
    assert (result.returncode, path.read_bytes()) == (-signal.SIGKILL, b"OLD=1\n")
    list_untracked = "git init -q && git ls-files --others --exclude-standard"
    assert subprocess.check_output(list_untracked, shell=True, cwd=path.parent) == b".gitignore\n"
