import errno
import os
import signal

import pytest

from clide.agent.packages import apt, installer, tree
from clide.agent.packages.installer import Request
from clide.agent.toolchains import store
from clide.util.errors import (
    ClideError,
    InvalidInputError,
    NotFoundError,
    StorageError,
    StorageFullError,
)


@pytest.fixture(autouse=True)
def _home_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "get_home_directory", lambda: tmp_path)


def add_file(name, before_commit=lambda: None):
    with tree.lock_tree():
        manifest = tree.read_manifest()
        with tree.edit_tree(manifest) as directory:
            manifest.requested[name] = "1"
            (directory / name).touch()
            before_commit()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("g++-14", Request("g++-14")),
        ("Postgres@16\r", Request("postgresql", "16")),
        ("go@1.24", Request("go", "1.24")),
    ],
)
def test_parse_request(text, expected):
    assert installer.parse_request(text) == expected


@pytest.mark.parametrize("text", ["", "@1", "a@", "-y", "a b", "../a", "a" * 101, "a@" + "1" * 65])
def test_malformed_request_is_rejected(text):
    with pytest.raises(InvalidInputError):
        installer.parse_request(text)


def test_killed_installer_changes_nothing_and_the_next_one_cleans_up():
    add_file("first")
    if (pid := os.fork()) == 0:
        add_file("killed", lambda: os.kill(os.getpid(), signal.SIGKILL))
    os.waitpid(pid, 0)
    assert len(list(tree.get_tree_directory().parent.glob("work-*/tree/killed"))) == 1
    add_file("second")
    assert tree.read_manifest().requested == {"first": "1", "second": "1"}
    assert sorted(os.listdir(tree.get_tree_directory())) == ["first", "manifest.json", "second"]
    assert os.listdir(tree.get_tree_directory().parent) == ["tree"]


def test_full_disk_is_reported_and_keeps_the_package(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    add_file("first")
    monkeypatch.setattr(os, "link", lambda *_, **__: raise_disk_full())
    with pytest.raises(StorageFullError, match="is full"):
        installer.remove_names(["first"])
    assert installer.list_installations() == [("first", "1", "debian")]


def test_removing_an_unknown_name_removes_nothing():
    add_file("first")
    with pytest.raises(NotFoundError, match="second was not installed"):
        installer.remove_names(["first", "second"])
    assert list(tree.read_manifest().requested) == ["first"]


def test_corrupt_manifest_names_the_fix():
    add_file("first")
    (tree.get_tree_directory() / "manifest.json").write_text("[")
    with pytest.raises(StorageError, match=r"is corrupt\. Delete "):
        tree.read_manifest()


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("tar: ./a: Cannot write: No space left on device", "is full"),
        (
            "E: Failed to fetch http://mirror.test/a/InRelease  Could not resolve 'mirror.test'",
            "Cannot download from mirror.test: Could not resolve 'mirror.test'. If `clide blocked`",
        ),
        (" a : Conflicts: b but 1 is to be installed\nE: Unmet", "a : Conflicts: b but 1"),
    ],
)
def test_apt_failure_is_one_line_with_its_cause(output, expected):
    message = str(apt.explain_failure(f"Reading package lists...\n{output}\n", ClideError))
    assert expected in message
    assert "\n" not in message
