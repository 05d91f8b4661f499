import os
import subprocess

import pytest

from clide.runtime.git_layout import GitLayout
from clide.sidecar.secret_scanner import scanner as scanner_module
from clide.sidecar.secret_scanner import watcher
from clide.sidecar.secret_scanner.scanner import Scanner

VALUE, OTHER_VALUE = "hunter2-prod", "second-value-42"


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir()

    def write_file(self, path, text=f"PASSWORD={VALUE}\n"):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def run_git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True
        )

    def create_scanner(self):
        return Scanner(self.root, GitLayout(str(self.root)))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(params=["inotify", "polling"])
def scanner(project, request, monkeypatch):
    if request.param == "polling":
        monkeypatch.setattr(watcher, "supports_inotify", lambda _: False)
    scanner = project.create_scanner()
    assert scanner.get_snapshot(()).names_by_value == {}
    return scanner


def list_paths(scanner, exempt_patterns=()):
    return list(scanner.get_snapshot(exempt_patterns).values_by_path)


def test_new_file_in_a_new_directory_is_in_the_next_snapshot(project, scanner):
    project.write_file("apps/api/.env.local")
    project.write_file("node_modules/package/.env", f"PASSWORD={OTHER_VALUE}")
    snapshot = scanner.get_snapshot(())
    assert snapshot.names_by_value == {VALUE: "PASSWORD"}
    assert snapshot.values_by_path == {"apps/api/.env.local": [VALUE]}
    assert scanner.get_snapshot(()) is snapshot


def test_save_by_rename_adds_the_new_value_and_keeps_the_old(project, scanner):
    project.write_file(".env")
    scanner.get_snapshot(())
    project.write_file("temp", f"PASSWORD={OTHER_VALUE}")
    (project.root / "temp").replace(project.root / ".env")
    snapshot = scanner.get_snapshot(())
    assert set(snapshot.names_by_value) == {VALUE, OTHER_VALUE}
    assert snapshot.values_by_path == {".env": [OTHER_VALUE]}


def test_write_that_is_still_open_is_seen(project, scanner):
    with (project.root / ".env").open("w") as file:
        assert list_paths(scanner) == []
        print(f"PASSWORD={VALUE}", file=file, flush=True)
        assert list_paths(scanner) == [".env"]


def test_renamed_directory_is_still_watched(project, scanner):
    project.write_file("old/deep/.env")
    scanner.get_snapshot(())
    (project.root / "old").rename(project.root / "new")
    assert list_paths(scanner) == ["new/deep/.env"]
    project.write_file("new/deep/.envrc")
    assert list_paths(scanner) == ["new/deep/.env", "new/deep/.envrc"]


def test_file_that_is_removed_between_requests_stays_covered(project, scanner):
    project.write_file(".env")
    scanner.read_changed_files()
    (project.root / ".env").unlink()
    assert scanner.get_snapshot(())[:2] == ({VALUE: "PASSWORD"}, {})


@pytest.mark.parametrize("path", [".env", "docs/setup.md", "nested/settings.py"])
def test_value_in_a_tracked_file_is_public(project, path):
    project.write_file("nested/.env", f"PASSWORD={VALUE}\nTOKEN={OTHER_VALUE}")
    project.write_file(path)
    repository = "nested" if path.startswith("nested") else "."
    project.run_git("init", repository)
    project.run_git("-C", repository, "add", project.root / path)
    assert project.create_scanner().get_snapshot(()).names_by_value == {OTHER_VALUE: "TOKEN"}


def test_value_in_an_untracked_sample_is_public(project):
    project.write_file(".env")
    project.write_file(".env.example")
    assert list_paths(project.create_scanner()) == []


def test_secret_that_is_later_tracked_stays_a_secret(project, scanner):
    project.write_file(".env")
    scanner.get_snapshot(())
    project.run_git("init")
    project.run_git("add", ".env")
    project.write_file(".env", f"PASSWORD={VALUE}\nTOKEN={OTHER_VALUE}")
    assert scanner.get_snapshot(()).names_by_value == {VALUE: "PASSWORD"}


def test_linked_worktree_uses_its_own_index(project, tmp_path):
    project.write_file(".env.test")
    for arguments in (
        ["init"],
        ["add", "."],
        ["commit", "-m", "a"],
        ["worktree", "add", "../side"],
    ):
        project.run_git(*arguments)
    side, common = tmp_path / "side", project.root / ".git"
    (side / ".env").write_text(f"PASSWORD={OTHER_VALUE}")
    layout = GitLayout(str(side), str(common), f"{common}/worktrees/side", mirror="/")
    assert list_paths(Scanner(side, layout)) == [".env"]


def test_tracked_link_to_an_untracked_file_is_followed(project):
    project.write_file("private/values")
    (project.root / ".env").symlink_to("private/values")
    project.run_git("init")
    project.run_git("add", ".env")
    assert list_paths(project.create_scanner()) == ["private/values"]


def test_link_out_of_the_project_and_a_fifo_are_not_read(project, scanner, tmp_path):
    (tmp_path / ".env").write_text(f"PASSWORD={VALUE}")
    (project.root / ".env").symlink_to("../.env")
    (project.root / "parent").symlink_to(tmp_path)
    os.mkfifo(project.root / ".env.local")
    assert scanner.get_snapshot(()).names_by_value == {}


@pytest.mark.parametrize("pattern", [".env.test", "*.test", "/apps/api", "api", "/apps/*/.env.*"])
def test_exempt_file_is_left_out(project, pattern):
    project.write_file(".env", f"PASSWORD={OTHER_VALUE}")
    project.write_file("apps/api/.env.test")
    snapshot = project.create_scanner().get_snapshot([pattern])
    assert (snapshot.names_by_value, snapshot.exempt_values) == ({OTHER_VALUE: "PASSWORD"}, [VALUE])


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (watcher, "MAX_DIRECTORY_COUNT", 2),
        (scanner_module, "MAX_SECRET_COUNT", 1),
        (scanner_module, "MAX_FILE_BYTES", 30),
    ],
)
def test_limit_is_reported_and_top_level_is_still_scanned(
    project, monkeypatch, module, limit, value
):
    project.write_file(".env")
    project.write_file("a/b/c/.env", f"{' ' * 30}PASSWORD={OTHER_VALUE}")
    assert project.create_scanner().get_snapshot(()).is_complete
    monkeypatch.setattr(module, limit, value)
    snapshot = project.create_scanner().get_snapshot(())
    assert (list(snapshot.values_by_path), snapshot.is_complete) == ([".env"], False)
